"""Rules that keep pipectl to its own pipes, and out of the way of people and other writers."""

import re

from pipectl.model.clock import format_duration, time_text
from pipectl.model.sources import source_of
from pipectl.plan import marks, reasons
from pipectl.plan.approvals import has_replaced, token_for
from pipectl.plan.changes import STATE
from pipectl.plan.condition import run_state, stopped_outside
from pipectl.plan.creations import last_sighting
from pipectl.plan.goal import applied_digest
from pipectl.plan.history import read_history
from pipectl.plan.model import Objection, Proposal, Proposals
from pipectl.plan.order import last_ours, was_applied
from pipectl.plan.proposals import stays_stopped
from pipectl.plan.rules.registry import Objections, about, rule, rule_for_each
from pipectl.plan.world import Request, World

# How long the controller leaves a pipe to the `apply` that has stopped or deleted it in order to replace it.
_APPLY_GRACE_SECONDS = 60


def not_ours(world: World, pipe: Proposal) -> Objection | None:
    """Why a live pipe of this name cannot simply be taken on, or None."""
    live, manifest = pipe.live, pipe.pipe
    if not (live and manifest and pipe.action in ("adopt", "delete")) or world.owns(live):
        return None
    other, summary = marks.read_owner(live.tags), live.summary
    seen = (*(pipe.desired_digest or ()), summary.created, run_state(summary), applied_digest(live, {}))
    if other and pipe.action == "delete":
        return Objection("other-owner", f"It belongs to {other}.", "Delete it there.")
    if other:
        token = token_for(world, pipe.name, "takeover", seen, other)
        return Objection("other-owner", f"It belongs to {other}.", approval=token)
    if pipe.action == "delete" or not manifest.lifecycle.adopt:
        adopt = "To take it on, add `lifecycle: {adopt: true}` to its spec."
        advice = "Delete it with the tool that made it." if pipe.action == "delete" else adopt
        return Objection("unowned", "A pipe of this name exists, and pipectl does not own it.", advice)
    if summary.failed or any(
        c.in_spec or c.path == STATE or (c.before and c.path[0] != "role") for c in pipe.changes
    ):
        message, token = (
            "The pipe to adopt differs from its manifest.",
            token_for(world, pipe.name, "adopt", seen),
        )
        return Objection("adoption-differs", message, "Make the manifest match.", token)
    return None


@rule_for_each
def owned(world: World, request: Request, pipe: Proposal) -> Objections:
    yield from filter(None, [not_ours(world, pipe)])


@rule
def nothing_to_adopt(world: World, request: Request, proposals: Proposals) -> Objections:
    """Objects to a pipe to adopt that does not exist, beside a stranger on its source. It is misnamed."""
    to_adopt = [(p, p.pipe) for p in proposals.active if p.is_new and p.pipe and p.pipe.lifecycle.adopt]
    others = (pipe for name, pipe in world.live.pipes.items() if to_adopt and name not in proposals.by_name)
    strangers = {source_of(pipe.spec): pipe.summary for pipe in others if not world.owns(pipe)}
    for pipe, manifest in to_adopt:
        if (other := strangers.get(source_of(manifest.spec))) and not has_replaced(world, request, pipe.name):
            yield Objection(
                "nothing-to-adopt",
                f"There is no such pipe to adopt, and {other.name} reads its source, so both would get its "
                "events.",
                "If that is the pipe, use its name.",
                token_for(world, pipe.name, "create", pipe.desired_digest, other.created),
                pipe=pipe.name,
            )


def is_hotfix(request: Request, proposals: Proposals) -> bool:
    """Whether the changes are a hotfix. With several and no name, nothing says which one is."""
    return bool(request.hotfix and (request.names or sum(p.action != "none" for p in proposals.active) == 1))


@rule
def held(world: World, request: Request, proposals: Proposals) -> Objections:
    for pipe in () if is_hotfix(request, proposals) else proposals.active:
        if pipe.hold and pipe.live and pipe.action != "none":
            stopped = bool(pipe.pipe and pipe.pipe.state == "running" and stopped_outside(pipe.live))
            yield from about(pipe.name, [reasons.held(world.typed(pipe.name), pipe.hold, stopped=stopped)])


@rule_for_each
def stopped_by_a_person(world: World, request: Request, pipe: Proposal) -> Objections:
    """Objects to starting a pipe that was stopped outside git, or to a replacement that would run."""
    is_replaced = pipe.action == "replace" and pipe.cause != "requested"
    is_restarted = (
        is_replaced and pipe.goal and pipe.live and stays_stopped(world, request, pipe.goal, pipe.live)
    )
    if not (is_restarted or (pipe.action == "start" and pipe.goal is None)):
        return
    typed, reason = world.typed(pipe.name), pipe.state_reason
    advice = (
        f"To start it, {reasons.run(reasons.release_command(typed, start=True))}. To keep it stopped, and "
        f"only here, add `overrides: {{{world.environment.name}: {{state: stopped}}}}` to its manifest."
    )
    if reason == reasons.ROUTINE_REASON:
        yield Objection("stopped-outside", "It was stopped by a person or a tool, and not by git.", advice)
    else:
        message = f"It was stopped by a person or by AWS, and not by git.{reason and ' AWS says: '}{reason}"
        yield Objection(
            "stopped-outside", message, f"{advice} If AWS stopped it, {reasons.try_doctor(typed)}"
        )


@rule_for_each
def self_heal_off(world: World, request: Request, pipe: Proposal) -> Objections:
    goal, live = pipe.goal, pipe.live
    if not (request.unattended and goal and live and pipe.pipe) or pipe.pipe.lifecycle.self_heal:
        return
    heals = pipe.action in ("update", "start", "stop") and pipe.cause in ("drift", "failed")
    if heals and was_applied(goal, live):
        advice = (
            f"Put the change in git, or to undo it, {reasons.run(f'pipectl apply {world.typed(pipe.name)}')}."
        )
        yield Objection(
            "self-heal-off", "It was changed outside git, and lifecycle.selfHeal is false.", advice
        )


@rule_for_each
def being_replaced(world: World, request: Request, pipe: Proposal) -> Objections:
    if not (
        request.unattended and pipe.earlier and read_history(pipe.earlier.tags).replacing.startswith("apply")
    ):
        return
    summary = pipe.earlier.summary
    if pipe.predecessor and (last := last_sighting(world, pipe.name, pipe.predecessor)):
        # With the token in git, the controller would create the same pipe as `apply` does.
        waits = world.now - last.lasted_until < _APPLY_GRACE_SECONDS and not has_replaced(
            world, request, pipe.name
        )
    else:
        is_recent = summary.in_transition or world.now - summary.modified < _APPLY_GRACE_SECONDS
        waits = is_recent and pipe.action in ("update", "start", "stop") and not pipe.removed
    if waits:
        advice = "If that apply does not go on within a minute, git governs again."
        yield Objection("being-replaced", "A pipectl apply has begun to replace it.", advice)


@rule_for_each
def contested(world: World, request: Request, pipe: Proposal) -> Objections:
    """Backs off from a fight. The count is on the pipe, so it holds across restarts and runs from cron."""
    past = last_ours(world, pipe) if request.unattended and pipe.undoes and pipe.goal else None
    if past is None or world.now >= (history := read_history(past.tags)).backs_off_until:
        return
    whole = {"create": ["whether it exists"], "adopt": ["its owner tag"]}
    fields = whole.get(pipe.action) or [change.field for change in pipe.changes]
    can_ignore = all(re.fullmatch(r"(?!state$|tags\b|role\b)[\w.]+", field) for field in fields)
    ignore = f", or add `lifecycle: {{ignore: [{', '.join(fields)}]}}` to its spec" if can_ignore else ""
    yield Objection(
        "contested",
        f"Something else keeps changing {', '.join(fields)}. "
        f"pipectl backs off for {format_duration(history.delay)}.",
        f"Stop the other writer{ignore}. Next try: {time_text(history.backs_off_until)}.",
    )
