"""What to do about a pipe that is not in AWS: where it starts, and whether it may run."""

from dataclasses import replace

from pipectl.model.kinds import source_traits
from pipectl.model.live import LivePipe
from pipectl.model.pipe import Pipe, Spec
from pipectl.model.references import SOURCE_ARN
from pipectl.model.sources import is_queue
from pipectl.plan import marks, positions
from pipectl.plan.approvals import start_in_tokens
from pipectl.plan.changes import creation_changes
from pipectl.plan.condition import has_read_nothing, is_marked_removed, run_state, stopped_outside
from pipectl.plan.facts import IsGone, ProgressOf, StreamProgress
from pipectl.plan.goal import Goal
from pipectl.plan.history import read_history
from pipectl.plan.model import Proposal
from pipectl.plan.order import is_same_request
from pipectl.plan.references import moves
from pipectl.plan.world import Request, Sighting, World

_POSITION_LOST = "and its position in the stream is lost"
_CURRENT_SECONDS = 60


def missing_pipe(
    world: World, request: Request, pipe: Pipe, goal: Goal, deleting: LivePipe | None
) -> Proposal:
    if not goal.keeps_a_pipe:
        # A delete that is under way is only waited for.
        return Proposal(goal.name, goal=goal if deleting else None)
    proposal = Proposal(goal.name, "create", "git", tuple(creation_changes(goal)))
    goal = replace(goal, intent="create")
    last = last_sighting(world, goal.name, deleting)
    if last is None:
        return _never_seen(world, request, proposal, goal)
    if last.pipe is world.backups.get(goal.name) and (question := past_of_its_name(goal.name, goal.spec)):
        # A backup may be left from a replacement that was finished. Only the metrics can tell.
        progress = world.fact(question).value or StreamProgress()
        if progress.last_run > last.pipe.summary.created + positions.MARGIN_SECONDS:
            return _never_seen(world, request, proposal, goal)
        proposal = replace(proposal, rests_on=(question,))
    old, replacing = last.pipe, read_history(last.pipe.tags).replacing
    half_done = bool(replacing) or has_read_nothing(old) or positions.lost_its_source(old, goal.spec)
    # A backup, or a create that failed, shows which manifest was approved.
    begun = world.backups.get(goal.name) or (old if has_read_nothing(old) else None)
    has_moved_on = replacing and not read_history(old.tags).is_replacing_with(goal.digest)
    finishes = half_done and (is_same_request(goal, begun) if begun else not has_moved_on)
    proposal = replace(proposal, predecessor=old, finishes_replacement=finishes)
    proposal = in_place_of(world, with_moves(world, proposal, pipe, goal, old), goal, old, last.at)
    # A replacement that has begun was approved with its values.
    proposal = replace(proposal, moves=()) if replacing else proposal
    why = _why_not_to_run(world, request, proposal, old, half_done)
    return _stopped_and_held(proposal, why, last.at) if why else proposal


def last_sighting(world: World, name: str, deleting: LivePipe | None) -> Sighting | None:
    """What is known of a pipe that is gone: from memory, from its delete, or from its backup."""
    known = deleting or world.backups.get(name)
    return world.memory.vanished.get(name) or (Sighting(known, world.now, world.now) if known else None)


def with_moves(world: World, proposal: Proposal, pipe: Pipe, goal: Goal, old: LivePipe) -> Proposal:
    """Adds the references that have moved, and whether what each gave before still exists."""
    if world.is_assumed or not (moved := moves(pipe, goal, old)):
        return proposal
    asked = {move: IsGone(goal.name, move.old, old.spec) for move in moved if move.old and not move.is_gone}
    moved = tuple(m._replace(is_gone=bool(world.fact(asked[m]).value)) if m in asked else m for m in moved)
    return replace(proposal, moves=moved, rests_on=(*proposal.rests_on, *asked.values()))


def in_place_of(world: World, proposal: Proposal, goal: Goal, old: LivePipe, seen_at: float) -> Proposal:
    """Gives the proposal its goal, which starts where `old` left off."""
    reached = 0.0
    if source_traits(old.spec).starts_at_a_time and not has_read_nothing(old):
        proposal, reached, latest = _measured(world, proposal, old, seen_at)
    # A stack makes a table or a stream again under another name, and it is written to from then on.
    is_table = positions.source_kind(goal.spec) == "dynamodb"
    is_made_again = any(move.path == SOURCE_ARN and (move.is_gone or is_table) for move in proposal.moves)
    if is_made_again and positions.fits_source(positions.OLDEST, goal.spec):
        start = "" if positions.position_of(goal.spec) == positions.OLDEST else positions.OLDEST
    else:
        start = positions.start_after(old, reached, goal.spec)
    if reached > positions.MARGIN_SECONDS and start and positions.is_same_stream(old.spec, goal.spec):
        proposal = _replaying(proposal, latest - reached)
    # Where it follows several pipes, the earliest start misses nothing.
    starts = {start, goal.history.start} - {""}
    return replace(
        proposal,
        goal=starting(world, goal, min(starts, key=lambda s: (s != positions.OLDEST, s), default="")),
    )


def past_of_its_name(name: str, spec: Spec) -> ProgressOf | None:
    """The question whether such a pipe ran lately. None where the source keeps the position itself."""
    has_position = source_traits(spec).has_position and not positions.source_keeps_position(spec, spec)
    return ProgressOf(name, spec["source"]["arn"], 0, spec) if has_position else None


def _measured(
    world: World, proposal: Proposal, old: LivePipe, seen_at: float
) -> tuple[Proposal, float, float]:
    """Also gives the time before which `old` has delivered all, and that up to which it may have."""
    recorded = positions.read_until(old, seen_at)
    reads = recorded == int(seen_at) and not old.summary.reports_a_problem
    # Once it has been gone for a while, the stream's newest lag is that of other readers.
    is_current = reads and world.now - seen_at < _CURRENT_SECONDS
    until = None if is_current else recorded * (reads or recorded != int(seen_at))
    question = ProgressOf(old.summary.name, old.spec["source"]["arn"], until, old.spec)
    last_run, behind_from = world.fact(question).value or StreamProgress()
    # A pipe that has just been made or started is still catching up, whatever its metrics say by now.
    is_its_own = (
        last_run > old.summary.created + positions.MARGIN_SECONDS and run_state(old.summary) != "running"
    )
    reached = min(max(recorded, last_run * is_its_own), behind_from)
    is_young = seen_at - old.summary.created < positions.MARGIN_SECONDS
    if is_young and not (last_run or positions.starts_at_latest(old.spec)):
        # No metric shows yet how much of the backlog that it began with is left.
        reached = min(reached, positions.read_at_creation(old.spec, seen_at))
    proposal = replace(proposal, behind_from=behind_from, rests_on=(*proposal.rests_on, question))
    is_running = old.summary.current_state == "RUNNING" and not old.summary.reports_a_problem
    return proposal, reached, max(recorded, last_run, seen_at * is_running)


def _replaying(proposal: Proposal, lag: float) -> Proposal:
    return replace(proposal, replay_seconds=max(proposal.replay_seconds, lag + positions.MARGIN_SECONDS))


def _never_seen(world: World, request: Request, proposal: Proposal, goal: Goal) -> Proposal:
    """A new pipe, unless its metrics or a token show that there was one before it."""
    question = past_of_its_name(goal.name, goal.spec)
    last_run, behind_from = (question and world.fact(question).value) or StreamProgress()
    reached = min(last_run, behind_from)
    start = positions.start_before(reached) if last_run else start_in_tokens(world, request, goal.name)
    goal = starting(world, goal, start if positions.fits_source(start, goal.spec) else "")
    proposal = replace(proposal, goal=goal, rests_on=(question,) if question else ())
    if last_run and goal.history.start:
        return _replaying(proposal, last_run - reached)
    proposal = replace(proposal, goal=replace(goal, history=replace(goal.history, lost=int(last_run))))
    # For a person, the rule `position_lost` asks instead.
    return (
        _stopped_and_held(proposal, _POSITION_LOST, last_run) if last_run and request.unattended else proposal
    )


def _why_not_to_run(
    world: World, request: Request, proposal: Proposal, old: LivePipe, half_done: bool
) -> str | None:
    """Why a pipe that is gone must come back stopped and held, or None. A hold outlasts a restart."""
    if (goal := proposal.goal) is None:
        return None
    if not request.hotfix and (hold := marks.read_hold(old.tags, world.now)):
        return f"while held: {hold.reason}"
    if half_done:
        return None
    gives_way = not request.hotfix and request.gives_way(world.project, goal.name)
    if stopped_outside(old) and not is_marked_removed(old) and gives_way:
        return "while stopped"
    if positions.source_keeps_position(old.spec, goal.spec) or is_queue(old.spec):
        return None
    # Git's own change of source takes no position along, so there is none to lose.
    is_elsewhere = not positions.is_same_stream(old.spec, goal.spec) and is_marked_removed(old)
    return None if is_elsewhere or proposal.replay_seconds else _POSITION_LOST


def starting(world: World, goal: Goal, start: str) -> Goal:
    """The goal of a pipe to create, with a start in place of the manifest's unless that is empty."""
    spec = positions.with_start(goal.spec, start)
    # A pipe that starts in the past, or does not start at all, is behind from its first moment.
    is_behind = source_traits(spec).starts_at_a_time and (start or goal.state == "stopped")
    history = replace(
        goal.history,
        start=start,
        asked=positions.position_digest(goal.spec) if start else "",
        stopped=positions.read_at_creation(spec, world.now) if is_behind else 0,
    )
    return replace(goal, history=history, has_backup=goal.name in world.backups)


def _stopped_and_held(proposal: Proposal, why: str, last_seen: float) -> Proposal:
    goal = proposal.goal
    assert goal
    how = "by git" if is_marked_removed(proposal.predecessor) else "outside git"
    hold = marks.Hold(f"deleted {how} {why}", "pipectl").tag_value()
    goal = replace(
        goal, intent="create-stopped", hold=hold, history=replace(goal.history, lost=int(last_seen))
    )
    return replace(proposal, goal=goal, changes=tuple(creation_changes(replace(goal, state="stopped"))))
