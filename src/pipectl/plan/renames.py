"""A rename is a new pipe on the source of one that is leaving. The two are proposed as one unit."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from pipectl.model.kinds import source_traits
from pipectl.model.live import LivePipe
from pipectl.model.pipe import backup_name
from pipectl.model.references import SOURCE_ARN
from pipectl.model.sources import Source, source_of
from pipectl.plan.approvals import has_replaced
from pipectl.plan.condition import never_ran, successor
from pipectl.plan.creations import in_place_of
from pipectl.plan.goal import Goal, fingerprint
from pipectl.plan.history import read_history
from pipectl.plan.marks import read_owner
from pipectl.plan.model import Proposal
from pipectl.plan.positions import is_same_stream, source_keeps_position
from pipectl.plan.world import Request, World

_HEIR_DIGITS = 4


def with_renames(world: World, request: Request, pipes: dict[str, Proposal]) -> dict[str, Proposal]:
    retired, paired = retired_by_source(world, pipes), dict(pipes)
    any_is_new = any(pipe.is_new for pipe in pipes.values())
    stopped, renamed = (_stopped_by_target(world), _by_successor(world)) if any_is_new else ({}, {})
    for new in pipes.values() if retired or stopped or renamed else ():
        if new.pipe is None or new.pipe.state == "absent":
            continue
        old = retired.get(source_of(new.pipe.spec), [])
        if new.is_new:
            was_replaced = has_replaced(world, request, new.name)
            new = paired[new.name] = new if was_replaced else _resuming_a_rename(world, new, renamed)
            # One that this pipe has existed beside is history, and creating it again renames nothing.
            old = [
                p
                for p in old
                if p.live and successor(p.live) != new.name and not (was_replaced and p.action == "none")
            ]
        else:
            # A pipe that comes back after a rename undoes it.
            old = [pipe for pipe in old if new.live and pipe.name == successor(new.live)]
        before = _succeeded_by(new, stopped) if new.is_new else []
        names = tuple(name for live in before if (name := live.summary.name) in pipes)
        if old:
            new = _taking_over(world, new, [*(pipe.live for pipe in old if pipe.live), *before])
            goal, ending = new.goal, {pipe.name for pipe in old if pipe.action == "delete"}
            # With a chosen start, a pipe to delete goes last, since only it tells where that is.
            last = ending if goal and goal.history.start and new.is_new else set()
            goal = goal and replace(goal, after=tuple(name for name in goal.after if name not in last))
            paired[new.name] = replace(new, goal=goal, unit=tuple(pipe.name for pipe in old), waits_for=names)
            paired |= {p.name: _old_name(world, paired[p.name], new, p.name in last) for p in old}
        elif before:
            new = replace(_taking_over(world, new, before), waits_for=names)
            paired[new.name] = replace(new, replacing=()) if new.finishes_replacement else new
    return paired


def retired_by_source(world: World, pipes: Mapping[str, Proposal]) -> dict[Source, list[Proposal]]:
    """Our pipes that have left git, or that it wants absent."""
    retired = defaultdict(list)
    # A backup stands for its pipe only while that is gone.
    spare = {backup_name(p.name) for p in pipes.values() if p.removed and p.live}
    for pipe in (pipe for pipe in pipes.values() if pipe.name not in spare):
        if pipe.live and (
            pipe.removed or (pipe.pipe and pipe.pipe.state == "absent" and world.owns(pipe.live))
        ):
            retired[source_of(pipe.live.spec)].append(pipe)
    return retired


def new_pipes_of_unknown_source(world: World) -> list[str]:
    """Those whose manifest does not tell their source. Any may be the new name of a pipe that is leaving."""
    unresolved = (
        pipe.name
        for pipe in (() if world.is_assumed else world.desired.pipes.values())
        if pipe.state != "absent" and any(field.path == SOURCE_ARN for field in pipe.unresolved)
    )
    return sorted({*world.desired.invalid, *unresolved} - world.live.summaries.keys())


def _stopped_by_target(world: World) -> dict[str, list[LivePipe]]:
    """Our stream pipes that git wants stopped, by the target that each has and the one that git gives it."""
    desired, found = world.desired, defaultdict(list)
    for name in sorted({*desired.stopped, *(n for n, p in desired.pipes.items() if p.state == "stopped")}):
        live = world.live.pipes.get(name)
        if live and world.owns(live) and source_traits(live.spec).has_position and not never_ran(live):
            for target in {each.spec["target"]["arn"] for each in (live, desired.pipes.get(name, live))}:
                found[target].append(live)
    return found


def _by_successor(world: World) -> dict[str, list[LivePipe]]:
    """The old pipes of renames. They count even while this plan cannot tell which pipes have left git."""
    found = defaultdict(list)
    for name, live in world.live.pipes.items():
        is_back = name in world.desired.pipes and world.desired.pipes[name].state != "absent"
        if (new_name := successor(live)) and not is_back:
            found[new_name].append(live)
    return found


def _succeeded_by(new: Proposal, stopped: Mapping[str, list[LivePipe]]) -> list[LivePipe]:
    """Those whose stream it takes over. A pipe that is only made again has a position of its own."""
    spec = new.pipe.spec if new.pipe else {}
    if new.predecessor and is_same_stream(new.predecessor.spec, spec):
        return []
    alike = stopped.get(spec["target"]["arn"], [])
    return [p for p in alike if is_same_stream(p.spec, spec) and not source_keeps_position(p.spec, spec)]


def _resuming_a_rename(world: World, new: Proposal, renamed: Mapping[str, list[LivePipe]]) -> Proposal:
    """Gives its start to a pipe whose rename was approved, and cut off once the old pipe had stopped."""
    for live in renamed.get(new.name, ()):
        goal = new.goal
        if (
            goal
            and goal.intent == "create"
            and source_of(live.spec) == source_of(goal.spec)
            and not (new.predecessor or goal.history.start or goal.history.lost)
        ):
            new = in_place_of(world, new, goal, live, world.now)
            heir = read_history(live.tags).heir
            new = replace(new, finishes_replacement=heir == goal.digest[:_HEIR_DIGITS])
            resumes = source_traits(goal.spec).starts_at_a_time or source_keeps_position(live.spec, goal.spec)
            if heir and not (new.finishes_replacement or resumes):
                # It starts where its manifest says, and that is no longer the one that was approved.
                new = replace(new, replacing=(live,))
    return new


def _taking_over(world: World, new: Proposal, old: list[LivePipe]) -> Proposal:
    # One that was renamed to another of them is far behind, and that other has read on from there.
    have_run = {live.summary.name for live in old if not never_ran(live)}
    for live in [each for each in old if successor(each) not in have_run] or old:
        if new.goal and new.goal.intent == "create":
            new = in_place_of(world, new, new.goal, live, world.now)
    goal = new.goal and replace(new.goal, after=tuple(live.summary.name for live in old))
    return replace(new, goal=goal, replacing=tuple(old))


def _old_name(world: World, old: Proposal, new: Proposal, goes_last: bool) -> Proposal:
    goal, live = old.goal, old.live
    # The new pipe waits for this one's job, so there is none once it has stopped and is marked.
    if old.removed and live and not goal and not (old.hold or successor(live) == new.name):
        goal = Goal(old.name, read_owner(live.tags) or world.owner, "removed", basis=fingerprint(live))
    if goal and (goal.state == "removed" or goes_last):
        heir = new.goal.digest[:_HEIR_DIGITS] if new.goal else ""
        goal = replace(goal, successor=new.name, history=replace(goal.history, heir=heir))
    return replace(old, goal=goal, unit=(*old.unit, new.name))
