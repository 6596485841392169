"""What a pipe's counterpart in an earlier environment says of a change: go ahead, wait or halt."""

from typing import NamedTuple

from pipectl.model.clock import format_duration, time_text
from pipectl.model.credentials import scrubbed
from pipectl.model.live import LivePipe
from pipectl.model.pipe import Pipe
from pipectl.model.project import Rollout
from pipectl.plan.changes import changes_to
from pipectl.plan.facts import RolloutWait
from pipectl.plan.goal import goal_of
from pipectl.plan.history import read_history
from pipectl.plan.order import last_applied
from pipectl.status.health import Activity, Around

# How long CloudWatch may take over a point. Until then, no traffic may only mean no news.
_LATE_SECONDS = 3 * 60
# The share of executions that may fail: twice that before the change, within these bounds.
_LEAST_TOLERATED, _MOST_TOLERATED = 0.01, 0.5


class Counterpart(NamedTuple):
    environment: str
    owner: str
    pipe: Pipe  # as this commit gives it
    live: LivePipe | None
    missing: str = ""  # its enrichment or target does not exist, which a pipe with no traffic never finds out

    def __str__(self) -> str:
        return f"{self.pipe.name} in {self.environment}"

    @property
    def changed_at(self) -> float:
        return (read_history(self.live.tags).at or self.live.summary.modified) if self.live else 0

    @property
    def running_since(self) -> float:
        """A stop and a start begin the soak again, though they wipe out no failure."""
        return max(self.changed_at, self.live.summary.modified) if self.live else 0

    def last_alike(self, ours: LivePipe | None) -> float:
        """When it last had the version that `ours` has, as near as can be told."""
        if ours:
            return read_history(ours.tags).at or ours.summary.modified
        return self.live.summary.created if self.live else 0

    def has_had_others(self, ours: LivePipe | None) -> bool:
        """Whether a version that `ours` never got came before this one. Its failures then excuse nothing."""
        return self.live is not None and read_history(self.live.tags).prior > self.last_alike(ours)


class Evidence(NamedTuple):
    since: Activity  # the counterpart's last change
    usual: Activity  # while it had the version that the waiting pipe has
    lately: Activity  # just before its last change
    is_unproven: bool  # it failed the last time that it ran, with a version that the waiting pipe never got
    is_old: bool  # its last change came before the waiting pipe's, and it is not failing now
    unread: str


def evidence_of(
    counterpart: Counterpart, ours: LivePipe | None, change: Around, alike: Around | None
) -> Evidence:
    """`change` is around its last change. `alike` is around `last_alike`, where it `has_had_others`."""
    is_old = ours is not None and counterpart.changed_at <= counterpart.last_alike(ours)
    return Evidence(
        change.since,
        (alike or change).before,
        change.before,
        alike is not None and alike.ended_failing and not change.since.executions,
        is_old and not change.ended_failing,
        change.unread or (alike.unread if alike else ""),
    )


def wait_for_the_change(counterpart: Counterpart) -> RolloutWait | None:
    """None once it runs with what this commit gives it."""
    goal, live = goal_of(counterpart.pipe, counterpart.owner), counterpart.live
    if not (live and (applied := last_applied(goal, live)) and applied.digest == goal.digest):
        return RolloutWait(f"It waits for {counterpart}, which does not have this change yet.")
    state = live.summary.current_state
    if live.summary.failed or live.summary.reports_a_problem:
        reason = scrubbed(live.summary.state_reason, [goal.spec])
        return _halt(f"{counterpart} has this change, and is {state}. {reason}".strip())
    if applied.phase != "done" or state != "RUNNING":
        return RolloutWait(f"It waits for {counterpart} to run with this change.")
    if any(change.in_spec for change in changes_to(goal, live)):
        return RolloutWait(f"It waits for {counterpart}, which was changed outside git.")
    return None


def wait_for_the_soak(
    counterpart: Counterpart, evidence: Evidence, rollout: Rollout, now: float
) -> RolloutWait | None:
    """None once it has delivered well for long enough."""
    since = evidence.since
    if evidence.unread:
        return RolloutWait(f"It waits, since the health of {counterpart} is not known. {evidence.unread}")
    if counterpart.missing and not since.executions:
        return _halt(f"{counterpart} has this change, and cannot deliver. {counterpart.missing}.")
    if harm := _harm(evidence):
        counts = f"Executions failed: {since.failures:,} of {since.executions:,}."
        counts += f" New dead letters: {since.dead_letters:,}." * bool(since.dead_letters)
        return _halt(
            f"{counterpart} has had this change since {time_text(counterpart.changed_at)}, and {harm}.",
            counts,
        )
    if evidence.is_unproven:
        return _halt(f"{counterpart} was failing before this change, and has delivered nothing since.")
    may_be_late = not since.executions and (rollout.soak or rollout.require_traffic)
    until = counterpart.running_since + rollout.soak + (_LATE_SECONDS if may_be_late else 0)
    if now < until:
        waits = f"It waits for {counterpart} to run well with it for {format_duration(rollout.soak)}."
        late = f"CloudWatch shows no traffic yet, so it gets {format_duration(_LATE_SECONDS)} more to report."
        return RolloutWait(waits, until=until, detail=late if may_be_late else "")
    if rollout.require_traffic and not since.delivered:
        return _halt(f"{counterpart} has delivered nothing with this change, and requireTraffic is set.")
    return None


def _halt(message: str, counts: str = "") -> RolloutWait:
    return RolloutWait(message, is_halted=True, detail=counts)


def _harm(evidence: Evidence) -> str:
    """A counterpart that was already failing does not halt its fix, but it halts a change that is no fix."""
    since, usual, lately = evidence.since, evidence.usual, evidence.lately
    if evidence.is_old:
        return ""
    share_before = usual.failures / max(1, usual.executions)
    tolerated = min(_MOST_TOLERATED, max(_LEAST_TOLERATED, 2 * share_before))
    if since.failures > tolerated * since.executions:
        return "its deliveries are failing"
    # What failed before the change may still be on its way there.
    if since.dead_letters and not (lately.failures or lately.dead_letters):
        return "its dead-letter queue has begun to fill"
    return ""
