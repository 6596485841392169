"""moto's queues and streams as a pipe reads them. Use them under `Services.held`.

They are read from moto's models and not through its API, so that an idle pipe costs next to nothing.
"""

import base64
import json
import uuid
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from moto.backends import get_backend
from moto.core.exceptions import ServiceException
from moto.core.utils import unix_time
from moto.sqs.models import Message

from pipectl.events.envelopes import lowered
from pipectl.events.records import Record
from pipectl.model.arn import Arn, parse_arn
from pipectl.sandbox.calls import Json

_TABLE_RETENTION_SECONDS = 24 * 3600


def backend(service: Any, account: str, region: str) -> Any:
    return get_backend(service)[account][region]


def _home(service: str, arn: Arn | None) -> Any:
    """None for an ARN of another service, or of a region that moto does not know."""
    if arn and arn.service == service and arn.region in get_backend(service)[arn.account]:  # type: ignore[call-overload]
        return backend(service, arn.account, arn.region)
    return None


def topic_exists(arn: str) -> bool:
    home = _home("sns", parse_arn(arn))
    return home is not None and arn in home.topics


class PolledQueue:
    def __init__(self, home: Any, queue: Any) -> None:
        self._home, self._queue = home, queue

    @classmethod
    def find(cls, arn: str) -> Self | None:
        home = _home("sqs", parse_arn(arn))
        queue = home and home.queues.get(arn.rpartition(":")[2])
        return cls(home, queue) if queue else None

    @property
    def wait_seconds(self) -> int:
        return int(self._queue.receive_message_wait_time_seconds)

    @property
    def visibility_seconds(self) -> int:
        return int(self._queue.visibility_timeout)

    @property
    def size(self) -> int:
        return len(self._queue._messages)

    @property
    def deleted(self) -> int:
        """How many messages pipes have deleted from it."""
        return getattr(self._queue, "deleted_by_pipes", 0)

    @property
    def dead_letter_queue(self) -> str:
        return str(getattr(self._queue.dead_letter_queue, "queue_arn", ""))

    def dead_letter_sources(self) -> list[str]:
        return [queue.queue_arn for queue in self._home.list_dead_letter_source_queues(self._queue.name)]

    def oldest_age(self, now: float) -> float:
        return max(0.0, now - self._queue._messages[0].sent_timestamp / 1000) if self.size else 0

    def origins(self) -> dict[str, str]:
        """The queue that each dead letter came from, by its id."""
        return {message.id: message.came_from for message in self._queue._messages if message.came_from}

    def move_out(self, count: int, destination: Callable[[str], "PolledQueue | None"]) -> Iterator[bool]:
        """Moves the oldest visible messages, each as a new one to the destination for its origin.

        Yields True for each, and False if it ends at one that has no destination.
        """
        messages, looked_at = self._queue._messages, 0
        hidden: list[Any] = []
        for message in messages:
            if looked_at - len(hidden) == count:
                break
            if not message.visible or message.delayed:
                hidden.append(message)
            elif queue := destination(message.came_from):
                queue._add_copy(message)
                self._queue.pending_messages.discard(message)
                yield True
            else:
                yield False
                break
            looked_at += 1
        messages[:looked_at] = hidden

    def _add_copy(self, message: Any) -> None:
        """Not by moto's own send, which reads the whole of a FIFO queue for each message."""
        copy: Any = Message(str(uuid.uuid4()), message.body, message.system_attributes)
        copy.message_attributes, copy.group_id = message.message_attributes, message.group_id
        copy.deduplication_id = message.id if self._queue.fifo_queue else None
        copy.came_from, copy.queue_arn = "", self._queue.queue_arn
        copy.mark_sent()
        self._queue._messages.append(copy)

    def bodies(self) -> dict[str, str]:
        """Of every message, visible or not, by its id. It receives none."""
        return {message.id: message.body for message in self._queue._messages}

    def visible_since(self) -> list[float]:
        """When each message that can be received was sent."""
        return [message.sent_timestamp / 1000 for message in self._queue.messages]

    def expire(self, now: float) -> None:
        """moto keeps an expired message, and lets it hide all that are behind it."""
        oldest = (now - int(self._queue.message_retention_period)) * 1000
        for message in [message for message in self._queue._messages if message.sent_timestamp <= oldest]:
            self._queue._messages.remove(message)
            self._queue.pending_messages.discard(message)

    def receive(self, count: int, visibility_seconds: int) -> list[Record]:
        messages = self._home.receive_message(self._queue.name, count, 0, visibility_seconds, ["All"])
        return [self._record(message) for message in messages]

    def delete(self, record: Record) -> None:
        try:
            self._queue.delete_message(record["receiptHandle"])
        except ServiceException:
            return  # it expired, or was purged, while the pipe had it
        self._queue.deleted_by_pipes = self.deleted + 1

    def _record(self, message: Any) -> Record:
        attributes = {
            "ApproximateReceiveCount": message.approximate_receive_count,
            "SentTimestamp": message.sent_timestamp,
            "SequenceNumber": message.sequence_number,
            "MessageGroupId": message.group_id,
            "SenderId": message.sender_id,
            "MessageDeduplicationId": message.deduplication_id,
            "ApproximateFirstReceiveTimestamp": message.approximate_first_receive_timestamp,
        }
        return {
            "messageId": message.id,
            "receiptHandle": message.receipt_handle,
            "body": message.body,
            "attributes": {name: str(value) for name, value in attributes.items() if value is not None},
            "messageAttributes": {name: _attribute(a) for name, a in message.message_attributes.items()},
            "md5OfBody": message.body_md5,
            **({"md5OfMessageAttributes": message.attribute_md5} if message.message_attributes else {}),
            "eventSource": "aws:sqs",
            "eventSourceARN": self._queue.queue_arn,
            "awsRegion": self._queue.region,
        }


def _attribute(given: Json) -> Json:
    binary = given.get("BinaryValue")
    value = {"binaryValue": _base64(binary)} if binary else {"stringValue": given.get("StringValue")}
    return value | {"stringListValues": [], "binaryListValues": [], "dataType": given["DataType"]}


class StreamRecord(NamedTuple):
    sequence: int
    arrived: float
    record: Record


class SourceShard(NamedTuple):
    parents: tuple[str, ...] = ()
    is_open: bool = True


class Stream(ABC):
    """One stream for as long as it lives. One that is made again under its name is another."""

    batch_info: str  # the member of a dead letter that points into it

    def __init__(self, arn: str) -> None:
        self.arn = arn.partition("/consumer/")[0]

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def shards(self) -> dict[str, SourceShard]:
        """By id, each after its parents."""

    @abstractmethod
    def tips(self) -> dict[str, int]:
        """The sequence number of each shard's newest record."""

    @abstractmethod
    def after(self, shard: str, sequence: int, now: float) -> Iterator[StreamRecord]:
        """The later records that have not expired."""


def find_stream(arn: str, role: str = "") -> Stream | None:
    """None where it does not exist or is disabled."""
    parsed = parse_arn(arn)
    name = parsed.resource.split("/")[1] if parsed else ""
    if (home := _home("kinesis", parsed)) and name in home.streams:
        return _KinesisStream(arn, home, name, role)
    if (home := _home("dynamodb", parsed)) and name in home.tables:
        table = home.tables[name]
        if table.stream_shard and table.latest_stream_label == arn.partition("/stream/")[2]:
            return TableStream(arn, home, table)
    return None


class _KinesisStream(Stream):
    batch_info = "KinesisBatchInfo"

    def __init__(self, arn: str, home: Any, name: str, role: str) -> None:
        super().__init__(arn)
        self._home, self._stream, self._role = home, home.streams[name], role

    def exists(self) -> bool:
        return self._home.streams.get(self._stream.stream_name) is self._stream

    def shards(self) -> dict[str, SourceShard]:
        return {
            name: SourceShard(tuple(filter(None, (each.parent, each.adjacent_parent))), each.is_open)
            for name, each in self._stream.shards.items()
        }

    def tips(self) -> dict[str, int]:
        return {name: next(reversed(shard.records), 0) for name, shard in self._stream.shards.items()}

    def after(self, shard: str, sequence: int, now: float) -> Iterator[StreamRecord]:
        stored = self._stream.shards[shard]
        # moto numbers a shard's records from 1, with no gaps.
        for number in range(
            max(sequence, _last_expired(self._stream, stored, now)) + 1, len(stored.records) + 1
        ):
            entry = stored.records[number]
            arrived = _seconds(entry.created_at)
            record = {
                "kinesisSchemaVersion": "1.0",
                "partitionKey": entry.partition_key,
                "sequenceNumber": str(number),
                "data": _base64(entry.data),
                "approximateArrivalTimestamp": round(arrived, 3),
                "eventSource": "aws:kinesis",
                "eventVersion": "1.0",
                "eventID": f"{shard}:{number}",
                "eventName": "aws:kinesis:record",
                "invokeIdentityArn": self._role,
                "awsRegion": self._home.region_name,
                "eventSourceARN": self.arn,
            }
            yield StreamRecord(number, arrived, record)


def _last_expired(stream: Any, shard: Any, now: float) -> int:
    """moto keeps every record, and would use a sequence number again if its shard were emptied."""
    oldest = now - stream.retention_period_hours * 3600
    # Remembered, since a longer retention brings no record back.
    number: int = getattr(shard, "last_expired", 0)
    while number + 1 in shard.records and _seconds(shard.records[number + 1].created_at) <= oldest:
        number += 1
    shard.last_expired = number
    return number


@dataclass
class _Part:
    parents: tuple[str, ...] = ()
    keys: range = range(2**32)  # their checksums; none once it is closed
    first: int = 0
    tip: int = 0


class TableStream(Stream):
    batch_info = "DDBStreamBatchInfo"

    def __init__(self, arn: str, home: Any, table: Any) -> None:
        super().__init__(arn)
        self._home, self._table, self._shard = home, table, table.stream_shard
        # moto has one shard. Here it is the store of all, each of which takes the keys of one range.
        self._parts: dict[str, _Part] = vars(self._shard).setdefault("parts", {self._shard.id: _Part()})

    def exists(self) -> bool:
        table = self._table
        return self._home.tables.get(table.name) is table and table.stream_shard is self._shard

    def tips(self) -> dict[str, int]:
        self._delete_expired_items()
        self._place_new_items()
        return {name: part.tip for name, part in self._parts.items()}

    def shards(self) -> dict[str, SourceShard]:
        return {name: SourceShard(part.parents, bool(part.keys)) for name, part in self._parts.items()}

    def description(self) -> Json:
        tips, shards = self.tips(), []
        for name, part in self._parts.items():
            span = {"StartingSequenceNumber": str(part.first or self._shard.starting_sequence_number)}
            span |= {} if part.keys else {"EndingSequenceNumber": str(tips[name])}
            parent = {"ParentShardId": part.parents[0]} if part.parents else {}
            shards.append({"ShardId": name, "SequenceNumberRange": span, **parent})
        described = backend("dynamodbstreams", self._home.account_id, self._home.region_name)
        created = {"CreationRequestDateTime": _seconds(self._shard.created_on)}
        return dict(described.describe_stream(self.arn)) | created | {"Shards": shards}

    def split(self) -> None:
        """Closes every open shard and gives it two children, as DynamoDB does of its own accord."""
        first = max(self.tips().values()) + 1
        for name, part in list(self._parts.items()):
            middle = len(part.keys) // 2
            for keys in filter(None, (part.keys[:middle], part.keys[middle:])):
                self._parts[f"{self._shard.id[:-8]}{len(self._parts):08x}"] = _Part((name,), keys, first)
            part.keys = range(0)

    def has_trimmed(self, sequence: int, now: float) -> bool:
        _expire_table_stream(self._shard, now)
        return bool(sequence < self._shard.starting_sequence_number)

    def _place_new_items(self) -> None:
        for item in self._items_after(max(part.tip for part in self._parts.values())):
            change = item.record["dynamodb"]
            key = zlib.crc32(json.dumps(change["Keys"], default=_table_value, sort_keys=True).encode())
            item.shard = next(name for name, part in self._parts.items() if key in part.keys)
            self._parts[item.shard].tip = int(change["SequenceNumber"])

    def _items_after(self, sequence: int) -> Any:
        return self._shard.items[max(0, sequence + 1 - self._shard.starting_sequence_number) :]

    def _delete_expired_items(self) -> None:
        """moto keeps a table's TTL setting, and deletes nothing."""
        table = self._table
        for item in table.all_items() if table.ttl["TimeToLiveStatus"] == "ENABLED" and self.exists() else ():
            expires = item.attrs.get(table.ttl["AttributeName"])
            if expires is not None and expires.is_number() and expires.cast_value <= unix_time():
                table.delete_item(item.hash_key, item.range_key)
                # In the API's spelling, which is not a pipe's.
                self._shard.items[-1].record["userIdentity"] = {
                    "Type": "Service",
                    "PrincipalId": "dynamodb.amazonaws.com",
                }

    def count(self) -> int:
        """How many records it has ever taken."""
        return len(self._shard.items) + getattr(self._shard, "expired", 0)

    def after(self, shard: str, sequence: int, now: float) -> Iterator[StreamRecord]:
        _expire_table_stream(self._shard, now)
        self._place_new_items()
        for item in (each for each in self._items_after(sequence) if each.shard == shard):
            change = item.record["dynamodb"]
            arrived = _seconds(change["ApproximateCreationDateTime"])
            record = item.to_json() | {
                "awsRegion": self._home.region_name,
                "dynamodb": change | {"ApproximateCreationDateTime": int(arrived)},
                "eventSourceARN": self.arn,
            }
            if "userIdentity" in record:
                record["userIdentity"] = lowered(record["userIdentity"])
            as_json = json.loads(json.dumps(record, default=_table_value))
            yield StreamRecord(int(change["SequenceNumber"]), arrived, as_json)


def _expire_table_stream(shard: Any, now: float) -> None:
    oldest = now - _TABLE_RETENTION_SECONDS
    while (
        shard.items and _seconds(shard.items[0].record["dynamodb"]["ApproximateCreationDateTime"]) <= oldest
    ):
        del shard.items[0]
        shard.starting_sequence_number += 1
        shard.expired = getattr(shard, "expired", 0) + 1


def _table_value(value: Any) -> Any:
    return _base64(value) if isinstance(value, bytes) else value.to_json()


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=UTC).timestamp()
