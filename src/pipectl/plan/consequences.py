"""What an action does to events, in plain words. docs/reference/plan-warnings.md explains each code."""

from collections.abc import Iterator
from dataclasses import replace

from pipectl.model.clock import format_duration, time_text
from pipectl.model.kinds import source_traits
from pipectl.model.live import LivePipe
from pipectl.model.names import some
from pipectl.model.pipe import Spec, backup_name
from pipectl.model.project import Project
from pipectl.model.replay_command import replay_command
from pipectl.model.sources import is_queue
from pipectl.plan import marks
from pipectl.plan.changes import STATE
from pipectl.plan.condition import has_read_nothing, may_hide_patterns, run_state, stopped_outside
from pipectl.plan.filters import filter_effects
from pipectl.plan.goal import Goal, applied_digest, with_live_values
from pipectl.plan.history import read_history
from pipectl.plan.model import Objection, PlannedPipe
from pipectl.plan.order import last_applied
from pipectl.plan.positions import (
    MARGIN_SECONDS,
    OLDEST,
    is_same_stream,
    our_start,
    position_of,
    source_keeps_position,
    starts_at_latest,
)
from pipectl.plan.replacements import values_only_on
from pipectl.plan.world import World

_STACK_TAG = "aws:cloudformation:stack-name"


def explained(world: World, pipe: PlannedPipe) -> PlannedPipe:
    """The last stage, which only adds warnings."""
    notices = list(_standing(pipe, world.project))
    if pipe.action != "none":
        if pipe.pipe and pipe.pipe.state != "absent" and not pipe.is_stop_alone:
            past, spec = pipe.earlier, pipe.pipe.spec
            spec = with_live_values(spec, past.spec, pipe.pipe.lifecycle.ignore) if past else spec
            notices += _of_new_spec(pipe, spec)
        if pipe.live:
            notices += _of_state(pipe, pipe.live, world.environment.name)
    if pipe.replacing and pipe.live and pipe.action != "replace" and not is_queue(pipe.live.spec):
        # A rename is undone. The pipe may be stopped for now, and this is the plan that has the token.
        replay = "It resumes where it stopped, and repeats what its successor delivered."
        notices.append(Objection("position-replayed", replay))
    if pipe.fallback:
        pipe = replace(pipe, fallback=explained(world, pipe.fallback))
    return replace(pipe, warnings=(*notices, *pipe.warnings)) if notices else pipe


def what_starting_does(live: LivePipe, environment: str | None) -> str:
    """For a pipe that has not run since it was created in place of one that was deleted outside git."""
    lost, position = read_history(live.tags).lost, position_of(live.spec)
    if not lost or is_queue(live.spec) or run_state(live.summary) == "running":
        return ""
    deleted = f"The pipe before it was last seen at {time_text(lost)}."
    if "consumerGroupID" in live.spec["source"]:
        return f"{deleted} This one resumes at the consumer group's committed offset."
    if position == "LATEST":
        fill = (
            f" `{replay_command(live.summary.name, environment, lost)}` sends that."
            * source_traits(live.spec).can_be_replayed
        )
        return f"{deleted} This one starts at LATEST, so it skips what was written since then.{fill}"
    if position == OLDEST:
        return f"{deleted} This one starts at the oldest record, so it {_replays(live.spec)}."
    return f"{deleted} This one starts at {position}, so records since then may arrive twice."


def _standing(pipe: PlannedPipe, project: Project) -> Iterator[Objection]:
    if pipe.live and (stack := pipe.live.tags.get(_STACK_TAG)):
        yield Objection(
            "cloudformation-managed",
            f"It has the tags of CloudFormation stack {stack}. Unless the stack has let go of it with "
            "DeletionPolicy: Retain, the stack can still change or delete it.",
        )
    instead = pipe.fallback or pipe
    if instead.is_stop_alone and instead.action == "stop":
        yield Objection("stop-only", "It is stopped as it is. The next plan shows what is still to do.")
    elif pipe.fallback and instead.action != "none":
        fields = some([change.field for change in instead.changes])
        what = "it is created again as it was" if instead.action == "create" else f"only {fields} changes"
        yield Objection("falls-back", f"While this is blocked, {what}.")
    if pipe.hold and not pipe.blocked:
        overridden = ". This writes through that hold, and adds its own reason to it." if pipe.goal else ""
        yield Objection("held", f"It is {pipe.hold}{overridden}")
    if pipe.ready and pipe.action == "none" and pipe.live and _is_unfinished(pipe.live):
        yield Objection(
            "unfinished",
            f"It is {pipe.live.summary.current_state}, and its last change has not been confirmed.",
        )
    if (
        pipe.removed
        and pipe.action != "delete"
        and pipe.live
        and pipe.live.summary.current_state != "DELETING"
    ):
        delay = project.delete_removed_after
        fate = "only if a manifest says state: absent" if delay is None else f"after {format_duration(delay)}"
        yield Objection(
            "removed", f"Its manifest has left git, so pipectl keeps it stopped. It is deleted {fate}."
        )


def _is_unfinished(live: LivePipe) -> bool:
    applied = marks.read_applied(live.tags)
    return live.summary.in_transition or (applied is not None and applied.phase != "done")


def _of_new_spec(pipe: PlannedPipe, spec: Spec) -> Iterator[Objection]:
    goal, fresh = pipe.goal, pipe.action in ("create", "replace")
    if goal and goal.intent == "adopt-as-is":
        yield Objection("adopted-as-is", "It is adopted as it is. The next plan shows what is still to do.")
        return
    past = pipe.earlier if fresh else None
    old = past.spec if past and not has_read_nothing(past) else None
    moved = old is not None and not is_same_stream(old, spec)
    if gone := [str(move) for move in pipe.moves if move.is_gone]:
        yield Objection("made-again", f"{', and '.join(gone)}. The old resource is gone.")
    if old and moved:
        left = f"What is waiting in {old['source']['arn']} will not be delivered."
        if pipe.action == "replace" and not is_queue(old):
            left += " If the new pipe fails, the old one is put back, and may repeat or skip records."
        yield Objection("backlog-left", left)
    if fresh and all(warning.code != "position-lost" for warning in pipe.warnings):
        yield from _start(old, spec, goal.history.start if goal else "")
    if goal and goal.intent == "create-stopped":
        yield Objection(
            "created-held", "A pipe of this name was deleted, so it is created again stopped and held."
        )
    if goal and pipe.live and goal.intent == "replace":
        yield from _of_replacement(goal, pipe.live)
    edited = pipe.action != "create" and any(change.path[0] == "filters" for change in pipe.changes)
    if (edited or moved or (pipe.action == "create" and not pipe.predecessor)) and spec.get("filters"):
        if is_queue(spec):
            yield Objection("filter-deletes", "Messages that match no filter are deleted from the queue.")
        elif edited and not moved:
            yield Objection(
                "filter-skips", "The pipe moves past records that match no filter. Only a replay goes back."
            )
    before = old or (pipe.live.spec if pipe.live and edited else None)
    if before and not (pipe.live and may_hide_patterns(pipe.live)):
        yield from filter_effects(before, spec)
    if (
        goal
        and pipe.blocked
        and not (pipe.fallback or pipe.hold)
        and pipe.live
        and _has_drifted(goal, pipe.live)
    ):
        yield Objection(
            "drift-waits", "It has also changed outside git. That is not healed until this goes ahead."
        )


def _start(old: Spec | None, new: Spec, chosen: str) -> Iterator[Objection]:
    position = chosen or position_of(new)
    if old and source_keeps_position(old, new):
        kept = "The new pipe resumes at the consumer group's committed offset."
        yield Objection(
            "position-kept", "Messages wait in the queue until the new pipe runs." if is_queue(new) else kept
        )
    elif is_queue(new):
        return
    elif chosen and chosen != OLDEST:
        # The hour is enough, and keeps the message the same from one plan to the next.
        margin, hour = format_duration(MARGIN_SECONDS), chosen.partition(":")[0].replace("T", " ")
        yield Objection(
            "position-resumed",
            f"It starts {margin} before the oldest record that the old pipe may not have delivered, in the "
            f"hour from {hour}:00 UTC. Records since then may arrive twice.",
        )
    elif chosen and not (old and is_same_stream(old, new)):
        yield Objection(
            "position-resumed", "It starts at the oldest record of the new stream, and misses none of it."
        )
    elif position == "LATEST" and old:
        yield Objection(
            "position-lost",
            "The new pipe starts at LATEST. It skips the backlog, and whatever arrives until it runs.",
        )
    elif position == "LATEST":
        yield Objection(
            "starts-at-latest", "It starts at LATEST, so it skips all that is written before it runs."
        )
    elif position == OLDEST:
        yield Objection("position-replayed", f"It starts at the oldest record, so it {_replays(new)}.")
    else:
        yield Objection("position-replayed", f"It delivers everything since {position}, and nothing before.")


def _of_replacement(goal: Goal, live: LivePipe) -> Iterator[Objection]:
    if values := values_only_on(goal, live):
        yield Objection(
            "values-backed-up",
            f"Only the live pipe has {', '.join(values)}. A stopped pipe, {backup_name(goal.name)}, "
            "keeps that until the new one has it. If that pipe cannot be created, nothing is deleted.",
        )


def _has_drifted(goal: Goal, live: LivePipe) -> bool:
    """Whether it differs from the last manifest that was applied, as far as that one's digest can tell."""
    applied = last_applied(goal, live)
    if applied is None or applied.phase != "done" or applied.digest == goal.digest:
        return False
    unknown = goal.ignore or our_start(live) or applied.key or may_hide_patterns(live)
    from_git = {key: live.tags[key] for key in marks.keys_from_git(live.tags)}
    return not unknown and applied_digest(live, from_git) != applied.digest


def _of_state(pipe: PlannedPipe, live: LivePipe, environment: str) -> Iterator[Objection]:
    after = next((change.after for change in pipe.changes if change.path == STATE), None)
    kept = source_traits(live.spec).retention
    if pipe.action == "delete" and not is_queue(live.spec):
        yield Objection("position-lost", "Its position in the stream is deleted with it.")
    if after in ("stopped", "absent"):
        yield Objection("backlog-retention", f"Its source keeps events for {kept}. Older ones are lost.")
    if pipe.goal and pipe.goal.intent == "change-stopped" and not pipe.blocked:
        yield Objection("left-stopped", "It was stopped outside git, and stays stopped.")
    elif after == "running" and not pipe.blocked and stopped_outside(live):
        yield Objection("restarts", "A person or AWS stopped it, perhaps for a reason. This starts it again.")
    effect = what_starting_does(live, environment) if after == "running" and pipe.action != "replace" else ""
    if effect:
        yield Objection("position-lost" if starts_at_latest(live.spec) else "position-replayed", effect)


def _replays(spec: Spec) -> str:
    return f"delivers all that the source has kept for {source_traits(spec).retention}, seen before or not"
