"""What one pipe should become, taken by itself."""

from dataclasses import replace

from pipectl.model.live import LivePipe
from pipectl.model.meaning import digest
from pipectl.model.pipe import Pipe
from pipectl.model.references import SOURCE_ARN
from pipectl.plan import marks, positions
from pipectl.plan.changes import STATE, Change, changes_to, create_only
from pipectl.plan.condition import has_read_nothing, is_unusable, never_ran, run_state, stopped_outside
from pipectl.plan.creations import in_place_of, missing_pipe, with_moves
from pipectl.plan.goal import Goal, applied_digest, fingerprint, goal_of
from pipectl.plan.history import History, read_history
from pipectl.plan.model import Action, Cause, Proposal
from pipectl.plan.order import was_applied
from pipectl.plan.references import references_record, shown_references
from pipectl.plan.tagging import closing_tags
from pipectl.plan.world import Request, World

# A younger backup may belong to an `apply` that is still at work.
BACKUP_SECONDS = 30 * 60


def in_git(world: World, request: Request, name: str) -> Proposal:
    pipe, live = world.desired.pipes.get(name), world.live.pipes.get(name)
    if name in world.live.unreadable:
        return Proposal(name, pipe=pipe, summary=world.live.summaries.get(name))
    if pipe is None or (pipe.unresolved and pipe.state != "absent" and not world.is_assumed):
        stops = pipe.state == "stopped" if pipe else name in world.desired.stopped
        stop = stop_alone(world, live) if live and stops else None
        return completed(world, request, stop or Proposal(name), pipe, live and _as_shown(live, ""))
    goal = goal_of(pipe, world.owner)
    if pipe.references or pipe.lifecycle.ignore:
        ignored = digest(sorted(map(str, pipe.lifecycle.ignore)))[:3] if pipe.lifecycle.ignore else ""
        goal = replace(goal, history=History(refs=references_record(pipe), ignored=ignored))
    live = live and _as_shown(live, goal.digest)
    if live is None or live.summary.current_state == "DELETING":
        proposal = missing_pipe(world, request, pipe, goal, live if world.owns(live) else None)
    elif not goal.keeps_a_pipe:
        proposal = _deletion(request, goal, live, "git")
        proposal = proposal if world.owns(live) else replace(proposal, cause="git", goal=None)
    elif not world.owns(live):
        proposal = _adoption(goal, live)
    else:
        proposal = _ours(world, request, pipe, goal, live)
    return completed(world, request, proposal, pipe, live)


def removed(world: World, request: Request, live: LivePipe) -> Proposal:
    """For an owned pipe whose manifest has left git."""
    live, summary = _as_shown(live, ""), live.summary
    goal = Goal(summary.name, marks.read_owner(live.tags) or world.owner, "removed")
    applied, delay = marks.read_applied(live.tags), world.project.delete_removed_after
    changes = tuple(changes_to(goal, live))
    since = applied.since if applied else None
    # It may have run again since, under a hold.
    idle = world.now - max(since, summary.modified) if since is not None and not changes else 0
    is_useless = is_unusable(live) or (
        has_read_nothing(live) and world.now - summary.created > BACKUP_SECONDS
    )
    if summary.current_state == "DELETING":
        proposal = Proposal(goal.name)
    elif (delay is not None and idle >= delay) or is_useless or goal.name in request.replace:
        proposal = _deletion(request, replace(goal, state="absent"), live, "removed")
    elif changes or summary.failed:
        proposal = Proposal(goal.name, "stop", "removed" if since is None else "drift", changes, goal=goal)
    else:
        proposal = Proposal(goal.name, goal=goal if closing_tags(goal, live, world.now) else None)
    return completed(world, request, replace(proposal, removed=True), None, live)


def stop_alone(world: World, live: LivePipe) -> Proposal | None:
    """Stops the pipe as it is, which needs no valid manifest, no reference and no role."""
    applied, summary = marks.read_applied(live.tags), live.summary
    if not world.owns(live) or never_ran(live) or summary.current_state.startswith("DELET"):
        return None
    tags = {key: live.tags[key] for key in marks.keys_from_git(live.tags)}
    applied_before = applied.digest if applied else applied_digest(live, tags)
    history = History().with_records_of(read_history(live.tags))
    goal = Goal(summary.name, world.owner, "stopped", live.spec, tags, digest=applied_before, history=history)
    if changes := tuple(changes_to(goal, live)):
        return Proposal(goal.name, "stop", "git", changes, goal=goal, is_stop_alone=True)
    is_stopping = applied and (applied.state, applied.phase) == ("stopped", "pending")
    is_ours_to_finish = is_stopping and not (summary.failed or read_history(live.tags).replacing)
    return Proposal(goal.name, goal=goal, is_stop_alone=True) if is_ours_to_finish else None


def stays_stopped(world: World, request: Request, goal: Goal, live: LivePipe) -> bool:
    """Whether git wants it running, and a stop from outside is to be respected."""
    is_paused = stopped_outside(live) and not (never_ran(live) or positions.lost_its_source(live, goal.spec))
    return goal.state == "running" and is_paused and request.gives_way(world.project, goal.name)


def completed(
    world: World, request: Request, proposal: Proposal, pipe: Pipe | None, live: LivePipe | None
) -> Proposal:
    """Adds what every proposal has: its manifest, its live pipe, the basis of its goal, and holds."""
    hold = marks.read_hold(live.tags, world.now) if live else None
    goal, hotfix = proposal.goal, request.hotfix
    if proposal.action == "none" and (proposal.name not in request.names if hotfix else hold):
        goal = None
    if goal:
        basis = fingerprint(live) if live else None
        goal = replace(goal, basis=basis, hold=hotfix.added_to(hold).tag_value() if hotfix else goal.hold)
    summary, references = live.summary if live else None, shown_references(pipe) if pipe else ()
    return replace(
        proposal, goal=goal, pipe=pipe, live=live, summary=summary, hold=hold, references=references
    )


def _deletion(request: Request, goal: Goal, live: LivePipe, cause: Cause) -> Proposal:
    cause = "requested" if goal.name in request.replace else cause
    return Proposal(goal.name, "delete", cause, tuple(changes_to(goal, live)), goal=goal)


def _adoption(goal: Goal, live: LivePipe) -> Proposal:
    changes, goal = tuple(changes_to(goal, live)), replace(goal, intent="adopt")
    if create_only(changes, live.spec) or live.summary.failed:
        # It is adopted as it is. What follows is a step of its own, which may need its own approval.
        goal = replace(goal, spec=live.spec, digest=applied_digest(live, goal.tags), intent="adopt-as-is")
        state = "running" if run_state(live.summary) == "running" else goal.state
        goal = replace(goal, state=state, history=History())
    return Proposal(goal.name, "adopt", "git", changes, goal=goal)


def _ours(world: World, request: Request, pipe: Pipe, goal: Goal, live: LivePipe) -> Proposal:
    start = with_moves(world, Proposal(goal.name), pipe, goal, live)
    moved = start.moves
    # A pipe whose source is gone may take nothing but a delete.
    can_stop = not any(move.is_gone and move.path == SOURCE_ARN for move in moved)
    is_in_doubt = goal.state == "stopped" and can_stop and not all(move.is_gone for move in moved)
    if is_in_doubt and (stop := stop_alone(world, live)):
        return stop
    proposal = _change(world, request, start, goal, live)
    # AWS may have stopped a pipe whose source is gone.
    others = (change for change in proposal.changes if can_stop or change.path != STATE)
    if moved and proposal.cause == "git" and all(any(m.explains(c) for m in moved) for c in others):
        return replace(proposal, cause="reference")
    return proposal


def _change(world: World, request: Request, start: Proposal, goal: Goal, live: LivePipe) -> Proposal:
    if stays_stopped(world, request, goal, live):
        goal = replace(goal, intent="change-stopped")
    changes, requested = tuple(changes_to(goal, live)), goal.name in request.replace
    if requested or is_unusable(live) or (changes and create_only(changes, live.spec)):
        action: Action = "create" if never_ran(live) and not requested else "replace"
        cause: Cause = "requested" if requested else _cause(goal, live)
        proposal = replace(start, action=action, cause=cause, changes=changes)
        return in_place_of(world, proposal, replace(goal, intent="replace"), live, world.now)
    if (action := _action(changes, live)) != "none":
        return replace(start, action=action, cause=_cause(goal, live), changes=changes, goal=goal)
    if (request.hotfix and goal.name in request.names) or closing_tags(goal, live, world.now):
        return replace(start, goal=goal)
    if goal.leave_stopped:
        change = Change(STATE, run_state(live.summary), "running")
        return replace(start, action="start", cause="drift", changes=(change,))
    return start


def _action(changes: tuple[Change, ...], live: LivePipe) -> Action:
    state = live.summary.current_state
    if any(change.path != STATE for change in changes) or state == "UPDATE_FAILED" or "ROLLBACK" in state:
        return "update"
    if changes:
        return "start" if changes[0].after == "running" else "stop"
    return "none"


def _cause(goal: Goal, live: LivePipe) -> Cause:
    applied = marks.read_applied(live.tags)
    if live.summary.failed:
        return "failed"
    if applied is None or was_applied(goal, live):
        return "drift"
    return "unfinished" if applied.phase != "done" and applied.digest == goal.digest else "git"


def _as_shown(live: LivePipe, digest: str) -> LivePipe:
    """Withholds a failed update's reason, which may quote a credential that nothing is left to mask by."""
    summary = live.summary
    if summary.failed and summary.current_state.startswith("UPDATE") and summary.state_reason:
        applied = marks.read_applied(live.tags)
        if applied and applied.phase == "pending" and applied.digest != digest:
            withheld = "(withheld: it is about an earlier manifest, and may quote a credential from it)"
            return replace(live, summary=replace(live.summary, state_reason=withheld))
    return live
