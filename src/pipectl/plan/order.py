"""The order of changes to one pipe: what goes back, what is older, and what undoes another writer."""

from dataclasses import replace

from pipectl.model.kinds import source_traits
from pipectl.model.live import LivePipe
from pipectl.model.meaning import digest, meaning
from pipectl.model.paths import with_value
from pipectl.model.pipe import Spec, backup_name
from pipectl.model.sources import is_queue
from pipectl.model.tree import Commit
from pipectl.plan import marks
from pipectl.plan.changes import STATE
from pipectl.plan.condition import never_ran, run_state
from pipectl.plan.goal import Goal, with_live_values
from pipectl.plan.history import ALONG, AS_CREATED, RENAMED, REVERTED, History, read_history
from pipectl.plan.model import Proposal
from pipectl.plan.positions import POSITION_FIELDS, asked_of, position_digest, read_until
from pipectl.plan.world import Request, World

_COMMIT_DIGITS, _BEFORE_DIGITS, _FLOW_DIGITS = 12, 8, 6
_BOUNDARY = ("role", "boundary")
_TOUCHING_NO_EVENT = (("description",), ("logConfiguration",))


def last_applied(goal: Goal, live: LivePipe | None) -> marks.Applied | None:
    """What we last applied to this pipe. Another owner's marks, or an old name's, say nothing of that."""
    if live is None or marks.read_owner(live.tags) != goal.owner:
        return None
    is_its_own = live.summary.name == goal.name or live.summary.name == backup_name(goal.name)
    return marks.read_applied(live.tags) if is_its_own else None


def was_applied(goal: Goal, live: LivePipe) -> bool:
    """Whether git has not changed since it was last applied in full, so that any difference is drift."""
    applied = marks.read_applied(live.tags)
    return applied is not None and applied.phase == "done" and is_same_request(goal, live)


def is_same_request(goal: Goal, live: LivePipe | None) -> bool:
    """Whether git asks for what was last applied or begun, so that this heals or finishes."""
    if (applied := last_applied(goal, live)) is None:
        return False
    if not goal.keeps_a_pipe:
        return applied.state == "removed"
    # Until a start has been seen through, the mark says stopped. So it does for an edit to a stopped pipe.
    is_untried = live is not None and read_history(live.tags).untried
    starting = applied.phase != "done" and applied.state == "stopped" and not is_untried
    is_same = applied.digest == goal.digest and (applied.state == goal.state or starting)
    return is_same and not _ignores_other_fields(goal, live)


def _ignores_other_fields(goal: Goal, live: LivePipe | None) -> bool:
    """Whether lifecycle.ignore has changed. Git's value may then be sent where it was only a placeholder."""
    return live is not None and read_history(live.tags).ignored not in ("", goal.history.ignored)


def goes_back(goal: Goal, live: LivePipe | None) -> bool:
    """Whether git asks for what the pipe had before its last change, or before it was removed."""
    applied = last_applied(goal, live)
    if applied is None or live is None or not goal.keeps_a_pipe:
        return False
    history = read_history(live.tags)
    state_goes_back = applied.state in (goal.state, "removed") or history.toggled
    state_goes_back |= history.is_replacing_with(goal.digest)  # then the stop was only its first step
    has_run = applied.state == goal.state or not history.untried
    is_as_it_is = goal.digest == applied.digest and has_run and not _ignores_other_fields(goal, live)
    return (is_as_it_is or (goal.digest != applied.digest and reverts(goal, live))) and state_goes_back


def flow_digest(spec: Spec, position: str = "") -> str:
    """A digest of all that bears on events. `position` is the digest of git's, if the spec has another."""
    plain = meaning(spec)
    for path in (*_TOUCHING_NO_EVENT, *POSITION_FIELDS):
        plain = with_value(plain, path, None)
    return digest(plain, position or position_digest(spec))[:_FLOW_DIGITS]


def _flows(goal: Goal, live: LivePipe) -> tuple[str, str]:
    """The flow that the pipe has, and the one that it is to have."""
    return flow_digest(live.spec, asked_of(live)), flow_digest(
        with_live_values(goal.spec, live.spec, goal.ignore)
    )


def reverts(goal: Goal, live: LivePipe) -> bool:
    """Whether it takes back the last change, or the last that touched events. Landing one again does not."""
    history = read_history(live.tags)
    if history.was_before(goal.digest):
        return history.back != REVERTED or len(set(_flows(goal, live))) == 1
    if len(history.back) < _FLOW_DIGITS:
        return False
    wanted = flow_digest(with_live_values(goal.spec, live.spec, goal.ignore))
    return wanted == history.back != flow_digest(live.spec, asked_of(live))


def is_familiar(pipe: Proposal) -> bool:
    """Whether it heals, finishes or goes back. That brings in nothing new, so it meets no guard."""
    if pipe.goal is None or not pipe.goal.keeps_a_pipe:
        return False
    is_known = is_same_request(pipe.goal, pipe.earlier) or goes_back(pipe.goal, pipe.earlier)
    return pipe.finishes_replacement or is_known


def keeps_its_manifest(pipe: Proposal) -> bool:
    """Whether git's spec is the one last applied in full, so that each difference in it is drift."""
    applied = pipe.goal and last_applied(pipe.goal, pipe.live)
    is_same = applied and pipe.goal and (applied.digest, applied.phase) == (pipe.goal.digest, "done")
    return pipe.cause == "drift" or bool(is_same and pipe.cause == "git" and is_familiar(pipe))


def generation(pipe: Proposal) -> object:
    """A value that changes with each change that pipectl finishes, so that a token works once."""
    if pipe.live is None:
        return None
    history = read_history(pipe.live.tags)
    return pipe.live.summary.created, history.at, history.commit, history.before


def lasting_generation(pipe: Proposal) -> object:
    """The same for a token that must outlast a stop, which goes ahead of an edit or a delete."""
    stops_first = pipe.goal and pipe.goal.state in ("stopped", "absent")
    if not (stops_first and pipe.live and (applied := marks.read_applied(pipe.live.tags))):
        return generation(pipe)
    return pipe.live.summary.created, applied.digest, read_history(pipe.live.tags).before


def overwritten_commit(pipe: Proposal, commit: Commit | None) -> Commit | None:
    """The other commit whose work this action would change."""
    past = pipe.earlier
    if not (pipe.goal and past and commit and last_applied(pipe.goal, past)):
        return None
    other = read_history(past.tags).applied_from
    # A removed pipe is kept so that it can come back, so deleting it is more than was asked before.
    repeats = is_same_request(pipe.goal, past) and pipe.action != "delete" and not _moves_boundary(pipe)
    return None if other is None or commit.id.startswith(other.id) or repeats else other


def with_history(world: World, request: Request, pipe: Proposal) -> Proposal:
    """Adds whether it undoes another writer, and what the pipe is to record."""
    if pipe.action != "none" and _undoes_another_writer(world, pipe):
        pipe = replace(pipe, undoes=True)
    if pipe.goal is None:
        return pipe
    return replace(pipe, goal=replace(pipe.goal, history=_next_history(world, request, pipe, pipe.goal)))


def last_ours(world: World, pipe: Proposal) -> LivePipe | None:
    """The pipe with our newest marks, which someone may have taken off the live one."""
    lost = world.memory.vanished.get(pipe.name)
    return lost.pipe if lost else pipe.earlier


def _moves_boundary(pipe: Proposal) -> bool:
    """Whether git changes its role's boundary, which no digest covers."""
    return any(change.path == _BOUNDARY and change.before for change in pipe.changes)


def _undoes_another_writer(world: World, pipe: Proposal) -> bool:
    if pipe.finishes_replacement:
        return False
    commit = world.commit
    if commit and (other := overwritten_commit(pipe, commit)) and other.time != commit.time:
        return other.time > commit.time
    was_in_sync = pipe.pipe is not None and world.memory.reached.get(pipe.name) == pipe.desired_key
    return pipe.cause == "drift" or (pipe.cause == "git" and was_in_sync and not _moves_boundary(pipe))


def _next_history(world: World, request: Request, pipe: Proposal, goal: Goal) -> History:
    """`goal.history` already has the start of a pipe that is to be created."""
    past, now = last_ours(world, pipe), world.now
    applied, history = last_applied(goal, past), recorded(pipe, goal, past, world.commit)
    last = read_history(past.tags) if past and applied else History()
    unfinished = applied is not None and applied.phase != "done"
    # A failed update that was not ours may have been to anything.
    polling = last.polling if unfinished and last.digest else pipe.cause == "failed"
    polling = polling or any(change.restarts_polling for change in pipe.changes)
    history = replace(history, polling=polling, heir=goal.history.heir)
    if pipe.undoes and request.unattended:
        history = history.after_a_heal(now)
    if goal.creates:
        new = goal.history
        writer = "" if not pipe.live or never_ran(pipe.live) else "run" if request.unattended else "apply"
        position = replace(history, start=new.start, asked=new.asked, stopped=new.stopped, lost=new.lost)
        return replace(position, polling=False, replacing=writer and f"{writer}.{goal.digest[:4]}")
    if pipe.live and pipe.live.summary.current_state == "RUNNING":
        history = replace(history, lost=0)
    if pipe.live and source_traits(pipe.live.spec).starts_at_a_time:
        until = read_until(pipe.live, now)
        history = replace(history, stopped=0 if goal.state == "running" and until == int(now) else until)
    elif pipe.live and is_queue(pipe.live.spec):
        since = int(now) if run_state(pipe.live.summary) == "running" else history.stopped
        history = replace(history, stopped=since * (goal.state != "running"))
    return history


def recorded(pipe: Proposal, goal: Goal, past: LivePipe | None, commit: Commit | None) -> History:
    """The part of the next history that follows from git alone."""
    applied = last_applied(goal, past)
    last = read_history(past.tags) if past and applied else History()
    history = replace(
        last, digest=goal.digest if goal.keeps_a_pipe else applied.digest if applied else "", replacing=""
    )
    history = history.with_records_of(goal.history if goal.keeps_a_pipe else last)
    if not is_same_request(goal, past):
        history = _of_new_request(_by(commit, history), pipe, goal, past if applied else None)
        is_along = commit and commit.files and pipe.pipe and pipe.pipe.origin.file not in commit.files
        return replace(history, back=ALONG) if is_along and history.back == AS_CREATED else history
    # No digest covers these changes, and a stale checkout must not undo them either.
    is_unrecorded = _moves_boundary(pipe) or history.records != last.records or not last.commit
    # A role that was missing when it was read may have been made since, with an older boundary.
    is_unrecorded |= bool(
        commit and commit.time > last.time and any(c.path == _BOUNDARY for c in pipe.changes)
    )
    return _by(commit, history) if is_unrecorded else history


def _by(commit: Commit | None, history: History) -> History:
    return replace(
        history, commit=commit.id[:_COMMIT_DIGITS] if commit else "", time=commit.time if commit else 0
    )


def _of_new_request(history: History, pipe: Proposal, goal: Goal, past: LivePipe | None) -> History:
    """`past` is the pipe as we last applied it."""
    applied, before, back = last_applied(goal, past), history.before, history.back
    toggled = not goal.creates and any(change.path == STATE for change in pipe.changes)
    touches_events = any(c.in_spec and c.path[:1] not in _TOUCHING_NO_EVENT for c in pipe.changes)
    if not (history.was_before(history.digest) or (applied and applied.digest == history.digest)):
        # A new manifest ends a fight. Two that take turns do not.
        history = replace(history, healed=0, gap=0, delay=0)
    if pipe.unit and (goal.creates or (applied and applied.digest != history.digest)):
        before, back = "", RENAMED
    elif not (past and applied):
        before, back = "", AS_CREATED * goal.creates
    elif history.digest != applied.digest:
        has, wanted = _flows(goal, past)
        # The first step of a replacement marks the old pipe as pending.
        is_done = applied.phase == "done" or read_history(past.tags).replacing
        touches_events |= has != wanted  # A review lists no change but that of the state.
        if has != wanted and reverts(goal, past):
            back = REVERTED
        elif has != wanted and (is_done or len(back) < _FLOW_DIGITS):
            back = has
        elif has == wanted:
            toggled |= history.toggled
        before = applied.digest[:_BEFORE_DIGITS] if is_done or not before else before
    return replace(
        history,
        at=0,
        prior=history.at or history.prior,
        before=before,
        back=back,
        toggled=toggled,
        untried=goal.state != "running" and (history.untried or touches_events or goal.creates),
        batch="",
    )
