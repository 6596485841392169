"""Rules about steps that can lose or replay events. Only the change that brings a risk in is blocked."""

from dataclasses import replace
from math import inf

from pipectl.model.kinds import kind_of
from pipectl.model.live import LivePipe
from pipectl.model.names import some
from pipectl.plan import marks
from pipectl.plan.approvals import RISK
from pipectl.plan.condition import is_marked_removed, may_hide_patterns, run_state
from pipectl.plan.facts import FunctionsReading, SampleDropped
from pipectl.plan.filters import dropped_by_patterns, may_drop_events, never_matching
from pipectl.plan.history import read_history
from pipectl.plan.model import Objection, Proposal, Proposals
from pipectl.plan.order import is_familiar, keeps_its_manifest
from pipectl.plan.positions import starts_at_latest
from pipectl.plan.queues import Queues, new_spec, will_read_a_queue
from pipectl.plan.role_steps import permission
from pipectl.plan.roles import beyond_boundary, changes_spec
from pipectl.plan.rules.registry import Objections, about, also_when_saved, rule, rule_for_each, unless_known
from pipectl.plan.world import Request, World


def _is_configured(pipe: Proposal) -> bool:
    """Whether the pipe is created or changed, and stays."""
    goal = pipe.goal
    return bool(goal and pipe.action != "none" and goal.keeps_a_pipe and goal.intent != "adopt-as-is")


def _carried_on_from(pipe: Proposal) -> LivePipe | None:
    """The earlier pipe, unless git has deleted it. A controller remembers such a pipe only for a while."""
    return None if is_marked_removed(pipe.predecessor) else pipe.earlier


@rule_for_each
def reference_moved(world: World, request: Request, pipe: Proposal) -> Objections:
    """Objects to a reference that moved outside git, since whoever writes it could redirect the events."""
    moved = [str(move) for move in pipe.moves if move.needs_approval]
    if moved and _is_configured(pipe) and not any(world.fact(each).is_awaited for each in pipe.rests_on):
        message = f"{', and '.join(moved)}. Git has not changed that, and the old resource may still exist."
        yield Objection("reference-moved", message, approval=RISK)


@rule_for_each
def filters_pass_nothing(world: World, request: Request, pipe: Proposal) -> Objections:
    if not (pipe.pipe and _is_configured(pipe) and (spec := new_spec(pipe)).get("filters")) or is_familiar(
        pipe
    ):
        return
    past = _carried_on_from(pipe)
    applied = marks.read_applied(past.tags) if past and may_hide_patterns(past) else None
    is_comparable = past and kind_of("source", past.spec) == kind_of("source", spec)
    before = past.spec if past and is_comparable and not (applied and applied.has_patterns) else None
    if before and before.get("filters") == spec["filters"]:
        return
    never = never_matching(before, spec)
    yield from (Objection("filter-never-matches", message, approval=RISK) for message in never)
    # Where no new filter can match, that is the cause, and it has been given.
    if before is None or len(never) == len(spec["filters"]):
        return
    if message := dropped_by_patterns(before, spec):
        yield Objection("filter-drops-all", message, approval=RISK)
    elif (sample := pipe.pipe.sample_events) and may_drop_events(before, spec):
        old, new = (tuple(each.get("filters", ())) for each in (before, spec))
        fact = world.fact(question := SampleDropped(pipe.name, old, new, world.commit, pipe.pipe))
        yield from unless_known(question, fact)
        if fact.value:
            events = f"All {fact.value:,} events of {sample} that pass"
            events = f"The one event of {sample} that passes" if fact.value == 1 else events
            yield Objection("filter-drops-all", f"{events} today would be dropped.", approval=RISK)


@rule_for_each
def update_gap(world: World, request: Request, pipe: Proposal) -> Objections:
    goal, live = pipe.goal, pipe.live
    if not (
        goal and live and _is_configured(pipe) and any(change.restarts_polling for change in pipe.changes)
    ):
        return
    # A review cannot tell where pipectl has started a pipe, so a new change is judged by its manifest too.
    if not goal.creates and (
        starts_at_latest(live.spec) or (starts_at_latest(goal.spec) and not is_familiar(pipe))
    ):
        message = "It reads from LATEST, so it can miss events while this restarts its polling."
        # Drift in the polling settings alone does less harm than healing it would.
        is_needless = keeps_its_manifest(pipe) and all(change.path[0] != "filters" for change in pipe.changes)
        yield Objection("update-gap", message, approval=RISK, is_waived=is_familiar(pipe) and not is_needless)


@also_when_saved
@rule
def shared_queue(world: World, request: Request, proposals: Proposals) -> Objections:
    if not (readers := list(filter(will_read_a_queue, proposals.active))):
        return
    queues = Queues(world, request, proposals.by_name)
    for pipe in readers:
        rivals = {
            name: each.modified if (each := world.live.summaries.get(name)) else inf
            for name in queues.rivals(pipe)
        }
        starts, is_known = not queues.reads_now(pipe), is_familiar(pipe)
        if starts:
            fact = world.fact(question := FunctionsReading(pipe.name, new_spec(pipe)["source"]["arn"]))
            yield from about(pipe.name, () if is_known else unless_known(question, fact))
            rivals |= {f"the function {name}": at for name, at in (fact.value or {}).items()}
        if rivals:
            # To start again is a new risk if another reader has come since this one stopped.
            past = None if pipe.finishes_replacement else pipe.earlier
            has_paused = past and (pipe.live or run_state(past.summary) != "running")
            since = _stopped_at(past) if past and has_paused else world.now
            is_known &= not starts or max(rivals.values()) < since
            message = (
                f"This queue is also read by {some(list(rivals))}, with another filter or target. "
                "Each message goes to only one reader, and is then deleted."
            )
            risk = Objection("shared-queue", message, approval=RISK, pipe=pipe.name, is_waived=is_known)
            yield replace(
                risk,
                is_outside_git=not rivals.keys() <= proposals.by_name.keys() | world.desired.pipes.keys(),
            )


def _stopped_at(live: LivePipe) -> float:
    """A later edit, or a stop from outside, shows only as the time of its last change."""
    return min(live.summary.modified, read_history(live.tags).stopped or inf)


@rule_for_each
def managed_role(world: World, request: Request, pipe: Proposal) -> Objections:
    """Objects to a move to a managed role, and to a change that its boundary would refuse."""
    goal, past = pipe.goal, _carried_on_from(pipe)
    if not (goal and pipe.role and _is_configured(pipe) and changes_spec(pipe)) or is_familiar(pipe):
        return
    old = past.spec.get("roleArn") if past else None
    if old not in (None, goal.spec["roleArn"]) and ("roleArn",) not in goal.ignore:
        message = (
            f"It leaves the role {old} for one that pipectl keeps. A policy on a queue, a topic or a key "
            "that names the old role will not admit the new one."
        )
        yield Objection("role-change", message, approval=RISK)
    if reading := pipe.role.value:
        # What the pipe needed before, it already lacked.
        had = " ".join(map(permission, reading.role.statements or ())) if reading.role and past else ""
        if any(not set(each.split(" on ")) <= set(had.split()) for each in reading.needs.beyond_boundary):
            yield Objection("role-boundary", beyond_boundary(reading), approval=RISK)
