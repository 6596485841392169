"""Whether a pipe delivers, which is another question than whether it matches git."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf
from typing import Literal, NamedTuple

from pipectl.model.live import Summary

# What CloudWatch is asked for. The first four are the pipe's own.
Signal = Literal[
    "events",
    "executions",
    "failures",  # executions that failed, partly failed or timed out
    "throttles",
    "source",  # events that the source gave up or took in, whether or not they passed the filters
    "age",  # seconds that the oldest unread event has waited
    "dead-letters",  # how many the queue holds, or how many a topic was sent
]
# The worst first.
Trouble = Literal["source-gone", "failing", "backlog", "dead-letters"]
# Why it is not known whether a running pipe delivers now.
Gap = Literal["denied", "late", "not-read", "budget", "off"]

_LATEST_POINT_SECONDS = 180  # how late CloudWatch's points come
# Several of CloudWatch's one-minute points, since the newest arrive late.
RECENT_SECONDS = 15 * 60
# Of the source's retention. A backlog that is older has less time left than it has waited.
_BACKLOG_AT_RISK = 0.5


class Activity(NamedTuple):
    executions: int = 0
    failures: int = 0
    dead_letters: int = 0  # that were added

    @property
    def delivered(self) -> bool:
        return self.executions > self.failures


class Around(NamedTuple):
    """What a pipe did before and since a moment. CloudWatch's newest three minutes may be missing."""

    before: Activity
    since: Activity
    unread: str = ""  # what could not be read, and the right that is missing. The counts then mean nothing
    ended_failing: bool = False  # the last time that it ran at all, it failed


@dataclass(frozen=True)
class Health:
    """One reading of one pipe. What was not read is None, or is not among the series."""

    read_at: float  # 0 for never
    source_gone: str = ""  # in what way
    waiting: int | None = None  # messages in the source queue, with those in flight
    retention: int | None = None  # of the source, in seconds
    dead_letter_queue: str = ""
    dead_letters: int | None = None
    # Each signal's values, by the start of their period. A period with no point is left out.
    series: Mapping[Signal, Mapping[float, float]] = field(default_factory=dict)
    period: int = 60
    recent_seconds: float = RECENT_SECONDS
    unread: tuple[str, ...] = ()  # a sentence for each read that failed
    gap: Gap | None = None
    error: str = ""  # why the reads since this one have failed

    @property
    def is_overdue(self) -> bool:
        """It should have been read, and could not be."""
        return self.gap in ("denied", "late")

    def covers(self, pipe: Summary) -> bool:
        """Whether it tells of the pipe as it is since its last change."""
        is_new = pipe.modified - pipe.created < _LATEST_POINT_SECONDS
        has_run = self.total("events", -inf if is_new else pipe.modified) and self.read_at >= pipe.modified
        is_late_enough = self.read_at >= pipe.modified + _LATEST_POINT_SECONDS
        return "failures" in self.series and bool(has_run or is_late_enough)

    def total(self, signal: Signal, start: float = -inf, end: float = inf) -> int:
        """Of the periods that begin from `start` and before `end`."""
        return round(sum(value for at, value in self.series.get(signal, {}).items() if start <= at < end))

    def recent(self, signal: Signal) -> int | None:
        return self.total(signal, self.read_at - self.recent_seconds) if signal in self.series else None

    def last(self, signal: Signal) -> float | None:
        """The start of the newest period that counted any."""
        return max((at for at, value in self.series.get(signal, {}).items() if value), default=None)

    @property
    def backlog_age(self) -> float | None:
        if self.waiting == 0:
            return 0
        points = self.series.get("age", {})
        newest = max(points, default=-inf)
        return points[newest] if newest >= self.read_at - RECENT_SECONDS else None

    @property
    def backlog_at_risk(self) -> bool:
        return bool(self.retention and (self.backlog_age or 0) > self.retention * _BACKLOG_AT_RISK)

    @property
    def troubles(self) -> list[Trouble]:
        found: dict[Trouble, object] = {
            "source-gone": self.source_gone,
            "failing": self.recent("failures"),
            "backlog": self.backlog_at_risk,
            "dead-letters": self.dead_letters,
        }
        return [trouble for trouble, is_so in found.items() if is_so]

    @property
    def word(self) -> str:
        """It is ok only where its failures were counted lately, and nothing went unread."""
        is_known = "failures" in self.series and not (self.unread or self.gap)
        return next(iter(self.troubles), "ok" if is_known else "unknown")

    def around(self, moment: float, seconds_before: float) -> Around:
        """The period that holds the moment may be of either side. Its failures count if none came before."""
        edge = max(
            (at for at in self.series.get("failures", ()) if at < moment < at + self.period), default=moment
        )
        before, since = self.activity(edge - seconds_before, edge), self.activity(moment)
        first = 0 if before.failures else self.total("failures", edge, moment)
        since = since._replace(executions=since.executions + first, failures=since.failures + first)
        ended_failing = (self.last("failures") or -inf) >= (self.last("executions") or 0)
        return Around(before, since, " ".join(self.unread), ended_failing)

    def activity(self, start: float, end: float = inf) -> Activity:
        failures, letters = self.total("failures", start, end), self.total("dead-letters", start, end)
        if ":sqs:" in self.dead_letter_queue:
            # SQS counts no message that a redrive policy moves as sent, so only the depth tells. An idle
            # queue has no points, so the first one rises from an unknown depth, which is taken to be none.
            depths = [(-inf, 0.0), *sorted(self.series.get("dead-letters", {}).items())]
            rises = (max(0, new - old) for (_, old), (at, new) in pairwise(depths) if start <= at < end)
            letters = round(sum(rises))
        return Activity(max(failures, self.total("executions", start, end)), failures, letters)
