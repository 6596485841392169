"""Rules that keep a pipe from missing a part of its stream, and from running where it cannot deliver."""

from math import ceil

from pipectl.model.clock import time_text
from pipectl.model.kinds import source_traits
from pipectl.model.meaning import digest
from pipectl.model.paths import value_at
from pipectl.model.pipe import Spec
from pipectl.plan.approvals import RISK, has_replaced, token_for
from pipectl.plan.changes import STATE
from pipectl.plan.creations import past_of_its_name
from pipectl.plan.facts import Obstacles
from pipectl.plan.model import Objection, Proposal
from pipectl.plan.order import generation, is_familiar
from pipectl.plan.positions import position_of, starts_at_latest
from pipectl.plan.queues import new_spec
from pipectl.plan.rules.registry import Objections, also_when_saved, rule_for_each, unless_known
from pipectl.plan.world import Request, World

_LONGEST_REPLAY = 75 * 60
# Long enough for the pipeline that makes a queue, when it was merged together with the pipe.
_PATIENCE_SECONDS = 15 * 60
_ENDS = (("target", "arn"), ("enrichment", "arn"), ("source", "deadLetterConfig", "arn"), ("roleArn",))


@also_when_saved
@rule_for_each
def position_lost(world: World, request: Request, pipe: Proposal) -> Objections:
    """Objects to creating a stream pipe that ran lately, where it cannot go on from there."""
    goal = pipe.goal
    if (
        not (goal and goal.intent == "create")
        or pipe.earlier
        or goal.history.start
        or (goal.has_backup and not goal.history.lost)
        or goal.after
    ):
        return
    if (question := past_of_its_name(goal.name, goal.spec)) is None:
        return
    if not pipe.rests_on:  # it comes from a saved plan
        yield from unless_known(question, world.fact(question))
    if (progress := world.fact(question).value) and progress.last_run:
        harm = (
            "skips what was written since"
            if starts_at_latest(goal.spec)
            else "repeats what that one delivered"
        )
        message = (
            f"A pipe of this name had events until {time_text(progress.last_run)}, and its position was "
            f"deleted with it. This one starts at {position_of(goal.spec)}, so it {harm}."
        )
        token = token_for(world, goal.name, "position-lost", goal.digest, progress.last_run // 3600)
        yield Objection("position-lost", message, approval=token)


@rule_for_each
def long_replay(world: World, request: Request, pipe: Proposal) -> Objections:
    if pipe.goal and pipe.replay_seconds > _LONGEST_REPLAY and not pipe.goal.leave_stopped:
        message = (
            f"Up to {ceil(pipe.replay_seconds / 3600)} hours of the stream may arrive twice. The old pipe, "
            "or another reader of the stream, was that far behind."
        )
        advice = "To start elsewhere, give the manifest a new startingPositionTimestamp."
        yield Objection("long-replay", message, advice, RISK, is_waived=pipe.finishes_replacement)


@also_when_saved
@rule_for_each
def cannot_deliver(world: World, request: Request, pipe: Proposal) -> Objections:
    """Holds a change back until what it needs exists, so that a pipe and its queue can merge in any order."""
    goal, live = pipe.goal, pipe.live
    if not (goal and goal.state == "running" and pipe.action != "none") or goal.leave_stopped:
        return
    if pipe.finishes_replacement and has_replaced(world, request, pipe.name):
        return  # Its token covered this, and no longer fits now that the pipe is gone.
    spec = new_spec(pipe)
    starts = pipe.action == "create" or any(change.path == STATE for change in pipe.changes)
    before = live.spec if live and not starts else None
    is_moved = before and any(value_at(spec, path) not in (None, value_at(before, path)) for path in _ENDS)
    if not (is_moved or (_discards_failures(spec) and not (before and _discards_failures(before)))):
        return
    before = before if is_moved else None
    roles = world.environment.managed_roles  # which a saved plan does not have
    is_managed = bool(goal.role or (roles and roles.keeps(pipe.name, spec)))
    fact = world.fact(question := Obstacles(pipe.name, digest(spec, before), spec, before, is_managed))
    # A heal or the way back waits for no read.
    if not (is_moved and is_familiar(pipe)):
        yield from unless_known(question, fact)
    if fact.value:
        since = min(fact.since, world.commit.time if world.commit else fact.since)
        yield Objection(
            "cannot-deliver",
            f"It could not deliver: {'; '.join(fact.value)}.",
            "It goes ahead by itself once that is mended.",
            token_for(world, pipe.name, "cannot-deliver", goal.digest, generation(pipe)),
            is_overdue=world.now - since > _PATIENCE_SECONDS,
        )


def _discards_failures(spec: Spec) -> bool:
    source = spec["source"]
    limits = (source.get(name, -1) for name in ("maximumRetryAttempts", "maximumRecordAgeInSeconds"))
    gives_up = source_traits(spec).dead_letters == "pipe" and any(limit != -1 for limit in limits)
    return gives_up and not value_at(source, ("deadLetterConfig", "arn"))
