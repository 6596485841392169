"""Rules about what cannot be read or written: a manifest, a fact, a pipe or its role."""

from dataclasses import replace

from pipectl.model.clock import time_text
from pipectl.model.codes import codes_of
from pipectl.plan import marks, reasons
from pipectl.plan.approvals import token_for
from pipectl.plan.condition import may_hide_patterns
from pipectl.plan.model import Objection, Proposal, Proposals
from pipectl.plan.roles import needs_role
from pipectl.plan.rules.registry import Objections, about, awaiting, rule, rule_for_each, unless_known
from pipectl.plan.world import Request, World


@rule
def invalid(world: World, request: Request, proposals: Proposals) -> Objections:
    for name, problems in world.desired.invalid.items():
        if name in proposals.by_name and not proposals.by_name[name].goal:
            first = min(problems)
            message = f"Its manifest has an error, so it is left as it is. {first.position}: {first.message}"
            # Only a policy makes an error of a warning.
            by_policy = (
                first.code == "policy-violation" or codes_of("problem")[first.code].severity != "error"
            )
            advice = first.fix or "Run `pipectl validate` for the details."
            yield Objection("policy-violation" if by_policy else "invalid", message, advice, pipe=name)


@rule
def unreadable(world: World, request: Request, proposals: Proposals) -> Objections:
    for name in world.live.unreadable.keys() & proposals.by_name.keys() & world.desired.pipes.keys():
        yield from about(name, [reasons.unreadable(world.live.unreadable[name].message)])


@rule
def unresolved(world: World, request: Request, proposals: Proposals) -> Objections:
    for pipe in () if world.is_assumed else proposals.by_name.values():
        if pipe.goal or not (pipe.pipe and pipe.references and (fields := pipe.pipe.unresolved)):
            continue
        if lasting := [field for field in fields if not field.is_awaited]:
            said = (
                f"{f.reference} cannot be resolved: {str(f.unresolved).removesuffix('.')}." for f in lasting
            )
            advice = "Correct the reference, or what it names. Until then it can only be stopped or deleted."
            yield Objection("unresolved", " ".join(dict.fromkeys(said)), advice, pipe=pipe.name)
        else:
            error = "" if fields[0].is_awaited == "pending" else str(fields[0].unresolved)
            yield from about(
                pipe.name, [awaiting(f"It waits to learn the value of {fields[0].reference}.", error)]
            )


@rule_for_each
def facts_are_known(world: World, request: Request, pipe: Proposal) -> Objections:
    for question in pipe.rests_on if pipe.action != "none" else ():
        yield from unless_known(question, world.fact(question))


@rule_for_each
def role_is_usable(world: World, request: Request, pipe: Proposal) -> Objections:
    if not (pipe.role and needs_role(pipe)):
        return
    if pipe.role.state == "pending":
        yield replace(awaiting("Its role is still being read."), code="role-pending")
    elif pipe.role.state == "failed":
        yield awaiting("What its role needs cannot be read.", pipe.role.why)
    elif pipe.role.state == "denied":
        yield reasons.unreadable(f"What its role needs cannot be read. {pipe.role.why}")
    elif pipe.role_refusal:
        yield Objection(
            "role-unusable", pipe.role_refusal, "Fix that, or give the pipe a roleArn of your own."
        )


@rule_for_each
def too_many_tags(world: World, request: Request, pipe: Proposal) -> Objections:
    goal, live = pipe.goal, pipe.live
    if not (goal and live and goal.keeps_a_pipe) or pipe.is_stop_alone:
        return
    others = marks.counted_keys(live.tags) - marks.own_keys(live.tags, goal.owner)
    # The history is left out where there is no room for it, unless it has a start.
    needed = {marks.OWNER, marks.APPLIED, marks.KEYS, *([marks.HISTORY] if goal.history.start else [])}
    if (count := len(others | goal.tags.keys() | needed)) > marks.MOST_TAGS:
        message = f"With pipectl's own it would have {count} tags, and AWS allows {marks.MOST_TAGS}."
        yield Objection("too-many-tags", message, "Remove tags from the manifest or from the pipe.")


@rule_for_each
def rollback_failed(world: World, request: Request, pipe: Proposal) -> Objections:
    state, name = pipe.summary.current_state if pipe.summary else "", world.typed(pipe.name)
    is_stuck = pipe.action == "delete" and state == "DELETE_ROLLBACK_FAILED" and pipe.cause != "requested"
    if pipe.goal and "ROLLBACK" in state and (is_stuck or pipe.action in ("update", "start", "stop")):
        yield Objection(
            "rollback-failed",
            f"It is {state}, which pipectl does not try to repair. {pipe.state_reason}".strip(),
            f"{reasons.try_doctor(name)} Fix it, then {reasons.run(f'pipectl apply --replace {name}')}.",
        )


@rule_for_each
def hidden_fields(world: World, request: Request, pipe: Proposal) -> Objections:
    goal, live = pipe.goal, pipe.live
    if not (goal and live and may_hide_patterns(live)) or pipe.is_stop_alone or not goal.keeps_a_pipe:
        return
    # A replacement carries an ignored filter over from the old pipe, so it must be readable.
    relies = goal.intent.startswith("change") or (goal.intent == "replace" and goal.ignore)
    if relies and (applied := marks.read_applied(live.tags)) and applied.has_patterns:
        yield Objection(
            "hidden-fields",
            "It is encrypted, and reads back without the filters or templates that were applied.",
            "Grant pipectl kms:Decrypt on its key. Approve only if they really were removed.",
            token_for(world, goal.name, "update", (goal.digest, live.summary.created, live.summary.modified)),
        )


@rule_for_each
def retry_wait(world: World, request: Request, pipe: Proposal) -> Objections:
    last = world.memory.setbacks.get(pipe.name)
    if pipe.goal and last and world.now < last.retry_at and last.desired_key == pipe.desired_key:
        advice = f"The next try is at {time_text(last.retry_at)}, or when its manifest changes."
        yield Objection("retry-wait", last.message, advice)
