"""A pipe at work: whether it polls, where it reads from, and what it does about failures."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from pipectl.aws.errors import AwsError
from pipectl.aws.invocation import CODE_FAILED, Invoker
from pipectl.aws.local import LocalClients
from pipectl.events.envelopes import iso_time
from pipectl.events.journey import StageCall
from pipectl.events.records import Record
from pipectl.model.arn import pipe_arn
from pipectl.model.clock import Clock
from pipectl.model.errors import PipectlError
from pipectl.sandbox.calls import PIPE_KEY, Json
from pipectl.sandbox.pipe_rules import BAD_INPUT
from pipectl.sandbox.resources import STREAM_BLOCKS, service_of, source_block
from pipectl.sandbox.running.execution import WRONG_MACHINE_TYPE, BatchResult, BatchRun, PipeStages
from pipectl.sandbox.running.pollers import StreamPoller, poll_queue
from pipectl.sandbox.running.roles import pipe_can_assume, role_allows
from pipectl.sandbox.running.source_metrics import SourceMetrics
from pipectl.sandbox.running.sources import PolledQueue, find_stream, topic_exists
from pipectl.sandbox.settings import Settings
from pipectl.sandbox.states import Store, StoredPipe, Transition
from pipectl.sandbox.switches import EventSwitches

STREAM_GONE = "Stream not found. To resume processing please delete the pipe and create a new one."
# AWS gives two minutes for polling to start, and as long for it to stop.
_POLLING_LAG = 120
_PATIENCE_WITH_CLIENT_ERRORS = 300
_READ_ACTIONS = {
    "sqs": ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes"),
    "kinesis": ("GetRecords", "GetShardIterator"),
    "dynamodb": ("DescribeStream", "GetRecords", "GetShardIterator"),
}
_DEAD_LETTER_ACTIONS = {"sqs": "sqs:SendMessage", "sns": "sns:Publish"}


@dataclass
class SharedServices:
    """What all the running pipes share."""

    clock: Clock
    settings: Settings
    store: Store
    clients: LocalClients
    held: Callable[[], AbstractContextManager[float]]
    # Each is given the pipe's name. A notice is a sentence for the user.
    on_notice: Callable[[str, str], object] = lambda pipe, text: None
    on_filtered: Callable[[str, Sequence[Record]], object] = lambda pipe, records: None
    source_metrics: SourceMetrics = field(default_factory=SourceMetrics)


def role_can_read(config: Json, arn: str) -> bool:
    source, role = config["Source"].partition("/consumer/")[0], config["RoleArn"]
    service = service_of(source)
    actions = _READ_ACTIONS.get(service, ())
    return pipe_can_assume(role, arn) and all(role_allows(role, f"{service}:{a}", source) for a in actions)


def setup_failure(config: Json) -> str | None:
    """The StateReason where the source or the dead-letter queue is missing or out of the role's reach."""
    source, role = config["Source"], config["RoleArn"]
    if service_of(source) == "sqs" and not PolledQueue.find(source):
        return f"{BAD_INPUT}Error occurs while ReceiveMessage on SQS: {source} does not exist."
    if source_block(config)[0] in STREAM_BLOCKS and not find_stream(source):
        return f"{BAD_INPUT}Cannot access stream {source}. It does not exist, or is not enabled."
    letters = _dead_letter_queue(config)
    if action := _DEAD_LETTER_ACTIONS.get(service_of(letters)):
        exists = PolledQueue.find(letters) or topic_exists(letters)
        if not (exists and role_allows(role, action, letters)):
            kind = "SQS queue" if service_of(letters) == "sqs" else "SNS topic"
            return f"{BAD_INPUT}Error occurred while sending message to {kind}: {letters}"
    return None


def _dead_letter_queue(config: Json) -> str:
    return str(source_block(config)[1].get("DeadLetterConfig", {}).get("Arn", ""))


class RunningPipe:
    """`poll` runs with no lock held, in one thread at a time. The transitions come under `Services.held`."""

    def __init__(self, stored: StoredPipe, account: SharedServices) -> None:
        self.stored = stored
        self.poller: StreamPoller | None = None
        self.held = account.held
        self._account = account
        self._arn = pipe_arn(stored.account, stored.region, stored.name)
        self._route: PipeStages | None = None
        self._idle_reason: str | None = None
        self._polls_until = -math.inf  # while it is not RUNNING
        self._failing_since: float | None = None
        self._last_notice = ""
        self._owes_test_message = False
        self._measured_minute = 0.0

    @property
    def switches(self) -> EventSwitches:
        return self._account.settings.event_switches

    @property
    def polling(self) -> Json:
        revision = self._route.revision if self._route else self.stored.revision
        return source_block(revision.config)[1] | {"BatchSize": revision.batch_size}

    @property
    def stream_is_gone(self) -> bool:
        return self.poller is not None and not self.poller.stream.exists()

    def transition_began(self, transition: Transition, was: str, now: float) -> None:
        if was == "RUNNING" and self.stored.state == "STOPPING" and self.switches.stopped_pipe_lingers:
            self._polls_until = now + self._account.settings.transition_seconds + _POLLING_LAG
        else:
            self._polls_until = -math.inf
        if transition.sends_source and self.poller and self.poller.is_placed and self._starts_at_latest:
            self.poller.open_gap()

    def transition_ended(self, transition: Transition, was: str, when: float) -> None:
        stored, switches = self.stored, self.switches
        self._failing_since, self._last_notice = None, ""
        if stored.state == "UPDATE_FAILED" and switches.failed_update_keeps_polling and self._route:
            self._polls_until = (
                math.inf if transition.before.config["DesiredState"] == "RUNNING" else -math.inf
            )
        elif stored.state in ("RUNNING", "STOPPED"):
            self._compile()
            self._owes_test_message |= was == "CREATING" and switches.dead_letter_test_message
        if stored.state.endswith("FAILED"):
            self.tell(f"is {stored.state}: {stored.reason}")
        if self.poller:
            self._take_position(self.poller, transition, was, when)

    def _compile(self) -> None:
        stored, config = self.stored, self.stored.revision.config
        self._route = None
        try:
            route = PipeStages(stored, self._account.clock, self._client, self._allows)
            if service_of(config["Source"]) not in _READ_ACTIONS:
                raise PipectlError("it reads only SQS queues, Kinesis streams and DynamoDB streams")
            for stage in ("enrichment", "target"):
                if stage in route.spec and not route.invoker.can_call(stage):
                    raise PipectlError(f"it cannot call the {stage} {route.spec[stage]['arn']}")
            self._route = route
        except PipectlError as error:
            stored.reason = f"The sandbox moves nothing through this pipe: {error}."
            self.tell(f"moves nothing in the sandbox: {error}.")
        is_stream = source_block(config)[0] in STREAM_BLOCKS
        if is_stream and not self.poller and (stream := find_stream(config["Source"], config["RoleArn"])):
            self.poller = StreamPoller(stream)

    def _take_position(self, poller: StreamPoller, transition: Transition, was: str, when: float) -> None:
        runs, switches = self.stored.state == "RUNNING", self.switches
        starts = runs and (was == "STARTING" or transition.before.config["DesiredState"] == "STOPPED")
        forgets = (starts and switches.start_forgets_checkpoint) or (
            transition.sends_source and switches.update_forgets_checkpoint
        )
        if forgets if poller.is_placed else runs or switches.latest_fixed_at_create:
            poller.place(self.polling)
        elif not poller.close_gap():
            return
        if runs and self._starts_at_latest and switches.polling_starts_late:
            poller.miss_arrivals(when, when + _POLLING_LAG)

    @property
    def _starts_at_latest(self) -> bool:
        return self.polling.get("StartingPosition") == "LATEST"

    def poll(self) -> bool:
        """Returns whether it got anywhere, so that another poll may get further."""
        moved = self._take_batches()
        if not moved or self._account.clock.now() // 60 != self._measured_minute:
            with self.held() as now:
                config, self._measured_minute = self.stored.revision.config, now // 60
                # A stream's reader is measured only while it reads.
                poller = self.poller if self.stored.state == "RUNNING" else None
                self._account.source_metrics.publish(
                    config["Source"], poller, _dead_letter_queue(config), now
                )
        return moved

    def _take_batches(self) -> bool:
        if self._owes_test_message:
            self._owes_test_message = False
            self._send_dead_letter("Test message")
        with self.held() as now:
            if not (self._route and (self.stored.state == "RUNNING" or now < self._polls_until)):
                return False
            config = self._route.revision.config
            if not self._can_read(config, now):
                return False
        return self.poller.poll(self) if self.poller else poll_queue(self, config["Source"])

    def _can_read(self, config: Json, now: float) -> bool:
        if self.stream_is_gone or not (self.poller or PolledQueue.find(config["Source"])):
            reason = STREAM_GONE if self.poller else f"The source {config['Source']} does not exist."
            if self.switches.missing_source_stops_pipe:
                self._stop(reason, now)
        elif not role_can_read(config, self._arn):
            reason = f"Pipes does not have required permissions to read {config['Source']}."
            self._note_client_error(reason, now)
        else:
            if self._idle_reason and self.stored.reason == self._idle_reason:
                self.stored.reason = self._idle_reason = self._failing_since = None
            return True
        self.stored.reason = self._idle_reason = reason
        self.tell(f"reads nothing: {reason}")
        return False

    def passes(self, record: Record) -> bool:
        return self._route is None or self._route.passes(record)

    def drop(self, records: Sequence[Record]) -> None:
        if records:
            self._account.on_filtered(self.stored.name, records)

    def execute(self, records: Sequence[Record]) -> BatchResult:
        if not (route := self._route):
            return BatchResult(frozenset(range(len(records))))  # an update took it away during the poll
        execution = BatchRun(route, records, self.switches)
        result = execution.run()
        try:
            execution.telemetry.write_log(self._client)
        except AwsError as error:
            self._account.on_notice(self.stored.name, f"cannot write its log: {error}")
        with self.held() as now:
            execution.telemetry.publish_metrics()
            if result.thinned:
                self.drop([record for place, record in enumerate(records) if place not in result.failed])
            self._note_result(result, len(records), now)
        return result

    def _note_result(self, result: BatchResult, count: int, now: float) -> None:
        error = result.error
        if error is None:
            self._failing_since, self._last_notice = None, ""
            return
        self.tell(f"failed {len(result.failed)} of {count} at its {result.stage}: {error}")
        if error.code == WRONG_MACHINE_TYPE:
            self._stop(f"The {result.stage} is a Standard state machine, which cannot be waited for.", now)
        elif error.code != CODE_FAILED and not error.temporary:
            self._note_client_error(str(error), now)

    def _note_client_error(self, reason: str, now: float) -> None:
        self._failing_since = now if self._failing_since is None else self._failing_since
        if (
            self.switches.client_errors_stop_pipe
            and now - self._failing_since >= _PATIENCE_WITH_CLIENT_ERRORS
        ):
            self._stop(reason, now)

    def _stop(self, reason: str, now: float) -> None:
        if self.stored.state == "RUNNING":
            self._account.store.auto_stop(self.stored, reason, now)
            self.tell(f"was stopped: {reason}")

    def give_up(self, condition: str, pointer: Json) -> None:
        letter = {
            "context": {"partnerResourceArn": self._arn, "condition": condition},
            "version": "1.0",
            "timestamp": iso_time(self._account.clock.now()),
            **pointer,
        }
        sent = self._send_dead_letter(json.dumps(letter))
        (info,) = pointer.values()
        fate = "sent a pointer to its dead-letter queue" if sent else "they are lost"
        self._account.on_notice(
            self.stored.name, f"gave up on {info['batchSize']} ({condition}), and {fate}."
        )

    def _send_dead_letter(self, text: str) -> bool:
        config = self.stored.revision.config
        letters = _dead_letter_queue(config)
        if not letters or not self._allows(_DEAD_LETTER_ACTIONS.get(service_of(letters), ""), letters):
            return False
        spec = {"source": {"arn": config["Source"]}, "target": {"arn": letters}}
        try:
            invoker = Invoker(self.stored.name, spec, self._client, self._account.clock)
            return not invoker.call("target", [StageCall(text, {})]).refused
        except AwsError:
            return False

    def _client(self, service: str) -> Any:
        return self._account.clients.get(service, self.stored.region, f"{PIPE_KEY}{self.stored.account}")

    def _allows(self, action: str, resource: str) -> bool:
        with self.held():
            return role_allows(self.stored.revision.config["RoleArn"], action, resource)

    def tell(self, text: str) -> None:
        """A pipe that keeps failing in one way says so once."""
        if text != self._last_notice:
            self._last_notice = text
            self._account.on_notice(self.stored.name, text)
