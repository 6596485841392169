"""What a pass found and did, as events. The log, the metrics, the history and commit statuses read them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from structlog.typing import FilteringBoundLogger

from pipectl.controller.git_history import Search
from pipectl.git.remote import Revision
from pipectl.model.clock import time_text
from pipectl.model.problem import Problem, errors_in
from pipectl.plan.marks import Hold
from pipectl.plan.model import Action, Objection, Plan, PlannedPipe
from pipectl.reconcile.audit import log_outcome
from pipectl.reconcile.job import Outcome
from pipectl.status.model import EnvironmentStatus, PipeStatus

# These last only until an answer comes, and are no news.
_BRIEF = ("fact-pending", "role-pending", "count-pending")


@dataclass(frozen=True)
class PassFailed:
    error: str


@dataclass(frozen=True)
class DriftFound:
    pipe: PlannedPipe


@dataclass(frozen=True)
class PipeBlocked:
    name: str
    action: Action
    blocked: Objection


@dataclass(frozen=True)
class PipeHeld:
    name: str
    hold: Hold


@dataclass(frozen=True)
class HoldEnded:
    name: str


@dataclass(frozen=True)
class StoppedOutside:
    name: str
    reason: str
    by_hold: bool = False  # it stopped under a hold, and AWS gives no reason of its own


@dataclass(frozen=True)
class ProblemReported:
    """By AWS, of a pipe that runs."""

    name: str
    reason: str


@dataclass(frozen=True)
class WouldAct:
    name: str
    action: Action
    fields: tuple[str, ...]


# These last from pass to pass, and are events only in the pass in which they begin.
Condition = Problem | Objection | PipeBlocked | PipeHeld | StoppedOutside | ProblemReported | WouldAct
Event = Condition | PassFailed | DriftFound | HoldEnded | Outcome


@dataclass(frozen=True)
class PassResult:
    revision: Revision
    status: EnvironmentStatus
    events: tuple[Event, ...]
    ended_at: float
    seconds: float
    searches: Mapping[str, Search] = field(default_factory=dict)  # for the commit behind each pipe's work


class Conditions:
    """Turns what lasts into events, so that a person is told once and not in every pass."""

    def __init__(self, *, dry_run: bool) -> None:
        self._dry_run = dry_run
        self._known: dict[str | None, list[Condition]] = {}  # by pipe, and None for the environment's own

    def changes(self, plan: Plan, pipes: Iterable[PipeStatus], unread: Collection[str]) -> Iterator[Event]:
        before = self._known
        # While answers are still to come, the plan's warnings say only that.
        warnings = [c for c in before.get(None, ()) if isinstance(c, Objection)] if unread else plan.warnings
        self._known = {None: [*errors_in(plan.problems), *warnings]}
        for pipe in pipes:
            last = before.get(pipe.name, [])
            if current := last if pipe.name in unread else list(self._of(pipe, last)):
                self._known[pipe.name] = current
            if pipe.planned.live and not pipe.planned.hold and any(isinstance(c, PipeHeld) for c in last):
                yield HoldEnded(pipe.name)
        for name, current in self._known.items():
            told = set(before.get(name, ()))
            yield from (condition for condition in current if condition not in told)

    def _of(self, status: PipeStatus, last: list[Condition]) -> Iterator[Condition]:
        pipe = status.planned
        if pipe.hold:
            yield PipeHeld(pipe.name, pipe.hold)
        if status.stopped_outside:
            # A hold that begins or ends later does not change who stopped it.
            earlier = (each.by_hold for each in last if isinstance(each, StoppedOutside))
            by_hold = next(earlier, bool(pipe.hold) and not status.reason)
            yield StoppedOutside(pipe.name, status.reason, by_hold)
        if status.has_problem:
            yield ProblemReported(pipe.name, status.reason)
        if pipe.blocked and pipe.blocked.code in _BRIEF:
            return
        if pipe.blocked:
            yield PipeBlocked(pipe.name, pipe.action, pipe.blocked)
        elif self._dry_run and pipe.action != "none":
            yield WouldAct(pipe.name, pipe.action, tuple(change.field for change in pipe.changes))


def log_events(log: FilteringBoundLogger, result: PassResult) -> None:
    log = log.bind(environment=result.status.environment.name, commit=result.revision.commit)
    for event in result.events:
        match event:
            case Outcome():
                log_outcome(log, event)
            case PassFailed(error):
                log.error("pass failed", error=error)
            case DriftFound(pipe):
                log.warning("drift", pipe=pipe.name, action=pipe.action, fields=list(changed_fields(pipe)))
            case Problem():
                log.error("manifest error", place=str(event.position), code=event.code, error=event.message)
            case Objection(code, message):
                log.warning("warning", code=code, message=message)
            case PipeBlocked(name, action, blocked):
                why = {"code": blocked.code, "reason": blocked.message, "way_out": blocked.how_to_unblock}
                why |= {"until": time_text(blocked.until)} if blocked.until else {}
                tell = log.info if blocked.status == "pending" else log.warning
                tell("blocked", pipe=name, action=action, status=blocked.status, **why)
            case PipeHeld(name, hold):
                log.info("held", pipe=name, hold=str(hold))
            case HoldEnded(name):
                log.info("hold ended", pipe=name)
            case StoppedOutside(name, by_hold=True):
                log.info("stopped on hold", pipe=name)
            case StoppedOutside(name, reason):
                log.warning("stopped outside git", pipe=name, reason=reason)
            case ProblemReported(name, reason):
                log.warning("problem", pipe=name, reason=reason)
            case WouldAct(name, action, fields):
                log.info("would act", pipe=name, action=action, fields=fields)


def changed_fields(pipe: PlannedPipe) -> tuple[str, ...]:
    return () if pipe.action == "create" else tuple(change.field for change in pipe.changes)
