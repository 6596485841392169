"""How a pipe, an environment and the controller stand, and what "done" means. Any thread may read these."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pipectl.git.log import LoggedCommit
from pipectl.model.kinds import Stage
from pipectl.model.live import Live
from pipectl.model.paths import value_at
from pipectl.model.problem import Problem
from pipectl.model.project import Environment
from pipectl.plan import marks, reasons
from pipectl.plan.condition import is_marked_removed, stopped_outside
from pipectl.plan.model import Plan, PlannedPipe, SyncStatus
from pipectl.status.health import Health

Completion = Literal["failed", "pending", "blocked", "done"]
# The causes of a change that no commit answers for.
OUTSIDE_GIT = ("drift", "reference")


def completion(pipe: PlannedPipe, result: str | None = None) -> Completion:
    """A pipe is done when nothing is left to write. `result` is how an attempt since the plan ended."""
    if not pipe.blocked and (result in ("succeeded", "unchanged") or not pipe.ready):
        return "done"
    if pipe.status == "failed" or result == "failed":
        return "failed"
    return "blocked" if pipe.blocked and not pipe.blocked.row.passes else "pending"


def is_done(plan: Plan, results: Mapping[tuple[str, str], str] | None = None) -> bool:
    """`results` are by environment and pipe."""
    name, ended = plan.environment.name, results or {}
    return not plan.has_errors and all(completion(p, ended.get((name, p.name))) == "done" for p in plan.pipes)


@dataclass(frozen=True)
class PipeStatus:
    planned: PlannedPipe
    sync: SyncStatus | None  # None where it has not been read, or there is no manifest to compare it with
    read_at: float | None = None  # when the controller last described it

    @property
    def name(self) -> str:
        return self.planned.name

    @property
    def state(self) -> str | None:
        """None where AWS has no such pipe."""
        return self.planned.summary.current_state if self.planned.summary else None

    @property
    def owner(self) -> str | None:
        return marks.read_owner(self.planned.live.tags) if self.planned.live else None

    @property
    def tags(self) -> Mapping[str, str]:
        """AWS's, with git's over them."""
        live, pipe = self.planned.live, self.planned.pipe
        return {**(live.tags if live else {}), **(pipe.tags if pipe else {})}

    @property
    def word(self) -> str:
        return self.sync or "unknown"

    @property
    def reason(self) -> str:
        """AWS's reason for the state, where that tells something."""
        reason = self.planned.state_reason
        return "" if reason == reasons.ROUTINE_REASON else reason

    @property
    def has_problem(self) -> bool:
        """It runs, and AWS says that it cannot do its work."""
        summary = self.planned.summary
        return summary is not None and summary.reports_a_problem

    @property
    def held_by(self) -> Literal["hold", "outside-stop", "other-writer"] | None:
        """The three things that `held` can mean. An invalid manifest hides none of them."""
        if self.planned.hold:
            return "hold"
        if self.stopped_outside and (self.sync in ("held", "invalid", None)):
            return "outside-stop"
        return "other-writer" if self.sync == "held" else None

    @property
    def stopped_outside(self) -> bool:
        live = self.planned.live
        return live is not None and self.desired_state == "running" and stopped_outside(live)

    @property
    def desired_state(self) -> str:
        """What git asks, or where that cannot be read, what it asked when it was last applied."""
        planned = self.planned
        if planned.pipe or planned.removed:
            return planned.pipe.state if planned.pipe else "removed"
        applied = marks.read_applied(planned.live.tags) if planned.live else None
        return applied.state if applied else "unknown"

    @property
    def drifted_fields(self) -> list[str]:
        return [change.field for change in self.planned.changes] if self.planned.cause == "drift" else []

    def arn(self, stage: Stage) -> str:
        """As AWS has it, or else as git does."""
        summary, pipe = self.planned.summary, self.planned.pipe
        return (
            getattr(summary, stage) if summary else value_at(pipe.spec if pipe else {}, (stage, "arn")) or ""
        )


def pipe_statuses(plan: Plan, live: Live, now: float, others: Iterable[str] = ()) -> list[PipeStatus]:
    """By name: the plan's pipes, and those among `others` that it leaves out."""
    unread = live.pending
    pipes = {pipe.name: _planned(pipe, pipe.name in unread) for pipe in plan.pipes}
    pipes |= {name: _unplanned(name, live, now) for name in others if name not in pipes}
    return [pipes[name] for name in sorted(pipes)]


def _planned(pipe: PlannedPipe, unread: bool) -> PipeStatus:
    sync = None if unread and pipe.status != "invalid" else pipe.status
    return PipeStatus(pipe, sync)


def _unplanned(name: str, live: Live, now: float) -> PipeStatus:
    """With no manifest to compare, only what the pipe's own state and tags tell."""
    pipe, summary = live.pipes.get(name), live.summaries[name]
    tags = pipe.tags if pipe else {}
    hold, removed = marks.read_hold(tags, now), is_marked_removed(pipe)
    blockers = () if pipe else (reasons.unreadable(live.unreadable[name].message),)
    planned = PlannedPipe(name, live=pipe, summary=summary, hold=hold, removed=removed, blockers=blockers)
    if hold or summary.failed:
        return PipeStatus(planned, "held" if hold else "failed")
    return PipeStatus(planned, "removed" if removed else None)


@dataclass(frozen=True)
class HistoryEntry:
    at: float
    action: str  # a plan's action, or else hold, release or outside-stop
    outcome: str  # "seen" for what pipectl did not do itself
    cause: str | None = None
    fields: tuple[str, ...] = ()
    message: str = ""
    # Gives the commit that changed this pipe, where git was the cause, once that has been found.
    commit: Callable[[], LoggedCommit | None] = lambda: None


@dataclass(frozen=True)
class EnvironmentStatus:
    environment: Environment
    plan: Plan | None = None  # None before the controller's first pass, and on a standby
    pipes: Sequence[PipeStatus] = ()
    owner: str | None = None  # ours, where there is a project
    # From the status command.
    remarks: tuple[str, ...] = ()
    traffic: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # by pipe, then by metric
    window: float | None = None  # of the traffic, where it was read
    health: Mapping[str, Health] = field(default_factory=dict)  # by pipe, where it was read
    # From the controller.
    commit: str = ""  # the one that the plan is for
    applied_commit: str | None = None  # the newest of which nothing was left to do
    stale: str = ""  # why all this may no longer be so
    error: str = ""  # why the last pass failed; the plan is then an older one
    last_success: float = 0.0
    busy: bool = False  # some pipe is being worked on
    recent: Mapping[str, tuple[HistoryEntry, ...]] = field(default_factory=dict)  # by pipe, newest first

    def errors(self) -> list[Problem]:
        return [p for p in self.plan.problems if p.severity == "error"] if self.plan else []

    def left_of_commit(self) -> Counter[Completion]:
        """Counts the pipes by completion. A change made outside git is not the commit's to answer for."""
        return Counter(
            completion(pipe.planned) for pipe in self.pipes if pipe.planned.cause not in OUTSIDE_GIT
        )

    @property
    def has_applied_commit(self) -> bool:
        return not (self.busy or self.errors() or self.left_of_commit().keys() - {"done"})


@dataclass(frozen=True)
class ControllerStatus:
    leader: bool
    dry_run: bool
    commit: str | None = None  # None until one has been loaded; empty for a folder outside git
    subject: str = ""
    last_fetch: float = 0.0
    git_error: str = ""  # why the newest commit is not the one in use
    project_problems: tuple[Problem, ...] = ()
    environments: tuple[EnvironmentStatus, ...] = ()
    metric_labels: tuple[str, ...] = ()  # the tags that the metrics carry, and the page filters by

    def pipes(self) -> Iterator[tuple[EnvironmentStatus, PipeStatus]]:
        return ((where, pipe) for where in self.environments for pipe in where.pipes)

    def errors(self) -> set[Problem]:
        own = {problem for problem in self.project_problems if problem.severity == "error"}
        return own.union(*(each.errors() for each in self.environments))

    @property
    def done(self) -> bool:
        """A dry run is done once it has planned."""
        planned = [each.plan for each in self.environments if each.plan and not (each.error or each.busy)]
        if self.git_error or self.errors() or len(planned) < len(self.environments):
            return False
        return self.dry_run or all(map(is_done, planned))
