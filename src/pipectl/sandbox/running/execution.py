"""One batch's way through a pipe's enrichment and target."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

from pipectl.aws.errors import AwsError
from pipectl.aws.invocation import CODE_FAILED, Answer, Invoker
from pipectl.events.envelopes import iso_time
from pipectl.events.journey import CompiledPipe, StageCall, batch_array, returned_items
from pipectl.events.json_values import MISSING, EventError, compact
from pipectl.events.records import Record
from pipectl.model.arn import pipe_arn
from pipectl.model.clock import Clock
from pipectl.model.pipe import Pipe, WholeFile
from pipectl.model.project import Environment
from pipectl.model.shapes import manifest_spelling
from pipectl.sandbox.calls import Json
from pipectl.sandbox.resources import destination, service_of
from pipectl.sandbox.running.telemetry import Telemetry
from pipectl.sandbox.states import StoredPipe
from pipectl.sandbox.switches import EventSwitches

_Stage = Literal["enrichment", "target"]

_ACTIONS = {
    "sqs": "sqs:SendMessage",
    "sns": "sns:Publish",
    "events": "events:PutEvents",
    "kinesis": "kinesis:PutRecords",
    "firehose": "firehose:PutRecordBatch",
    "logs": "logs:PutLogEvents",
    "lambda": "lambda:InvokeFunction",
    "states": "states:StartSyncExecution",
}
# The error of a Standard state machine that is waited for.
WRONG_MACHINE_TYPE = "StateMachineTypeNotSupported"


@dataclass(frozen=True)
class BatchResult:
    failed: frozenset[int] = frozenset()  # places in the batch
    stage: _Stage | None = None  # where it failed
    error: AwsError | None = None
    thinned: bool = False  # the enrichment answered with fewer items than it was given


class PipeStages:
    """One revision of a pipe, compiled. Raises PipectlError for a filter or template that cannot be."""

    def __init__(
        self, pipe: StoredPipe, clock: Clock, client: Callable[[str], Any], allows: Callable[[str, str], bool]
    ) -> None:
        """`allows` tells whether the role may do an action on a resource."""
        self.revision = pipe.revision
        self.arn = pipe_arn(pipe.account, pipe.region, pipe.name)
        self.spec = _spec(pipe.revision.config)
        self.clock, self._allows = clock, allows
        self.compiled = CompiledPipe(
            Pipe(pipe.name, self.spec, WholeFile(pipe.name)),
            Environment(account=pipe.account, region=pipe.region),
            ingestion_time=lambda: iso_time(clock.now()),
        )
        self.invoker = Invoker(pipe.name, self.spec, client, clock)

    def passes(self, record: Record) -> bool:
        try:
            return self.compiled.passes(record)
        except EventError:
            return False  # nested too deep to be read, so no filter matches

    def call(self, stage: _Stage, calls: Sequence[StageCall]) -> Answer:
        arn = self.spec[stage]["arn"]
        action, resource = _ACTIONS[service_of(arn)], arn
        if service_of(arn) == "logs":
            resource = f"{arn.removesuffix(':*')}:log-stream:{self.spec[stage].get('logStreamName', '')}"
        elif service_of(arn) == "states" and self.spec[stage].get("invocationType") == "FIRE_AND_FORGET":
            action = "states:StartExecution"
        if not self._allows(action, resource):
            message = f"{self.spec['roleArn']} is not authorized to perform: {action} on resource: {arn}"
            raise AwsError(message, "AccessDenied")
        # moto takes much that AWS would refuse.
        refused = {place: call.objections[0] for place, call in enumerate(calls) if call.objections}
        if refused and (len(refused) == len(calls) or batch_array(calls)):
            raise AwsError(next(iter(refused.values())), "ValidationException")
        sent = [place for place in range(len(calls)) if place not in refused]
        answer = self.invoker.call(stage, [calls[place] for place in sent])
        return replace(answer, refused=refused | {sent[place]: why for place, why in answer.refused.items()})


def _spec(config: Json) -> Json:
    """Not by `model.convert`, whose mistakes the sandbox is there to show."""
    filters = config["SourceParameters"].get("FilterCriteria", {}).get("Filters", ())
    spec = {
        "roleArn": config["RoleArn"],
        "source": {"arn": config["Source"]},
        "filters": [entry["Pattern"] for entry in filters],
    }
    for stage in ("Enrichment", "Target"):
        if arn := config.get(stage):
            parameters = config[f"{stage}Parameters"]
            fields = parameters.get(destination(arn).block, {}) | {"Arn": arn}
            if template := parameters.get("InputTemplate"):
                fields["InputTemplate"] = template
            spec[stage.lower()] = {manifest_spelling(name): value for name, value in fields.items()}
    return spec


class BatchRun:
    def __init__(self, route: PipeStages, records: Sequence[Record], switches: EventSwitches) -> None:
        self._route, self._records, self._switches = route, records, switches
        self._clock = route.clock
        self._stage: _Stage = "enrichment" if "enrichment" in route.spec else "target"
        self._request: str | None = None
        self.telemetry = Telemetry(route.arn, route.revision.config.get("LogConfiguration", {}), self._clock)

    def run(self) -> BatchResult:
        log, batch = self.telemetry, compact(self._records)
        bare = self._switches.stream_log_payload_bare and "messageId" not in self._records[0]
        payload = batch if bare else f'{{"Records":{batch}}}'
        log.step("ExecutionStarted", payload=payload)
        log.measure("Invocations", 1)
        log.measure("EventCount", len(self._records))
        log.measure("EventSize", len(batch), "Bytes")
        with self._timed("Duration"):
            try:
                result = self._deliver(self._enrich() if self._stage == "enrichment" else MISSING)
            except AwsError as error:
                result = BatchResult(frozenset(range(len(self._records))), self._stage, error)
                log.step(f"{self._stage.title()}StageFailed", error=self._described(error))
                log.step("ExecutionFailed", error=self._described(error), payload=payload)
                return result
        if result.error:
            log.step("ExecutionPartiallyFailed", error=self._described(result.error), payload=payload)
        else:
            log.step("ExecutionSucceeded")
        return result

    def _enrich(self) -> str:
        self.telemetry.step("EnrichmentStageEntered")
        with self._timed("EnrichmentStageDuration"):
            calls = self._transformed(map(self._route.compiled.first_call, self._records))
            response = self._invoke(calls).response or ""
        self.telemetry.step("EnrichmentInvocationSucceeded", awsRequest=self._request, awsResponse=response)
        self.telemetry.step("EnrichmentStageSucceeded", payload=response)
        self._stage = "target"
        return response

    def _deliver(self, response: Any) -> BatchResult:
        log, count = self.telemetry, len(self._records)
        log.step("TargetStageEntered")
        with self._timed("TargetStageDuration"):
            calls = self._transformed(self._target_calls(response))
            if not calls:
                log.step("TargetInvocationSkipped")
                log.step("TargetStageSkipped")
                # An answer with more items than the target takes is skipped too, and those are lost.
                return BatchResult(thinned=not returned_items(response))
            answer = self._invoke(calls)
            failed, why = answer.failed_places(self._records, one_for_one=response is MISSING)
        data = {"awsRequest": self._request, "awsResponse": answer.response or compact(answer.refused)}
        if not failed:
            log.step("TargetInvocationSucceeded", **data)
            log.step("TargetStageSucceeded", payload=answer.response or "")
            return BatchResult(thinned=len(calls) < count)
        error = AwsError(f"Target invocation failed partially: {why}", CODE_FAILED)
        log.step("TargetInvocationPartiallyFailed", error=self._described(error), **data)
        log.step("TargetStagePartiallyFailed", error=self._described(error))
        return BatchResult(failed, "target", error, thinned=len(calls) < count)

    def _target_calls(self, response: Any) -> Iterator[StageCall]:
        compiled = self._route.compiled
        if response is MISSING:
            yield from map(compiled.first_call, self._records)
        else:
            # The target's template reads only the enrichment's answer, so one record stands for the batch.
            yield from compiled.trace(self._records[0], response).deliveries

    def _transformed(self, pending: Iterator[StageCall]) -> list[StageCall]:
        stage, log = self._stage.title(), self.telemetry
        has_template = "inputTemplate" in self._route.spec[self._stage]
        if has_template:
            log.step(f"{stage}TransformationStarted")
        try:
            calls = list(pending)
        except EventError as cause:
            error = AwsError(f"The event cannot be transformed: {cause}", CODE_FAILED)
            log.step(f"{stage}TransformationFailed", error=self._described(error))
            raise error from None
        self._request = f"[{','.join(call.text for call in calls)}]" if log.wants_data() else None
        if has_template:
            log.step(f"{stage}TransformationSucceeded", payload=self._request)
        return calls

    def _invoke(self, calls: Sequence[StageCall]) -> Answer:
        stage = self._stage.title()
        self.telemetry.step(f"{stage}InvocationStarted")
        try:
            return self._route.call(self._stage, calls)
        except AwsError as error:
            self.telemetry.step(
                f"{stage}InvocationFailed", error=self._described(error), awsRequest=self._request
            )
            raise

    def _described(self, error: AwsError) -> Json:
        arn = self._route.spec[self._stage]["arn"]
        stage, service = self._stage.title(), service_of(arn)
        return {
            "message": f"{stage} invocation failed with error from {service.title()}: {error}",
            "httpStatusCode": 403 if error.denied else 500 if error.temporary else 400,
            "awsService": service,
            "exceptionType": "BadRequest" if error.code == CODE_FAILED else error.code,
            "resourceArn": arn,
        }

    @contextmanager
    def _timed(self, metric: str) -> Iterator[None]:
        start = self._clock.monotonic()
        try:
            yield
        finally:
            self.telemetry.measure(metric, (self._clock.monotonic() - start) * 1000, "Milliseconds")
