"""Calling a pipe's enrichment or target with events, as the pipe itself would."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pipectl.aws.errors import AwsError, translated
from pipectl.events.envelopes import Record, record_id, utf8
from pipectl.events.journey import StageCall, batch_array
from pipectl.events.json_values import MISSING, json_or_missing
from pipectl.model.arn import parse_arn
from pipectl.model.clock import Clock
from pipectl.model.kinds import Stage, kind_of
from pipectl.model.paths import with_value
from pipectl.model.pipe import Spec

# The code of an AwsError where the function or state machine was reached, and then failed.
CODE_FAILED = "CodeFailed"
_REJECTIONS = {
    "tooOldLogEventEndIndex": "over 14 days old",
    "expiredLogEventEndIndex": "older than the log group's retention",
    "tooNewLogEventStartIndex": "over 2 hours ahead",
}


@dataclass(frozen=True)
class Answer:
    """What a stage said to one batch."""

    refused: Mapping[int, str] = field(default_factory=dict)  # why, by the event's place in the batch
    response: str | None = None  # from a function or a state machine that was waited for

    def failed_places(self, records: Sequence[Record], *, one_for_one: bool) -> tuple[frozenset[int], str]:
        """Which of the source's records the target did not take, and why."""
        everything = frozenset(range(len(records)))
        if self.refused:
            # After an enrichment, nothing ties an entry that was refused to a record of the source.
            return frozenset(self.refused) if one_for_one else everything, next(iter(self.refused.values()))
        response = json_or_missing(self.response or "null")
        if response is MISSING:
            return everything, "the answer is not JSON"
        failures = response.get("batchItemFailures") if isinstance(response, dict) else None
        ids: list[Any] = [record_id(record) for record in records]
        named = [
            failure.get("itemIdentifier") if isinstance(failure, dict) else None
            for failure in (failures if isinstance(failures, list) else [None] if failures else [])
        ]
        if all(name in ids for name in named):
            return frozenset(map(ids.index, named)), f"batchItemFailures names {len(named)} of {len(ids)}"
        return everything, "batchItemFailures has an itemIdentifier that is not in the batch"


@dataclass(frozen=True)
class _Batch:
    arn: str
    events: Sequence[StageCall]
    settings: Sequence[
        Mapping[str, Any]
    ]  # the stage's fields for each event, with the dynamic ones filled in
    waits: bool

    @property
    def array(self) -> str:
        return batch_array(self.events) or "[]"

    def entries(self, text_member: str, **members: str) -> list[dict[str, Any]]:
        """`members` has, by the API's name, the field of the stage that fills it."""
        return [
            {text_member: event.text}
            | {api: settings[name] for api, name in members.items() if name in settings}
            for event, settings in zip(self.events, self.settings, strict=True)
        ]


class Invoker:
    """Calls the stages of one pipe. `client` gives a service's client, as `Connection.client` does."""

    def __init__(self, name: str, spec: Spec, client: Callable[[str], Any], clock: Clock) -> None:
        self._name, self._spec, self._client, self._clock = name, spec, client, clock
        self._queue_urls: dict[str, str] = {}
        self._by_kind: dict[str, Callable[[_Batch], Answer]] = {
            "sqs": self._queue,
            "sns": self._topic,
            "eventbus": self._bus,
            "kinesis": self._stream,
            "firehose": self._firehose,
            "logs": self._log_group,
            "lambda": self._function,
            "stepfunctions": self._state_machine,
        }

    def can_call(self, stage: Stage) -> bool:
        kind = kind_of(stage, self._spec)
        return kind is not None and kind.name in self._by_kind

    def call(self, stage: Stage, events: Sequence[StageCall]) -> Answer:
        """Sends one batch, which must be within the stage's limit. Raises AwsError where all of it failed."""
        kind, fields = kind_of(stage, self._spec), self._spec[stage]
        if kind is None or kind.name not in self._by_kind:
            raise AwsError(f"pipectl cannot call the {stage} {fields['arn']}.", "UnsupportedKind")
        batch = _Batch(
            fields["arn"],
            events,
            [_filled_in(fields, event) for event in events],
            waits=fields.get("invocationType") != "FIRE_AND_FORGET",
        )
        with translated():
            return self._by_kind[kind.name](batch)

    def _queue(self, batch: _Batch) -> Answer:
        sqs = self._client("sqs")
        if batch.arn not in self._queue_urls:
            account, name = batch.arn.split(":", 5)[4:]
            found = sqs.get_queue_url(QueueName=name, QueueOwnerAWSAccountId=account)
            self._queue_urls[batch.arn] = found["QueueUrl"]
        entries = batch.entries(
            "MessageBody", MessageGroupId="messageGroupId", MessageDeduplicationId="messageDeduplicationId"
        )
        return _by_id(
            sqs.send_message_batch(QueueUrl=self._queue_urls[batch.arn], Entries=_with_ids(entries)), batch
        )

    def _topic(self, batch: _Batch) -> Answer:
        entries = _with_ids(batch.entries("Message"))
        return _by_id(
            self._client("sns").publish_batch(TopicArn=batch.arn, PublishBatchRequestEntries=entries), batch
        )

    def _bus(self, batch: _Batch) -> Answer:
        source = parse_arn(self._spec["source"]["arn"])
        defaults = {
            "EventBusName": batch.arn,
            "Source": f"Pipe {self._name}",
            "DetailType": f"Event from aws:{source.service if source else 'kafka'}",
        }
        entries = batch.entries(
            "Detail", Source="source", DetailType="detailType", Resources="resources", Time="time"
        )
        for entry in entries:
            if "Time" in entry:
                entry["Time"] = _moment(entry["Time"], "target.time")
        answer = self._client("events").put_events(Entries=[defaults | entry for entry in entries])
        return _by_place(answer.get("Entries", ()), "EventId", batch)

    def _stream(self, batch: _Batch) -> Answer:
        records = batch.entries("Data", PartitionKey="partitionKey")
        answer = self._client("kinesis").put_records(StreamARN=batch.arn, Records=records)
        return _by_place(answer.get("Records", ()), "SequenceNumber", batch)

    def _firehose(self, batch: _Batch) -> Answer:
        answer = self._client("firehose").put_record_batch(
            DeliveryStreamName=batch.arn.rpartition("/")[2], Records=batch.entries("Data")
        )
        return _by_place(answer.get("RequestResponses", ()), "RecordId", batch)

    def _log_group(self, batch: _Batch) -> Answer:
        events = batch.entries("message", timestamp="timestamp")
        for event in events:
            given = event.get("timestamp")
            seconds = self._clock.now() if given is None else _moment(given, "target.timestamp").timestamp()
            event["timestamp"] = round(seconds * 1000)
        stream = batch.settings[0].get("logStreamName", self._name)
        return Answer(put_log_events(self._client("logs"), batch.arn, stream, events))

    def _function(self, batch: _Batch) -> Answer:
        answer = self._client("lambda").invoke(
            FunctionName=batch.arn,
            InvocationType="RequestResponse" if batch.waits else "Event",
            Payload=utf8(batch.array),
        )
        response = answer["Payload"].read().decode(errors="replace")
        if "FunctionError" in answer:
            raise AwsError(f"The function failed: {response}", CODE_FAILED)
        return Answer(response=response if batch.waits else None)

    def _state_machine(self, batch: _Batch) -> Answer:
        states = self._client("stepfunctions")
        if not batch.waits:
            states.start_execution(stateMachineArn=batch.arn, input=batch.array)
            return Answer()
        answer = states.start_sync_execution(stateMachineArn=batch.arn, input=batch.array)
        if answer["status"] != "SUCCEEDED":
            cause = {name: answer[name] for name in ("status", "error", "cause") if answer.get(name)}
            raise AwsError(f"The state machine failed: {json.dumps(cause)}", CODE_FAILED)
        if "output" not in answer:  # An enrichment would seem to drop the event, and a target to fail none.
            raise AwsError("The state machine's output was left out of the answer.", CODE_FAILED)
        return Answer(response=answer["output"])


def put_log_events(
    logs: Any, group_arn: str, stream: str, events: Sequence[Mapping[str, Any]]
) -> dict[int, str]:
    """Returns why any was rejected, by its place. It makes a new stream. Call it under `translated`."""
    where = {"logGroupName": group_arn.split(":")[6], "logStreamName": stream}
    places = sorted(range(len(events)), key=lambda place: events[place]["timestamp"])
    in_order = [events[place] for place in places]
    try:
        answer = logs.put_log_events(**where, logEvents=in_order)
    except logs.exceptions.ResourceNotFoundException:
        logs.create_log_stream(**where)
        answer = logs.put_log_events(**where, logEvents=in_order)
    rejected: dict[int, str] = {}
    for name, index in answer.get("rejectedLogEventsInfo", {}).items():
        # An end is exclusive, but one that is given at all means that an event was rejected.
        span = places[index:] if name.endswith("StartIndex") else places[: max(1, index)]
        rejected |= dict.fromkeys(span, f"its timestamp is {_REJECTIONS[name]}")
    return rejected


def _filled_in(fields: Mapping[str, Any], event: StageCall) -> Mapping[str, Any]:
    # Last first, since leaving an item out of a list moves those behind it.
    for path, value in reversed([*event.parameters.items()]):
        fields = with_value(fields, path[1:], value)
    return fields


def _moment(text: str, field_name: str) -> datetime:
    """ISO 8601, or milliseconds since 1970."""
    try:
        moment = (
            datetime.fromtimestamp(int(text) / 1000, UTC)
            if text.isdecimal()
            else datetime.fromisoformat(text)
        )
    except (ValueError, OverflowError, OSError):
        raise AwsError(f"{field_name} is not a time in this event.", "InvalidParameter") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _with_ids(entries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"Id": str(place), **entry} for place, entry in enumerate(entries)]


def _by_id(answer: Mapping[str, Any], batch: _Batch) -> Answer:
    results = {entry.get("Id"): entry for entry in (*answer.get("Successful", ()), *answer.get("Failed", ()))}
    return _by_place([results.get(str(place), {}) for place in range(len(batch.events))], "MessageId", batch)


def _by_place(results: Sequence[Mapping[str, Any]], receipt: str, batch: _Batch) -> Answer:
    """An event has arrived only if its result has the id that the service gave it, and no error."""
    refused = {}
    for place in range(len(batch.events)):
        result = results[place] if len(results) == len(batch.events) else {}
        why = next(filter(None, map(result.get, ("ErrorMessage", "Message", "ErrorCode", "Code"))), "")
        if why or not result.get(receipt):
            refused[place] = why or f"the answer has no {receipt} for it"
    return Answer(refused)
