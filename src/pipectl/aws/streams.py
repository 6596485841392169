"""Reads a Kinesis or DynamoDB stream, which takes nothing from it, without crowding the pipe off a shard."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple, Self

from pipectl.aws.connection import Connection
from pipectl.aws.errors import AwsError, translated
from pipectl.events.envelopes import Record, lowered, origin
from pipectl.model.kinds import source_traits
from pipectl.model.pipe import Spec

# A Kinesis shard takes five reads a second, and the pipe makes four. A table's has no such limit.
_PAUSE_SECONDS, _PAUSE_AFTER_NOTHING = 1, 0.2
# It gives 2 MiB a second to all its readers, of which the pipe needs up to half. This counts base64.
PAGE_BYTES = 2**20
_FIRST_PAGE = 10  # records, until their size is known
_MOST_EMPTY_PAGES = 30
_MOST_EMPTY_PAGES_BEFORE_A_KNOWN_END = 1_000
_BACKOFF_SECONDS = (2, 4, 8)
_THROTTLED = ("ProvisionedThroughputExceededException", "LimitExceededException")
SHARDS_AT_ONCE = 16


class Pointer(NamedTuple):
    pipe: str  # its ARN
    condition: str
    stream: str
    shard: str
    start: str  # sequence numbers
    end: str
    size: int

    @property
    def span(self) -> range:
        return range(int(self.start), int(self.end) + 1)

    @classmethod
    def parse(cls, body: str) -> Self | None:
        """None for a body of another shape, such as a test message."""
        try:
            letter = json.loads(body)
            context, batch = letter["context"], letter.get("KinesisBatchInfo") or letter["DDBStreamBatchInfo"]
            pointer = cls(
                str(context["partnerResourceArn"]),
                str(context.get("condition", "")),
                str(batch["streamArn"]).partition("/consumer/")[0],
                str(batch["shardId"]),
                str(batch["startSequenceNumber"]),
                str(batch["endSequenceNumber"]),
                int(batch["batchSize"]),
            )
            return pointer if pointer.span else None
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            return None


class Shard(NamedTuple):
    id: str
    parents: tuple[str, ...] = ()
    is_open: bool = True


class Entry(NamedTuple):
    sequence: int
    arrived: float
    record: Record  # as the pipe gets it


class Fetched(NamedTuple):
    records: list[Entry]
    gone: int = 0  # about how many the stream no longer has


class _Page(NamedTuple):
    entries: list[Entry]
    iterator: str | None
    behind: int | None = None  # milliseconds from the tip, which only Kinesis tells
    size: int = 0

    @property
    def is_at_tip(self) -> bool:
        return not self.entries and self.behind == 0


@dataclass
class Cursor:
    """A place in the records that arrived in one shard from `start` to `end`, both included."""

    shard: Shard
    start: float
    end: float
    after: int | None = None  # the sequence number of the last that was read
    # DynamoDB does not tell where an open shard ends, so this many empty pages in a row count as its end.
    patience: int = _MOST_EMPTY_PAGES
    is_done: bool = False
    reached: float = 0  # the last arrival that was read
    bytes_read: int = 0
    iterator: str | None = None
    empty_pages: int = 0


@dataclass
class _Pace:
    next_turn: float = -math.inf
    record_bytes: int = 0


class StreamReader:
    """Its methods raise AwsError. Threads may share it, if each has shards of its own."""

    def __init__(self, connection: Connection, spec: Spec) -> None:
        self._spec, self._clock, self._stream = spec, connection.clock, stream_of(spec)
        self._is_table = ":dynamodb:" in self._stream
        # botocore would try a throttled read again at once, in the pipe's share of the shard.
        self._client = connection.client_without_retries(
            "dynamodbstreams" if self._is_table else "kinesis", 30
        )
        self._client.meta.events.register("before-parse.*.GetRecords", _keep_body)
        self._paces: defaultdict[str, _Pace] = defaultdict(_Pace)
        # The last page of the last letter. Letters often follow one another, so it may serve the next.
        self._shard, self._page = ("", ""), _Page([], None)

    def retention(self) -> int:
        """In seconds."""
        if fixed := source_traits(self._spec).fixed_retention:
            return fixed
        summary = self._call(self._client.describe_stream_summary, StreamARN=self._stream)
        return int(summary["StreamDescriptionSummary"]["RetentionPeriodHours"]) * 3600

    def shards(self) -> list[Shard]:
        """The closed ones too, each after its parents."""
        found = {
            each["ShardId"]: Shard(
                each["ShardId"],
                tuple(filter(None, map(each.get, ("ParentShardId", "AdjacentParentShardId")))),
                "EndingSequenceNumber" not in each["SequenceNumberRange"],
            )
            for each in self._listed_shards()
        }
        order = TopologicalSorter({shard.id: shard.parents for shard in found.values()}).static_order()
        return [found[name] for name in order if name in found]

    def read(self, cursor: Cursor, most: int = 10_000, most_bytes: int = PAGE_BYTES) -> list[Entry]:
        """One page, which may be empty before the end. It moves the cursor on."""
        shard, page = cursor.shard, None
        if cursor.iterator:
            try:
                page = self._next_page(cursor.iterator, self._stream, shard.id, most, most_bytes)
            except AwsError as error:
                if error.code not in ("ExpiredIteratorException", "TrimmedDataAccessException"):
                    raise
        if page is None:
            iterator = self._iterator_at(cursor)
            page = (
                self._next_page(iterator, self._stream, shard.id, most, most_bytes)
                if iterator
                else _Page([], None)
            )
        cursor.iterator, cursor.bytes_read = page.iterator, cursor.bytes_read + page.size
        cursor.empty_pages = 0 if page.entries else cursor.empty_pages + 1
        if page.entries:
            cursor.after, cursor.reached = page.entries[-1].sequence, page.entries[-1].arrived
        is_given_up = self._is_table and shard.is_open and cursor.empty_pages >= cursor.patience
        cursor.is_done = not page.iterator or page.is_at_tip or cursor.reached > cursor.end or is_given_up
        if not cursor.is_done and cursor.empty_pages == _MOST_EMPTY_PAGES_BEFORE_A_KNOWN_END:
            raise _only_empty_pages(cursor.empty_pages)
        # A table's records tell only the second.
        start = math.floor(cursor.start) if self._is_table else cursor.start
        return [entry for entry in page.entries if start <= entry.arrived <= cursor.end]

    def fetch(self, pointer: Pointer) -> Fetched:
        """The records of a dead letter. Quickest in the order of stream, shard and sequence."""
        try:
            found = self._between(pointer)
        except AwsError as error:
            self._page = _Page([], None)
            if error.code != "ResourceNotFoundException":
                raise
            found = []
        is_whole = found and (found[0].sequence, found[-1].sequence) == (pointer.span[0], pointer.span[-1])
        return Fetched(found, 0 if is_whole else max(1, pointer.size - len(found)))

    def _between(self, pointer: Pointer) -> list[Entry]:
        shard, span = (pointer.stream, pointer.shard), pointer.span
        if self._shard != shard or all(entry.sequence != span[0] for entry in self._page.entries):
            self._shard, self._page = shard, _Page([], self._iterator_for(pointer))
        found: list[Entry] = []
        empty = 0
        while True:
            page = self._page
            found += (entry for entry in page.entries if entry.sequence in span)
            if (
                (page.entries and page.entries[-1].sequence >= span[-1])
                or page.is_at_tip
                or not page.iterator
            ):
                return found
            self._page = self._next_page(page.iterator, *shard, 1_000, PAGE_BYTES)
            empty = 0 if self._page.entries else empty + 1
            if empty == _MOST_EMPTY_PAGES:
                raise _only_empty_pages(empty)

    def _iterator_for(self, pointer: Pointer) -> str | None:
        """At the first record, or if that has expired at the oldest. None where the last has expired too."""
        shard = pointer.stream, pointer.shard
        for number in (pointer.start, pointer.end):
            try:
                at_record = self._iterator(*shard, "AT_SEQUENCE_NUMBER", number)
            except AwsError as error:
                if error.code != "TrimmedDataAccessException":
                    raise
            else:
                return at_record if number == pointer.start else self._iterator(*shard, "TRIM_HORIZON")
        return None

    def _iterator_at(self, cursor: Cursor) -> str | None:
        shard = self._stream, cursor.shard.id
        try:
            if cursor.after is not None:
                return self._iterator(*shard, "AFTER_SEQUENCE_NUMBER", str(cursor.after))
            return self._iterator(*shard, "AT_TIMESTAMP", Timestamp=math.floor(cursor.start))
        except AwsError as error:
            # A table's stream has only lately taken a time, so an older botocore or endpoint refuses one.
            lacks_times = self._is_table and cursor.after is None and error.code not in _THROTTLED
            if not (lacks_times or error.code == "TrimmedDataAccessException"):
                raise
            return self._iterator(*shard, "TRIM_HORIZON")

    def _iterator(self, stream: str, shard: str, kind: str, number: str = "", **more: Any) -> str | None:
        more["StreamArn" if self._is_table else "StreamARN"] = stream
        if number:
            more["SequenceNumber" if self._is_table else "StartingSequenceNumber"] = number
        answer = self._call(self._client.get_shard_iterator, ShardId=shard, ShardIteratorType=kind, **more)
        return str(answer.get("ShardIterator") or "") or None

    def _listed_shards(self) -> Iterator[dict[str, Any]]:
        more: dict[str, str] = {}
        while True:
            if self._is_table:
                answer = self._call(self._client.describe_stream, StreamArn=self._stream, **more)
                answer = answer["StreamDescription"]
                more = {"ExclusiveStartShardId": answer.get("LastEvaluatedShardId")}
            else:
                answer = self._call(self._client.list_shards, StreamARN=self._stream, **more)
                more = {"NextToken": answer.get("NextToken")}
            yield from answer.get("Shards", ())
            if not all(more.values()):
                return

    def _next_page(self, iterator: str, stream: str, shard: str, most: int, most_bytes: int) -> _Page:
        pace = self._paces[shard]
        self._clock.sleep(max(0, pace.next_turn - self._clock.monotonic()))
        fitting = min(most_bytes, PAGE_BYTES) // pace.record_bytes if pace.record_bytes else _FIRST_PAGE
        limit = max(1, min(most, fitting, 1_000 if self._is_table else 10_000))
        # Without its ARN, Kinesis looks for the stream in the caller's account.
        named = {} if self._is_table else {"StreamARN": stream}
        try:
            answer = self._call(self._client.get_records, ShardIterator=iterator, Limit=limit, **named)
        finally:
            pace.next_turn = self._clock.monotonic() + _PAUSE_SECONDS
        body, size = answer.get("Body", {}), answer.get("Size", 0)
        if records := body.get("Records", ()):
            pace.record_bytes = size // len(records)
            # Records can be far larger than those before them.
            pace.next_turn += max(0, size / PAGE_BYTES - 1)
        elif self._is_table:
            pace.next_turn += _PAUSE_AFTER_NOTHING - _PAUSE_SECONDS
        where = origin({"source": {"arn": stream}})
        entries = [self._as_the_pipe_reads(record, shard, where) for record in records]
        return _Page(entries, body.get("NextShardIterator"), body.get("MillisBehindLatest"), size)

    def _call(self, operation: Callable[..., Any], **parameters: Any) -> Any:
        waits = list(_BACKOFF_SECONDS)
        while True:
            try:
                with translated():
                    return operation(**parameters)
            except AwsError as error:
                if error.code in _THROTTLED and not waits:
                    message = "The shard is at its limit of reads. Try again later."
                    raise AwsError(message, error.code) from None
                if not (waits and (error.temporary or error.code in _THROTTLED)):
                    raise
            self._clock.sleep(waits.pop(0))

    def _as_the_pipe_reads(self, given: Any, shard: str, where: Record) -> Entry:
        if self._is_table:
            if "userIdentity" in given:
                given["userIdentity"] = lowered(given["userIdentity"])
            change = given["dynamodb"]
            second = change["ApproximateCreationDateTime"] = int(change["ApproximateCreationDateTime"])
            return Entry(int(change["SequenceNumber"]), second, given | where)
        number, arrived = given["SequenceNumber"], round(float(given["ApproximateArrivalTimestamp"]), 3)
        record = {
            "kinesisSchemaVersion": "1.0",
            # A stream that spreads its records by itself needs none.
            **({"partitionKey": given["PartitionKey"]} if "PartitionKey" in given else {}),
            "sequenceNumber": number,
            "data": given["Data"],
            "approximateArrivalTimestamp": arrived,
            "eventSource": "aws:kinesis",
            "eventVersion": "1.0",
            "eventID": f"{shard}:{number}",
            "eventName": "aws:kinesis:record",
            "invokeIdentityArn": self._spec.get("roleArn", ""),
        }
        return Entry(int(number), arrived, record | where)


def stream_of(spec: Spec) -> str:
    """The ARN of its stream, also for a pipe that reads through a consumer."""
    return str(spec["source"]["arn"].partition("/consumer/")[0])


def _only_empty_pages(count: int) -> AwsError:
    return AwsError(f"The stream gave {count:,} empty pages, and not the records. Try again later.")


def _keep_body(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object) -> None:
    """botocore is slow, and leaves out what its model spells another way, such as who deleted an item."""
    with suppress(ValueError, TypeError):
        body = json.loads(response_dict["body"])
        if "Records" in body or "NextShardIterator" in body:
            customized_response_dict.update(Body=body, Size=len(response_dict["body"]))
            response_dict["body"] = b'{"Records": []}'
