"""What keeps a replacement from losing anything: a backup pipe before it, and a way back if it fails."""

from dataclasses import replace

from pipectl.model.kinds import source_traits
from pipectl.model.live import LivePipe, Operation
from pipectl.model.paths import format_path, with_value
from pipectl.model.pipe import backup_name
from pipectl.model.sources import source_of
from pipectl.plan import marks, positions
from pipectl.plan.changes import spec_changes
from pipectl.plan.condition import never_ran
from pipectl.plan.goal import Goal, applied_digest, fingerprint, with_live_values
from pipectl.plan.history import read_history
from pipectl.plan.steps import Step, Wait, WriteRequest, create_request
from pipectl.plan.tagging import others_tags


def values_only_on(goal: Goal, live: LivePipe) -> list[str]:
    """The names of what git does not have: others' tags, and the live values of ignored fields."""
    if never_ran(live):
        return []
    fields = spec_changes(goal.spec, with_live_values(goal.spec, live.spec, goal.ignore))
    tags = sorted(others_tags(live).keys() - goal.tags.keys())
    return [*(change.field for change in fields), *(format_path(("tags", key)) for key in tags)]


def backup_step(goal: Goal, old: LivePipe, backup: LivePipe | None) -> Step | None:
    """None once the backup has the values. It never runs, so it serves even if its create has failed."""
    # AWS lets no two pipes have one consumer group.
    spec = with_value(goal.spec, ("source", "consumerGroupID"), None)
    wanted = replace(goal, name=backup_name(goal.name), state="stopped", spec=spec, hold=None)
    if backup is None:
        return create_request(wanted, old)
    if backup.summary.in_transition:
        return Wait()
    if backup.summary.current_state == "RUNNING":
        return WriteRequest(Operation.STOP, {"Name": wanted.name}, ("state",))
    carried = with_live_values(spec, old.spec, goal.ignore)
    has_fields = not spec_changes(carried, with_live_values(carried, backup.spec, goal.ignore))
    has_tags = (others_tags(old) | dict(goal.tags)).items() <= backup.tags.items()
    applied = marks.read_applied(backup.tags)
    is_for_this = source_of(backup.spec) == source_of(spec) and applied and applied.digest == goal.digest
    return (
        None
        if has_fields and has_tags and is_for_this
        else WriteRequest(Operation.DELETE, {"Name": wanted.name})
    )


def restoring_goal(goal: Goal, old: LivePipe, failed: LivePipe | None, reached: float, *, ran: bool) -> Goal:
    """To create `old` again, when its replacement could not be. It has delivered all before `reached`.

    `ran` is whether it was running when this job began.
    """
    # If it was stopped before the replacement, another pipe may have taken over from it.
    ran |= read_history(old.tags).stopped > read_history(old.tags).at
    if positions.is_same_stream(old.spec, goal.spec) and not source_traits(old.spec).starts_at_a_time:
        # It cannot resume, so it starts where the plan said that the new pipe would.
        old = replace(old, spec=with_live_values(old.spec, goal.spec, positions.POSITION_FIELDS))
    tags = {key: old.tags[key] for key in marks.keys_from_git(old.tags)}
    digest = applied_digest(old, tags)
    start = positions.resumed_start(old, reached, old.spec) or positions.our_start(old)
    if goal.history.start and positions.is_same_stream(old.spec, goal.spec):
        start = goal.history.start
    spec = positions.with_start(old.spec, start)
    history = replace(
        read_history(old.tags), digest=digest, replacing="", start=start, asked=positions.asked_of(old)
    )
    return replace(
        goal,
        state=goal.state if ran else "stopped",
        spec=spec,
        tags=tags,
        ignore=(),
        digest=digest,
        basis=fingerprint(failed) if failed else None,
        intent="replace",
        after=(),
        history=history,
    )
