"""Rules about when a change may go: after newer commits, after its rollout, and once enough has been read."""

from math import ceil

from pipectl.model.clock import format_duration, time_text
from pipectl.model.paths import value_at
from pipectl.model.sources import source_of
from pipectl.plan.approvals import RISK, grants, token_for
from pipectl.plan.facts import Counterparts, IsBehind, RolloutWait
from pipectl.plan.history import read_history
from pipectl.plan.model import ROLLOUT_HALTED, ROLLOUT_WAITING, Objection, Proposal, Proposals
from pipectl.plan.order import generation, is_familiar, lasting_generation, overwritten_commit
from pipectl.plan.rules.ownership import is_hotfix
from pipectl.plan.rules.registry import (
    Objections,
    about,
    also_when_saved,
    awaiting,
    rule,
    rule_for_each,
    unless_known,
)
from pipectl.plan.world import Request, World

# The rules allow for pipes that cannot be read, but with many of them a change to all could trickle
# past a rule that counts, a few pipes in each pass.
_FEW_UNREAD = 3
_TOO_FEW_FOR_A_MASS_CHANGE = 2


@rule_for_each
def older_commit(world: World, request: Request, pipe: Proposal) -> Objections:
    commit = None if request.hotfix or is_leftover(pipe) else world.commit
    if not (commit and (other := overwritten_commit(pipe, commit))):
        return
    applied = f"It was last changed by commit {other.id} of {time_text(other.time)}"
    if world.follows_ref:
        # A controller's ref is the truth, so it rolls back. But a delete cannot be taken back.
        if pipe.action == "delete" and pipe.summary and min(other.time, pipe.summary.created) > commit.time:
            message = f"{applied}, and was created after the commit that says it is absent."
            yield Objection("older-commit", message, "Run `git pull` to catch up.", RISK)
        return
    fact = world.fact(question := IsBehind(pipe.name, commit, other))
    yield from unless_known(question, fact)
    message = f"{applied}, which is newer than these manifests."
    if fact.value and request.unattended:
        yield Objection("older-commit", message, "It is left alone until git can be fetched again.")
    elif fact.value:
        yield Objection("older-commit", message, "Run `git pull` to catch up.", RISK)


def is_leftover(pipe: Proposal) -> bool:
    """Whether it only clears away a backup pipe or a role."""
    return pipe.action == "delete" and pipe.cause == "unfinished"


def is_new_from_git(pipe: Proposal) -> bool:
    """Whether it brings in a change. A heal, the way back and the rest of a change that has begun do not."""
    if pipe.goal is None or pipe.action == "none" or pipe.cause == "reference" or is_leftover(pipe):
        return False
    only_adopts = pipe.action == "adopt" and not any(change.in_spec for change in pipe.changes)
    has_begun = pipe.live is not None and read_history(pipe.live.tags).is_replacing_with(pipe.goal.digest)
    return not (only_adopts or has_begun or is_familiar(pipe))


@also_when_saved
@rule
def frozen(world: World, request: Request, proposals: Proposals) -> Objections:
    """Holds changes from git back in a freeze. A stop goes ahead, alone if it comes with an edit."""
    until, reason = world.now, ""
    # One freeze may begin before another has ended.
    while freeze := next((each for each in world.environment.freezes if each.covers(until)), None):
        until, reason = freeze.until, reason or freeze.reason
    for pipe in proposals.active if until > world.now and not is_hotfix(request, proposals) else ():
        if pipe.goal and pipe.action != "stop" and is_new_from_git(pipe):
            message = (
                f"{world.environment.name} is frozen until {time_text(until)}: {reason.removesuffix('.')}."
            )
            change = pipe.goal.state, pipe.goal.digest, lasting_generation(pipe)
            token = token_for(world, pipe.name, "frozen", *change)
            yield Objection("frozen", message, "It goes ahead by itself then.", token, until, pipe.name)


@rule
def rollout(world: World, request: Request, proposals: Proposals) -> Objections:
    if (setting := world.environment.rollout) is None or is_hotfix(request, proposals):
        return
    earlier, waiting = " and ".join(setting.after), {}
    for pipe in filter(is_new_from_git, proposals.active):
        if not (pipe.goal and pipe.pipe and pipe.goal.state == "running"):
            continue
        token = token_for(world, pipe.name, "rollout", pipe.goal.state, pipe.goal.digest, generation(pipe))
        wait: RolloutWait | None = RolloutWait(f"It waits until {earlier} has been read.")
        is_skipped = grants(world, request, pipe.name, token, [ROLLOUT_WAITING])
        if request.unmerged:
            wait = RolloutWait(
                f"It waits until this pipe has run well in {earlier} for {format_duration(setting.soak)}."
            )
        elif not is_skipped:
            fact = world.fact(Counterparts(pipe.name, pipe.desired_digest, setting, pipe.pipe, pipe.live))
            wait = fact.value if fact.state == "known" else wait
        if wait and request.unmerged:
            yield Objection(ROLLOUT_WAITING, wait.message, pipe=pipe.name, is_waived=True)
        elif wait:
            yield from about(pipe.name, [_waiting(wait, token, world.now)])
        if wait and not (wait.is_halted or is_skipped) and pipe.action == "create" and not pipe.unit:
            waiting[source_of(pipe.goal.spec)] = pipe.name
    # A stop never waits, though the new pipe that is to take over from it does.
    for pipe in proposals.active if waiting else ():
        if pipe.live and pipe.ends and (new := waiting.get(source_of(pipe.live.spec))):
            message = (
                f"It stops now, and {new} reads its source only after the rollout. If that pipe is to take "
                "over, remove this manifest instead. That makes it a rename, in which this pipe runs "
                "until then."
            )
            yield Objection("rollout-gap", message, pipe=pipe.name, is_waived=True)


def _waiting(wait: RolloutWait, token: str, now: float) -> Objection:
    if wait.is_halted:
        return Objection(
            ROLLOUT_HALTED, wait.message, f"{wait.detail} Fix the change or revert it.".lstrip(), token
        )
    left = format_duration(60 * max(1, ceil((wait.until - now) / 60)))
    advice = f"About {left} is left, until {time_text(wait.until)}. " * bool(wait.until) + wait.detail
    return Objection(ROLLOUT_WAITING, wait.message, advice.strip(), token, wait.until)


@rule
def others_are_read(world: World, request: Request, proposals: Proposals) -> Objections:
    """Lets only that work begin which is right whatever the unread pipes turn out to be."""
    if not (unread := world.live.pending):
        return
    known = [proposals.by_name[name] for name in unread if name in proposals.by_name]
    # The rules against renames and second readers compare the pipes on one source.
    sources = {world.live.summaries[name].source for name in unread}.union(*map(_sources, known))
    stops = {p.name for p in proposals.active if p.ends and p.action != "delete" and not p.unit}
    unread_stops = sum(
        p.pipe.state != "running" and p.summary.current_state == "RUNNING"
        for p in known
        if p.pipe and p.summary
    )
    # The rule against a mass change counts the unread pipes that git stops, but cannot count removed ones.
    are_many = len(unread) > _FEW_UNREAD
    may_be_mass = (
        are_many and len(known) < len(unread) and len(stops) + unread_stops > _TOO_FEW_FOR_A_MASS_CHANGE
    )
    message = "It waits until the other pipes have been read."
    for pipe in proposals.active:
        is_stop = pipe.action == "stop" and pipe.name in stops
        is_near = not sources.isdisjoint(_sources(pipe)) and not (is_stop and not pipe.removed)
        if pipe.name in stops and may_be_mass:
            yield Objection("count-pending", message, awaiting("").how_to_unblock, pipe=pipe.name)
        elif pipe.goal and (is_near or (are_many and not is_stop)):
            yield from about(pipe.name, [awaiting(message)])


def _sources(pipe: Proposal) -> set[str]:
    in_git = value_at(pipe.pipe.spec, ("source", "arn")) if pipe.pipe else None
    return {source for source in (in_git, pipe.summary and pipe.summary.source) if source}
