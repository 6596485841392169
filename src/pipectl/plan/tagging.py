"""The tags that a pipe is given at its creation, before a change and after one."""

from collections.abc import Mapping
from dataclasses import replace

from pipectl.model.live import LivePipe
from pipectl.model.meaning import has_patterns
from pipectl.model.pipe import Spec
from pipectl.plan import marks
from pipectl.plan.changes import resolved_alias
from pipectl.plan.condition import is_marked_removed, may_hide_patterns, run_state, stopped_outside
from pipectl.plan.goal import Goal, with_live_values
from pipectl.plan.history import History, read_history
from pipectl.plan.positions import read_until


def others_tags(live: LivePipe) -> dict[str, str]:
    ours = marks.keys_from_git(live.tags)
    return {key: value for key, value in live.tags.items() if not marks.is_reserved(key) and key not in ours}


def creation_tags(goal: Goal, spec: Spec, predecessor: LivePipe | None) -> dict[str, str]:
    applied = marks.Applied(_marked_state(goal), goal.digest, "creating", has_patterns(spec))
    inherited = others_tags(predecessor) if predecessor else {}
    tags = {**inherited, **goal.tags, **_marks(goal, applied), marks.KEYS: marks.keys_value(goal.tags)}
    return tags | _history_tag(replace(goal.history, replacing=""), tags)


def deletion_tags(goal: Goal, live: LivePipe, now: float) -> dict[str, str]:
    """They say that a delete and its stop are ours. The digest stays, since git may yet go back."""
    if not goal.keeps_a_pipe:
        is_marked = is_marked_removed(live) and run_state(live.summary) != "running"
        is_needed = not is_marked or goal.hold or goal.history.batch
        return opening_tags(goal, live, updated=False) if is_needed else {}
    before = marks.read_applied(live.tags) or marks.Applied("stopped", "", "done")
    pending = replace(before, state="stopped", phase="pending", paused=stopped_outside(live))
    history = replace(
        read_history(live.tags),
        digest=before.digest,
        replacing=goal.history.replacing,
        stopped=read_until(live, now),
        lost=0,
    )
    unmarked = {} if read_history(live.tags).replacing else _history_tag(history, live.tags)
    return _with_history(live, _marks(goal, pending), history) or unmarked


def opening_tags(goal: Goal, live: LivePipe, *, updated: bool) -> dict[str, str]:
    """They say that a change is under way, so that whoever reads the pipe next does not take it for drift."""
    if not goal.keeps_a_pipe:
        return _with_history(
            live, _marks(goal, replace(_removal(live), phase="pending", since=None)), goal.history
        )
    owned = marks.read_owner(live.tags) == goal.owner
    before = marks.read_applied(live.tags) if owned else None
    was_running = (before is not None and before.state == "running") or run_state(live.summary) == "running"
    # Until it has been started, its being stopped is git's doing and not a person's.
    running = goal.state == "running" and (was_running or goal.leave_stopped)
    pending = marks.Applied(
        "running" if running else "stopped",
        goal.digest,
        "pending",
        has_patterns=(has_patterns(goal.spec) and (updated or has_patterns(live.spec))) or _hides(goal, live),
        paused=goal.leave_stopped and live.summary.current_state != "RUNNING",
        key=before.key if before else None,
    )
    keys = {} if owned else {marks.KEYS: marks.keys_value(())}
    # A reference counts as applied only once the pipe has its value.
    history = replace(goal.history, refs=read_history(live.tags).refs)
    return _with_history(live, _marks(goal, pending) | keys, history)


def closing_tags(goal: Goal, live: LivePipe, now: float) -> dict[str, str]:
    """Git's tags go in the same call as the list of their keys, so that the two never disagree."""

    def history() -> History:
        return replace(goal.history, at=goal.history.at or int(now), polling=False, replacing="")

    if not goal.keeps_a_pipe:
        mark = _removal(live)
        since = now if mark.since is None else mark.since
        done = replace(mark, phase="done", since=since, successor=goal.successor or mark.successor)
        return _with_history(live, _marks(goal, done), history())
    tags = {key: value for key, value in goal.tags.items() if live.tags.get(key) != value}
    key = resolved_alias(with_live_values(goal.spec, live.spec, goal.ignore), live.spec)
    done = marks.Applied(
        _marked_state(goal), goal.digest, "done", has_patterns(live.spec) or _hides(goal, live), key=key
    )
    tags |= _marks(goal, done) | {marks.KEYS: marks.keys_value(goal.tags)}
    # A new reference may give the ARN that the pipe has. Unrecorded, its next move would pass for git's.
    # Likewise, the end of an unrecorded lifecycle.ignore would pass for drift.
    is_unrecorded = goal.history.records != read_history(live.tags).records
    record = _history_tag(replace(history(), digest=goal.digest), live.tags) if is_unrecorded else {}
    return record if tags.items() <= live.tags.items() else _with_history(live, tags, history())


def _hides(goal: Goal, live: LivePipe) -> bool:
    """Whether the pipe is stopped as it is, with filters or templates that we may not decrypt."""
    before = marks.read_applied(live.tags)
    return bool(before and before.has_patterns and before.digest == goal.digest and may_hide_patterns(live))


def _removal(live: LivePipe) -> marks.Applied:
    """It keeps what the pipe's return would need, above all a person's stop."""
    before = marks.read_applied(live.tags) or marks.Applied("removed", "", "done")
    return replace(before, state="removed", paused=stopped_outside(live))


def _marks(goal: Goal, applied: marks.Applied) -> dict[str, str]:
    hold = {marks.HOLD: goal.hold} if goal.hold else {}
    return {marks.OWNER: goal.owner, marks.APPLIED: str(applied), **hold}


def _marked_state(goal: Goal) -> marks.MarkedState:
    return "running" if goal.state == "running" else "stopped"


def _with_history(live: LivePipe, tags: dict[str, str], history: History) -> dict[str, str]:
    """Those that the pipe lacks. The history alone is worth no write, so an upgrade writes nothing."""
    missing = {key: value for key, value in tags.items() if live.tags.get(key) != value}
    return missing and missing | _history_tag(history, {**live.tags, **missing})


def _history_tag(history: History, others: Mapping[str, str]) -> dict[str, str]:
    """The last free place is kept for a hold."""
    has_room = len(marks.counted_keys(others) | {marks.HOLD, marks.KEYS, marks.HISTORY}) <= marks.MOST_TAGS
    is_wanted = has_room or marks.HISTORY in others or history.start
    return {marks.HISTORY: str(history)} if history.digest and is_wanted else {}
