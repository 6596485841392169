"""What a record from each kind of source looks like, and how its payload is decoded."""

import base64
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

from pipectl.events import envelopes, schemas
from pipectl.events.envelopes import Record
from pipectl.events.json_values import MISSING, EventError, as_text, json_or_missing
from pipectl.model.kinds import SOURCE_KINDS, kind_of
from pipectl.model.pipe import Spec
from pipectl.model.sources import reads_fifo_queue

__all__ = ["FORMATS", "Record", "RecordFormat", "format_of"]

_ADDED_BY_THE_POLLER = frozenset(
    {"awsRegion", "eventSource", "eventSourceARN", "eventSourceArn", "eventSourceKey"}
    | {"eventVersion", "eventID", "eventName", "invokeIdentityArn"}
)


@dataclass(frozen=True)
class RecordFormat:
    kind: str  # a name from model.kinds
    schema: schemas.Schema
    envelope: Callable[[Spec, Any], Record]
    encoded_fields: tuple[str, ...]  # those that Pipes decodes: the payload, and Kafka's key
    is_base64: bool = True
    # Where a filter expects JSON and the payload is text, or the reverse: drop the record or skip the clause.
    on_mismatch: Literal["drop", "ignore"] = "ignore"
    takes_text_filter: bool = True  # False where AWS refuses a list of values for the payload itself
    visible_anyway: tuple[str, ...] = ()
    from_export: Callable[[Record], Record | None] = lambda _: None

    @cached_property
    def payload_field(self) -> str:
        return SOURCE_KINDS[self.kind].traits.payload_field

    @property
    def _event_source(self) -> str:
        return str(self.schema.members["eventSource"].values[0])

    @cached_property
    def fields(self) -> frozenset[str]:
        """Every top-level field that a record can have, the hidden ones too."""
        return frozenset(self.schema.members)

    @cached_property
    def hidden(self) -> frozenset[str]:
        """The fields that are added after filtering, so that a filter never sees them."""
        return (self.fields & _ADDED_BY_THE_POLLER).difference(self.visible_anyway)

    def wrap(self, spec: Spec, payload: Any) -> Record:
        """A record as this pipe's source would deliver the payload. Text is sent as is. Raises EventError."""
        if self.encoded_fields:
            return self.envelope(spec, as_text(payload))
        return self.envelope(spec, json_or_missing(payload) if isinstance(payload, str) else payload)

    def is_record(self, value: Any) -> bool:
        """Tells a whole record, even a faulty one, from a bare payload."""
        if not isinstance(value, dict):
            return False
        if self._names_the_source(value) or self.from_export(value):
            return True
        if not self.encoded_fields:
            return self.payload_field in value
        payload = value.get(self.payload_field)
        return isinstance(payload, str) and len(value) > 2 and value.keys() <= self.fields

    def batch_field(self, value: Any) -> str | None:
        """Where a Lambda event or an answer of the AWS CLI has its list of records."""
        for name in ("Records", "Messages") if isinstance(value, dict) else ():
            if isinstance(batch := value.get(name), list) and batch and self.is_record(batch[0]):
                return name
        return None

    def whole(self, record: Any) -> Record:
        """A record as someone wrote it. A payload left as a mapping is encoded. Raises EventError."""
        if isinstance(record, list) and len(record) == 1:
            record = record[0]
        if not isinstance(record, dict):
            raise EventError(f"a record is one JSON object, with its payload in {self.payload_field}")
        record = self.from_export(record) or record
        if record.get(self.payload_field) is None and not self._is_tombstone(record):
            raise EventError(f"the record has no {self.payload_field}. {self._payload_advice(record)}")
        whole = dict(record)
        for name in self.encoded_fields:
            if isinstance(whole.get(name), dict | list):
                whole[name] = self.encode(whole[name])
        return whole

    def encode(self, payload: Any) -> str:
        return envelopes.base64_of(as_text(payload)) if self.is_base64 else as_text(payload)

    def decode(self, encoded: Any) -> Any:
        """A payload as a filter sees it: parsed JSON, text, or MISSING for bytes that are not UTF-8."""
        text = self._text(encoded)
        if not isinstance(text, str) or text.lstrip()[:1] not in ("{", "["):
            return text
        parsed = json_or_missing(text)
        return text if parsed is MISSING else parsed

    def parsed(self, record: Record) -> Record:
        """The record as templates and dynamic parameters see it. A payload that is not JSON stays encoded."""
        payloads = {name: self.decode(record[name]) for name in self.encoded_fields if name in record}
        return record | {name: value for name, value in payloads.items() if isinstance(value, dict | list)}

    def notes(self, record: Record) -> Iterator[str]:
        if self.payload_field not in record:
            yield f"The record has no {self.payload_field}, so it is read as a tombstone."
            return
        encoded = record[self.payload_field]
        if not self.encoded_fields or not isinstance(encoded, str):
            return
        if self.is_base64 and _base64_bytes(encoded) is None:
            yield f"{self.payload_field} is not base64, as it would be from AWS. It is read as decoded."
        payload = self.decode(encoded)
        if isinstance(payload, list):
            yield "The payload is a JSON array. Whether AWS parses one is unknown; here it does."
        elif isinstance(payload, str) and json_or_missing(payload) is not MISSING:
            yield "The payload is a lone JSON value. Whether AWS parses one is unknown; here it stays text."
        elif isinstance(payload, str) and payload.lstrip().startswith("{"):
            yield "The payload opens like JSON but is malformed, so it counts as plain text."

    def _names_the_source(self, record: Record) -> bool:
        return bool(record.get("eventSource") == self._event_source)

    def _is_tombstone(self, record: Record) -> bool:
        """Only Kafka has records with no payload."""
        return (
            "key" in self.encoded_fields and self._names_the_source(record) and record.keys() <= self.fields
        )

    def _payload_advice(self, record: Record) -> str:
        if batch := self.batch_field(record):
            return f"It is a batch: give one of its {batch}"
        for name in record.keys() - {self.payload_field}:
            if str(name).lower() == self.payload_field:
                return f"Write {name} as {self.payload_field}"
        if self._names_the_source(record):
            return "Give one record, as a pipe gets it"
        advice = "If this is a bare payload, give it as one"
        if "key" in self.encoded_fields:
            advice += f". A tombstone needs eventSource: {self._event_source}"
        return advice

    def _text(self, encoded: Any) -> Any:
        if not self.is_base64 or not isinstance(encoded, str) or (raw := _base64_bytes(encoded)) is None:
            return encoded
        try:
            return raw.decode()
        except UnicodeDecodeError:
            return MISSING


def _base64_bytes(text: str) -> bytes | None:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        return None


# fmt: off
_FORMATS = (
    RecordFormat("sqs", schemas.SQS_FIFO, envelopes.sqs, ("body",), is_base64=False, on_mismatch="drop",
                 from_export=envelopes.from_sqs_export),
    RecordFormat("kinesis", schemas.KINESIS, envelopes.kinesis, ("data",), on_mismatch="drop",
                 takes_text_filter=False, from_export=envelopes.from_kinesis_export),
    RecordFormat("dynamodb", schemas.DYNAMODB, envelopes.dynamodb, (), on_mismatch="drop",
                 takes_text_filter=False, visible_anyway=("eventName",)),
    RecordFormat("activemq", schemas.ACTIVEMQ, envelopes.activemq, ("data",)),
    RecordFormat("rabbitmq", schemas.RABBITMQ, envelopes.rabbitmq, ("data",)),
    RecordFormat("msk", schemas.MSK, envelopes.msk, ("key", "value")),
    RecordFormat("kafka", schemas.KAFKA, envelopes.kafka, ("key", "value")),
)
# fmt: on
FORMATS: Mapping[str, RecordFormat] = {each.kind: each for each in _FORMATS}


def format_of(spec: Spec) -> RecordFormat:
    """With the schema narrowed to this very source. Raises EventError for a source of no known kind."""
    kind = kind_of("source", spec)
    if kind is None:
        raise EventError("the pipe has no source of a kind that pipectl knows")
    return _narrowed(kind.name, reads_fifo_queue(spec), spec["source"].get("topicName"))


@lru_cache(maxsize=1024)  # one for each topic. Comparisons of filters are cached by the object
def _narrowed(kind: str, is_fifo: bool, topic: str | None) -> RecordFormat:
    general = FORMATS[kind]
    if kind == "sqs" and not is_fifo:
        return replace(general, schema=schemas.SQS)
    if topic:
        members = {**general.schema.members, "topic": schemas.one_of(topic)}
        return replace(general, schema=replace(general.schema, members=members))
    return general
