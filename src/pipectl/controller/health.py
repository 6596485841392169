"""Watches whether pipes deliver, apart from the passes and within a budget, since AWS bills for the reads."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from math import inf
from typing import Any

from pipectl.app.health import read_ends, with_series
from pipectl.aws.account import Account
from pipectl.aws.connection import Connection, connect
from pipectl.aws.errors import AwsError
from pipectl.controller.environment import Context
from pipectl.model.errors import PipectlError
from pipectl.model.live import STREAM_GONE
from pipectl.model.pipe import Spec
from pipectl.model.project import Environment
from pipectl.plan.facts import Fact, Question
from pipectl.reconcile.facts import Facts, Topic
from pipectl.status.health import RECENT_SECONDS, Gap, Health, Signal
from pipectl.status.model import ControllerStatus, EnvironmentStatus, PipeStatus

# Under $5 a month for an environment. docs/reference/cost.md has the arithmetic.
_READINGS_A_MINUTE, _MOST_SAVED_UP = 2, 50
_ROUTINE_SECONDS, _URGENT_SECONDS = 300, 120
# A table's old stream lives on for a day, so AWS may be slow to say that a pipe gets nothing from it.
# With a scrape and the rule's own minute, this gives an alert within five.
_STREAM_CHECK_SECONDS = 120
_CHART_SECONDS, _CHART_PERIOD = 3600, 300
_HEAD_START_SECONDS = 30  # for a new leader's own reads and writes
_REFRESH_SECONDS, _SLOW_ANSWER_SECONDS = 5, 30


@dataclass(frozen=True)
class _Reading(Question[Health | None]):
    """None at an endpoint that does not have the service."""

    source: str  # so that a reading never speaks for the pipe's replacement
    spec: Spec = field(compare=False)
    runs: bool = field(compare=False)

    @classmethod
    def of(cls, pipe: PipeStatus) -> "_Reading":
        live = pipe.planned.live
        return cls(pipe.name, pipe.arn("source"), live.spec if live else {}, pipe.state == "RUNNING")


class _Stream(_Reading):
    """Whether a table still has the stream, which costs nothing."""


class _Ends(_Reading):
    """The source and the dead-letter queue."""


class _Series(_Reading):
    """CloudWatch's metrics."""


class HealthMonitor:
    """Neither a scrape nor the page calls AWS: they get what `refresh` last read."""

    def __init__(
        self, status: Callable[[], ControllerStatus], context: Context, interval: float | None = None
    ) -> None:
        """With no `interval` it keeps to the budget. With 0 it reads nothing that is billed."""
        self._status, self._context, self._interval = status, context, interval
        self._watches: dict[object, _Watch] = {}  # replaced whole, since other threads read it

    def run(self, stopping: threading.Event) -> None:
        while not self._context.clock.wait(stopping, _REFRESH_SECONDS):
            try:
                self.refresh()
            except Exception:
                self._context.log.exception("health crashed")

    def refresh(self) -> None:
        """Begins the reads that are due. A standby knows of no pipes, and so reads nothing."""
        watched = {_key(each): each for each in self._status().environments if each.pipes}
        self._watches = {
            key: self._watches.get(key) or self._new_watch(each) for key, each in watched.items()
        }
        for key, watch in self._watches.items():
            watch.refresh(watched[key])

    def status(self) -> ControllerStatus:
        """The controller's, with each pipe's health."""
        status = self._status()
        return replace(status, environments=tuple(map(self.added_to, status.environments)))

    def added_to(self, status: EnvironmentStatus) -> EnvironmentStatus:
        watch = self._watches.get(_key(status)) or self._new_watch(status)
        return replace(status, health={pipe.name: watch.health(pipe) for pipe in status.pipes if pipe.state})

    def _new_watch(self, status: EnvironmentStatus) -> "_Watch":
        return _Watch(status.environment, self._context, self._interval)


def _key(status: EnvironmentStatus) -> object:
    return status.environment.name, status.environment.place


class _Watch:
    """Of one environment."""

    def __init__(self, environment: Environment, context: Context, interval: float | None) -> None:
        self._environment, self._context, self._interval = environment, context, interval
        self._clock = context.clock
        self._connection: Connection | None = None
        self._began = self._credited_at = self._clock.monotonic()
        self._credit, self._is_rationed = _MOST_SAVED_UP, False
        self._tried: dict[str, float] = {}  # when each pipe's last read began
        self._logged: dict[type, str] = {}
        self._facts = Facts(self._clock, context.concurrency, context.patience)
        self._facts.add(_Stream, Topic(self._ends, _STREAM_CHECK_SECONDS, is_optional=True))
        self._facts.add(_Ends, Topic(self._ends, 0, is_optional=True))
        self._facts.add(_Series, Topic(self._series, 0, is_optional=True, group=lambda each: each.runs))

    def refresh(self, status: EnvironmentStatus) -> None:
        # A pass that fails may have found that the credentials ran out, and new ones may be waiting.
        if status.error or status.environment != self._environment:
            self._environment, self._connection = status.environment, None
        if status.busy and self._clock.monotonic() - self._began < _HEAD_START_SECONDS:
            return
        self._facts.begin_pass()
        # Looking at a fact also keeps it.
        healths = {pipe.name: self.health(pipe) for pipe in status.pipes if pipe.state}
        self._tried = {name: at for name, at in self._tried.items() if name in healths}
        pipes = [pipe for pipe in status.pipes if pipe.state and pipe.planned.live]
        for pipe in self._due(pipes, healths):
            self._tried[pipe.name] = self._clock.now()
            self._facts.get(_Ends.of(pipe))
            self._facts.get(_Series.of(pipe))
        for pipe in pipes:
            if pipe.desired_state == "running" and ":dynamodb:" in pipe.arn("source"):
                self._facts.get(_Stream.of(pipe))
        self._facts.read()

    def health(self, pipe: PipeStatus) -> Health:
        """The last reading however old, with why it does not tell how the pipe is now."""
        stream, ends, series = (self._facts.last(kind.of(pipe)) for kind in (_Stream, _Ends, _Series))
        of_ends, runs = ends.value or Health(0), pipe.state == "RUNNING"
        gone = (stream.value or of_ends).source_gone or "AWS cannot find its stream" * (
            STREAM_GONE in pipe.reason
        )
        health = replace(
            series.value or Health(0),
            read_at=min((fact.at for fact in (ends, series) if fact.value), default=0),
            # The source of a pipe that is not meant to run may well have been cleared away.
            source_gone=gone if pipe.desired_state == "running" else "",
            waiting=of_ends.waiting,
            retention=of_ends.retention,
            dead_letters=of_ends.dead_letters,
            unread=of_ends.unread,
            error=series.why or ends.why,
        )
        if not runs:
            return replace(health, series={"age": health.series.get("age", {})})
        return replace(health, gap=self._gap(pipe, health, ends, series))

    def _gap(self, pipe: PipeStatus, health: Health, ends: Fact[Any], series: Fact[Any]) -> Gap | None:
        now, tried, read_at = self._clock.now(), self._tried.get(pipe.name, inf), min(ends.at, series.at)
        if self._interval == 0 or (series.state == "known" and not series.value):
            return "off"
        if health.unread or "denied" in (ends.state, series.state):
            return "denied"
        is_recent = now - read_at <= max(RECENT_SECONDS, (self._interval or 0) + _ROUTINE_SECONDS)
        if is_recent and pipe.planned.summary and health.covers(pipe.planned.summary):
            return None
        if health.error or read_at < tried < now - _SLOW_ANSWER_SECONDS:
            return "late"
        if self._is_rationed and not is_recent:
            return "budget"
        return "not-read" if is_recent or not read_at else "late"

    def _due(self, pipes: Sequence[PipeStatus], healths: dict[str, Health]) -> list[PipeStatus]:
        now = self._clock.now()

        def unread_for(seconds: float) -> list[PipeStatus]:
            due = (pipe for pipe in pipes if now - self._tried.get(pipe.name, -inf) >= seconds)
            return sorted(due, key=lambda pipe: (self._tried.get(pipe.name, -inf), pipe.state != "RUNNING"))

        def has_changed(pipe: PipeStatus) -> bool:
            return pipe.planned.summary is not None and now - pipe.planned.summary.modified < RECENT_SECONDS

        if self._interval is not None:
            return unread_for(self._interval) if self._interval else []
        minutes = int((self._clock.monotonic() - self._credited_at) // 60)
        self._credited_at += 60 * minutes
        self._credit = min(_MOST_SAVED_UP, self._credit + minutes * _READINGS_A_MINUTE)
        urgent = [
            pipe
            for pipe in sorted(unread_for(_URGENT_SECONDS), key=has_changed, reverse=True)
            if has_changed(pipe)
            or pipe.has_problem
            or healths[pipe.name].troubles
            or healths[pipe.name].gap == "late"
        ]
        # They take turns, so that many failing pipes cannot keep the others from ever being read.
        turns = chain.from_iterable(zip_longest(urgent, unread_for(_ROUTINE_SECONDS)))
        due = list({pipe.name: pipe for pipe in turns if pipe}.values())
        chosen, self._is_rationed = due[: self._credit], len(due) > self._credit
        self._credit -= len(chosen)
        return chosen

    def _ends(self, questions: list[_Reading]) -> Callable[[_Reading], Health]:
        account = Account(self._connected())

        def read(question: _Reading) -> Health:
            health, readings = read_ends(
                account, question.spec, self._clock.now(), queues=type(question) is _Ends
            )
            for error in readings.failed.values():
                self._log(type(question), error)
                if not error.denied:  # A denial leaves what else was read.
                    raise error
            return health

        return read

    def _series(self, questions: list[_Reading]) -> Callable[[_Reading], Health]:
        recent = max(RECENT_SECONDS, self._interval or 0)
        signals: tuple[Signal, ...] = ("events", "failures", "age") if questions[0].runs else ("age",)
        pipes = {}
        for each in questions:
            # A queue that was empty the last time has no age worth paying for.
            ends = self._facts.last(_Ends(each.pipe, each.source, each.spec, each.runs)).value or Health(0)
            pipes[each.pipe] = (
                each.spec,
                Health(self._clock.now(), waiting=ends.waiting, recent_seconds=recent),
            )
        try:
            found = with_series(self._connected(), pipes, signals, max(_CHART_SECONDS, recent), _CHART_PERIOD)
        except PipectlError as error:
            self._count("GetMetricData", "failed")
            self._log(_Series, error)
            raise
        self._count("GetMetricData", "succeeded")
        self._logged.pop(_Series, None)
        return lambda question: found[question.pipe]

    def _connected(self) -> Connection:
        self._connection = connection = self._connection or connect(
            self._environment, self._clock, self._context.concurrency, self._count
        )
        return connection

    def _count(self, operation: str, outcome: str) -> None:
        self._context.metrics.aws_requests.labels(self._environment.name, operation, outcome).inc()

    def _log(self, kind: type, error: PipectlError) -> None:
        """Once for each kind of error, since its text may name one resource out of many."""
        code = error.code if isinstance(error, AwsError) else str(error)
        if code not in (self._logged.get(kind), "UnknownOperationException"):
            self._logged[kind], what = code, "sources" if kind is _Stream else "traffic"
            self._context.log.warning(
                f"cannot read {what}", environment=self._environment.name, error=str(error)
            )
