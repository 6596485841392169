"""A bounded sample of a stream's own recent records, spread over its shards and over the time."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple, TypeVar

from pipectl.aws.connection import Connection
from pipectl.aws.errors import AwsError, naming_policy
from pipectl.aws.streams import SHARDS_AT_ONCE, Cursor, Entry, StreamReader, stream_of
from pipectl.model.clock import Clock, format_duration
from pipectl.model.kinds import source_traits
from pipectl.model.pipe import Spec
from pipectl.report.text import counted

_MOST_RECORDS, _MOST_BYTES, _MOST_SHARDS, _MOST_READS_OF_A_SHARD = 10_000, 32 * 2**20, 64, 20
# Reading starts at each of these shares of the span. The last one shows what is written right now.
_STARTS = (0, 0.25, 0.5, 0.75, 0.98)
_EMPTY_PAGES = 4
_STREAMS_AT_ONCE = 4

_Result = TypeVar("_Result")


class Recent(NamedTuple):
    entries: list[Entry]  # the oldest first
    coverage: str  # such as "4,812 records: all of the last 1h, in 4 shards"


def why_not_read(name: str, spec: Spec) -> str:
    """Empty for a source that can be read without taking anything from it."""
    if source_traits(spec).can_be_replayed:
        return ""
    return (
        "--recent reads only Kinesis and DynamoDB streams, since a read of any other source could take its "
        f"events. `pipectl logs {name} --save-events FILE` saves a sample of those that pass today."
    )


def judge_recent(
    connection: Connection,
    specs: Mapping[str, Spec],
    seconds: float,
    clock: Clock,
    judge: Callable[[str, Recent], _Result],
) -> dict[str, _Result | AwsError]:
    """By pipe. Those on one stream share one reading, which is let go once they are judged."""
    by_stream = defaultdict(list)
    for name, spec in specs.items():
        by_stream[stream_of(spec)].append(name)

    def of_one_stream(names: list[str]) -> Mapping[str, _Result | AwsError]:
        try:
            recent = read_recent(connection, specs[names[0]], seconds, clock)
        except AwsError as error:
            return dict.fromkeys(names, error)
        return {name: judge(name, recent) for name in names}

    judged = connection.calls(_STREAMS_AT_ONCE).map(of_one_stream, by_stream.values())
    return {name: each for found in judged for name, each in found.items()}


def read_recent(connection: Connection, spec: Spec, seconds: float, clock: Clock) -> Recent:
    """Raises AwsError, unless some records could be read before it."""
    try:
        return _read(StreamReader(connection, spec), seconds, clock.now())
    except AwsError as error:
        raise AwsError(naming_policy(str(error), "--read-only"), error.code) from None


def _read(reader: StreamReader, asked: float, end: float) -> Recent:
    seconds, shards = min(asked, reader.retention()), reader.shards()
    spans = list(pairwise([*(end - seconds * (1 - share) for share in _STARTS), end]))
    count = min(len(shards), _MOST_SHARDS)
    chosen = [shards[place * len(shards) // count] for place in range(count)]
    cursors = {shard.id: [Cursor(shard, *span, patience=_EMPTY_PAGES) for span in spans] for shard in chosen}
    everywhere = [cursor for its in cursors.values() for cursor in its]
    found: dict[tuple[str, int], Entry] = {}  # a record on the edge of two spans is in both
    reads_left = dict.fromkeys(cursors, _MOST_READS_OF_A_SHARD)
    errors: list[AwsError] = []

    def unfinished(shard: str) -> list[Cursor]:
        return [cursor for cursor in cursors[shard] if not cursor.is_done][: reads_left[shard]]

    def read_a_page_of_each(shard: str, most: int, most_bytes: int) -> None:
        try:
            for cursor in unfinished(shard):
                reads_left[shard] -= 1
                found.update({(shard, each.sequence): each for each in reader.read(cursor, most, most_bytes)})
        except AwsError as error:
            errors.append(error)
            reads_left[shard] = 0

    with ThreadPoolExecutor(SHARDS_AT_ONCE) as pool:
        # In rounds, so that the share of a quiet shard or hour goes to the busy ones.
        while waiting := sum(len(unfinished(shard)) for shard in cursors):
            most = (_MOST_RECORDS - len(found)) // waiting
            most_bytes = (_MOST_BYTES - sum(cursor.bytes_read for cursor in everywhere)) // waiting
            if min(most, most_bytes) < 1:
                break
            list(pool.map(read_a_page_of_each, cursors, [most] * count, [most_bytes] * count))
    if errors and not found:
        raise errors[0]
    span = f"the last {format_duration(seconds)}" + " (all that the stream keeps)" * (seconds < asked)
    if count == len(shards) and all(cursor.is_done for cursor in everywhere):
        covered = f"all of {span}, in {counted(count, 'shard')}"
    else:
        read = sum(max(0, (c.end if c.is_done else c.reached) - c.start) for c in everywhere)
        share = min(max(read / seconds / len(shards), 0.001), 0.999)
        covered = f"about {share:.1%} of {span}, spread over {count:,} of {counted(len(shards), 'shard')}"
    cut_short = f"; reading was cut short: {str(errors[0]).rstrip('.')}" if errors else ""
    entries = sorted(found.values(), key=lambda entry: (entry.arrived, entry.sequence))
    return Recent(entries, f"{counted(len(entries), 'record')}: {covered}{cut_short}")
