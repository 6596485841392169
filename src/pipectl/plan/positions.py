"""Where a pipe starts in its stream when it takes the place of another. No API reads or sets a position."""

import re
from datetime import datetime

from pipectl.model.clock import time_text
from pipectl.model.kinds import kind_of, source_traits
from pipectl.model.live import LivePipe
from pipectl.model.meaning import digest
from pipectl.model.paths import FieldPath, with_value
from pipectl.model.pipe import Spec
from pipectl.model.sources import is_queue, source_of
from pipectl.plan.condition import has_read_nothing, run_state
from pipectl.plan.history import read_history

# A new pipe starts this long before the place that was measured, since metrics can come that late.
MARGIN_SECONDS = 15 * 60
OLDEST = "TRIM_HORIZON"
POSITION_FIELDS: tuple[FieldPath, ...] = (
    ("source", "startingPosition"),
    ("source", "startingPositionTimestamp"),
)
# As a time up to which a pipe has read: nothing at all.
_BEFORE_ANY_RECORD = 1
_SOURCE_MISSING = re.compile(r"not found|not exist|NonExistent|disabled", re.IGNORECASE)


def source_kind(spec: Spec) -> str:
    kind = kind_of("source", spec)
    return kind.name if kind else ""


def position_of(spec: Spec) -> str:
    """A time, TRIM_HORIZON or LATEST. Kafka may leave it out, and then nothing promises the backlog."""
    source = spec["source"]
    return str(source.get("startingPositionTimestamp") or source.get("startingPosition", "LATEST"))


def starts_at_latest(spec: Spec) -> bool:
    return not is_queue(spec) and position_of(spec) == "LATEST"


def position_digest(spec: Spec) -> str:
    return digest(position_of(spec))[:6]


def with_start(spec: Spec, start: str) -> Spec:
    position, timestamp = (OLDEST, None) if start == OLDEST else ("AT_TIMESTAMP", start)
    if start:
        spec = with_value(with_value(spec, POSITION_FIELDS[0], position), POSITION_FIELDS[1], timestamp)
    return spec


def our_start(live: LivePipe) -> str:
    """Empty where the pipe started where its manifest said."""
    start = read_history(live.tags).start
    return start if start and start == position_of(live.spec) else ""


def asked_of(live: LivePipe) -> str:
    """The digest of the position that git asked for when this pipe was created."""
    return read_history(live.tags).asked if our_start(live) else position_digest(live.spec)


def read_until(live: LivePipe, now: float) -> int:
    """The last time at which it is known to have been reading. AWS does not say when a pipe stopped."""
    history, summary = read_history(live.tags), live.summary
    catching_up = history.stopped and now - summary.modified < MARGIN_SECONDS
    if run_state(summary) == "running" and not summary.failed and not catching_up:
        return int(now)
    return history.stopped or history.at or int(summary.created)


def read_at_creation(spec: Spec, now: float) -> int:
    """What `read_until` is for a pipe that has not run yet."""
    position = position_of(spec)
    if position in ("LATEST", OLDEST):
        return int(now) if position == "LATEST" else _BEFORE_ANY_RECORD
    return max(_BEFORE_ANY_RECORD, int(datetime.fromisoformat(position).timestamp()) + MARGIN_SECONDS)


def start_after(old: LivePipe, reached: float, spec: Spec) -> str:
    """Where a pipe must start if `old` has delivered all before `reached`. Empty for the manifest's own."""
    if "startingPositionTimestamp" in spec["source"] and position_digest(spec) != asked_of(old):
        # A new time in git is how a person asks for a replay or a skip.
        return ""
    start = OLDEST if is_new_stream_of_table(old.spec, spec) else resumed_start(old, reached, spec)
    return "" if start == position_of(spec) else start


def resumed_start(old: LivePipe, reached: float, spec: Spec) -> str:
    if not is_same_stream(old.spec, spec):
        return ""
    if has_read_nothing(old):
        return our_start(old)
    return start_before(reached) if source_traits(spec).starts_at_a_time else ""


def start_before(last_reading: float) -> str:
    moment = last_reading - MARGIN_SECONDS
    return time_text(moment) if moment > 0 else OLDEST


def fits_source(start: str, spec: Spec) -> bool:
    return source_traits(spec).can_be_replayed if start == OLDEST else source_traits(spec).starts_at_a_time


def source_keeps_position(old: Spec, new: Spec) -> bool:
    """A queue does, and so does a Kafka consumer group that the manifest names."""
    group = new["source"].get("consumerGroupID")
    return source_of(old) == source_of(new) and (
        is_queue(new) or (group is not None and group == old["source"].get("consumerGroupID"))
    )


def is_same_stream(old: Spec, new: Spec) -> bool:
    # An enhanced fan-out consumer reads the stream whose ARN it continues.
    before, after = ((arn.partition("/consumer/")[0], *rest) for arn, *rest in map(source_of, (old, new)))
    return before == after


def is_new_stream_of_table(old: Spec, new: Spec) -> bool:
    before, after = (spec["source"]["arn"].partition("/stream/") for spec in (old, new))
    return source_kind(new) == "dynamodb" and before[0] == after[0] and before != after


def lost_its_source(live: LivePipe, spec: Spec) -> bool:
    """Whether AWS, and not a person, stopped a pipe that `spec` moves off a source that is gone."""
    reason = live.summary.state_reason
    if is_new_stream_of_table(live.spec, spec):
        return "user" not in reason.lower()
    return source_of(live.spec) != source_of(spec) and bool(_SOURCE_MISSING.search(reason))
