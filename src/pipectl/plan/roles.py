"""The planner of managed roles. A role widens before its pipe changes, and narrows once that has settled."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pipectl.model.clock import format_duration
from pipectl.model.kinds import source_traits
from pipectl.model.live import LivePipe, Operation
from pipectl.model.pipe import BACKUP_SUFFIX, Pipe, backup_name
from pipectl.model.roles import MOST_INLINE_CHARACTERS, LiveRole, ManagedRoles, RoleReading
from pipectl.plan import marks
from pipectl.plan.changes import STATE, Change
from pipectl.plan.facts import Fact, ManagedRole, NeedsOfRole, PipesWithRoles
from pipectl.plan.goal import Goal, fingerprint, goal_of
from pipectl.plan.history import History, read_history
from pipectl.plan.model import Cause, Objection, Proposal
from pipectl.plan.role_steps import (
    RoleGoal,
    is_old,
    is_ours,
    is_same,
    meaning_of,
    next_role_request,
    not_ours,
    permission,
    policy_text,
    statements_for,
)
from pipectl.plan.steps import Finish, Progress, Step, WriteRequest
from pipectl.plan.world import Request, World

# An execution may last 5 minutes. AWS may go on polling for 2 more after a change, or 15 for a broker.
_IN_FLIGHT_SECONDS = 7 * 60
_IN_FLIGHT_SECONDS_OF_A_BROKER = 20 * 60
# A role that is made again is a stranger to the policies that named it, so a revert needs the old one.
_WAY_BACK_SECONDS = 7 * 24 * 3600
_LONGEST_QUEUE_RETENTION = 14 * 24 * 3600


def role_of(world: World, manifest: Pipe) -> Fact[RoleReading] | None:
    """The pipe's managed role and what it needs. None where it has none, or its ARNs are not known yet."""
    roles, name = world.environment.managed_roles, manifest.name
    is_known = world.is_assumed or not manifest.unresolved
    if not (roles and is_known and manifest.state != "absent" and roles.keeps(name, manifest.spec)):
        return None
    role = world.fact(ManagedRole(name, roles.arn(name)))
    needs = world.fact(NeedsOfRole(name, (manifest.spec_digest, manifest.references), roles, manifest))
    if role.state != "known":
        return Fact(role.state, why=role.why)
    return replace(needs, value=needs.value and replace(needs.value, role=role.value))


def plan_roles(
    world: World, request: Request, pipes: dict[str, Proposal], *, removes: bool
) -> list[Objection]:
    """Adds each role's changes to its pipe's. Without `removes`, a role with no manifest is left alone."""
    roles, warnings = world.environment.managed_roles, list[Objection]()
    if roles is None:
        return warnings
    for name, pipe in pipes.items():
        if pipe.pipe and name not in world.live.unreadable and (fact := role_of(world, pipe.pipe)):
            pipes[name] = _kept(world, pipe, pipe.pipe, fact, roles)
    listed = None if request.names else world.fact(PipesWithRoles("", roles.prefix))
    if listed and listed.why:
        warnings.append(
            Objection("role-unread", f"Roles left without a pipe cannot be looked for. {listed.why}")
        )
    in_use = {name for name, pipe in world.live.pipes.items() if roles.keeps(name, pipe.spec)}
    wanted = {name for name, pipe in world.desired.pipes.items() if pipe.state != "absent"}
    names = {*(request.names or (listed and listed.value) or ()), *in_use, *world.memory.vanished}
    # Someone may have given one pipe's role to another.
    lent = {pipe.spec.get("roleArn") for name, pipe in world.live.pipes.items() if name not in in_use}
    lent -= {roles.arn(name) for name in world.backups}
    for name in sorted(n for n in names - world.desired.invalid.keys() if n not in in_use or n not in wanted):
        if roles.arn(name) in lent:
            continue
        if name in wanted:
            pipes |= _without_its_old_role(world, pipes.get(name), roles)
            continue
        question, goal = (
            ManagedRole(name, roles.arn(name), is_leaving=True),
            name in pipes and pipes[name].goal,
        )
        is_gone = world.live.summaries.keys().isdisjoint((name, backup_name(name)))
        if goal and goal.state == "absent" and not name.endswith(BACKUP_SUFFIX):
            pipes[name] = _deleted(pipes[name], goal, world.fact(question), roles)
        elif is_gone and (name in pipes or removes):
            warnings += _left_behind(pipes, name, world.fact(question), roles)
    return warnings


def _without_its_old_role(world: World, pipe: Proposal | None, roles: ManagedRoles) -> dict[str, Proposal]:
    """Deletes the managed role of a pipe that has run with a role of its own for long enough."""
    if not (pipe and pipe.pipe and pipe.live and world.owns(pipe.live)) or pipe.goal or pipe.hold:
        return {}
    is_idle = pipe.action == "none" and not (_is_unsettled(pipe.live) or pipe.pipe.unresolved)
    if (
        not is_idle
        or roles.keeps(pipe.name, pipe.pipe.spec)
        or world.now < _in_flight_until(pipe.live) + _WAY_BACK_SECONDS
    ):
        return {}
    role = world.fact(ManagedRole(pipe.name, roles.arn(pipe.name), is_leaving=True))
    if role.value is None or role.value.has_other_policies:
        return {}
    deletion = _deleted(pipe, _role_only(pipe.pipe, pipe.live, roles), role, roles)
    return {pipe.name: replace(deletion, action="update", cause="unfinished")} if deletion.goal else {}


def _role_only(in_git: Pipe, live: LivePipe, roles: ManagedRoles) -> Goal:
    history = History().with_records_of(read_history(live.tags))
    return replace(goal_of(in_git, roles.owner), basis=fingerprint(live), intent="role-only", history=history)


def role_only_step(goal: Goal, live: LivePipe | None, progress: Progress, now: float) -> Step:
    """Whether the role may still be written, where its pipe has only the history to record."""
    if live and (hold := marks.read_hold(live.tags, now)):
        return Finish("skipped", f"It is {hold}")
    if (live and fingerprint(live)) != goal.basis or (live and live.summary.in_transition):
        return Finish("skipped", "It has changed since the plan was made.")
    history = str(goal.history)
    if (
        live
        and goal.history.digest
        and not progress.accepted(Operation.TAG)
        and live.tags.get(marks.HISTORY, history) != history
    ):
        arguments = {"resourceArn": live.summary.arn, "tags": {marks.HISTORY: history}}
        return WriteRequest(Operation.TAG, arguments, (f"metadata.tags.{marks.HISTORY}",))
    return Finish("succeeded")


def _kept(
    world: World, pipe: Proposal, in_git: Pipe, fact: Fact[RoleReading], roles: ManagedRoles
) -> Proposal:
    changing, live, now = changes_spec(pipe), pipe.live, world.now
    # A pipe that is adopted or stopped as it is keeps the role as it is.
    is_as_it_is = pipe.is_stop_alone or (pipe.goal and pipe.goal.intent == "adopt-as-is")
    if is_as_it_is or not (needs_role(pipe) or pipe.action == "none"):
        return pipe
    if (reading := fact.value) is None:
        unread = Objection("role-unread", f"What its role needs cannot be read. {fact.why}")
        return _with_notices(replace(pipe, role=fact), [unread] if fact.why and not needs_role(pipe) else [])
    role, needs = reading.role, reading.needs
    retires = changing or live is None or _is_unsettled(live) or pipe.name in world.backups
    narrows_at = _in_flight_until(live) if live else now
    # A backup pipe runs as the same role.
    has_backup = pipe.action == "replace" or pipe.name in world.backups
    goal = RoleGoal(
        roles.arn(pipe.name),
        roles.boundary,
        needs.trust_with_backup if has_backup else needs.trust,
        needs.statements,
        retires,
        retires or now < narrows_at,
        needs.source_retention or _LONGEST_QUEUE_RETENTION,
    )
    if refusal := _refusal(goal, reading, roles, now):
        pipe = replace(pipe, role=fact, role_refusal=refusal)
        return pipe if needs_role(pipe) else _with_notices(pipe, [Objection("role-unusable", refusal)])
    pipe = _with_notices(pipe, _notices(pipe, goal, reading, narrows_at - now, now))
    has_writes = next_role_request(goal, role, pipe.name, roles.owner, now) is not None
    changes = tuple(_changes(goal, role, now)) if has_writes else ()
    if pipe.action != "none":
        with_role = pipe.goal and replace(pipe.goal, role=goal)
        return replace(pipe, changes=(*pipe.changes, *changes), goal=with_role, role=fact)
    if not has_writes or live is None or live.summary.in_transition:
        return pipe
    own = replace(pipe.goal or _role_only(in_git, live, roles), role=goal)
    return replace(pipe, action="update", cause=_cause(goal, reading), changes=changes, goal=own, role=fact)


def changes_spec(pipe: Proposal) -> bool:
    repairs = pipe.action == "update" and pipe.cause == "failed"
    return repairs or pipe.action in ("create", "replace") or any(change.in_spec for change in pipe.changes)


def needs_role(pipe: Proposal) -> bool:
    return changes_spec(pipe) or any(
        change.path == STATE and change.after == "running" for change in pipe.changes
    )


def _is_unsettled(live: LivePipe) -> bool:
    applied = marks.read_applied(live.tags)
    return live.summary.failed or live.summary.in_transition or applied is None or applied.phase != "done"


def _in_flight_until(live: LivePipe) -> float:
    is_quick = not source_traits(live.spec).is_broker
    changed = max(live.summary.modified, read_history(live.tags).at)
    return changed + (_IN_FLIGHT_SECONDS if is_quick else _IN_FLIGHT_SECONDS_OF_A_BROKER)


def _with_notices(pipe: Proposal, notices: Iterable[Objection]) -> Proposal:
    return replace(pipe, warnings=(*pipe.warnings, *added)) if (added := tuple(notices)) else pipe


def _refusal(goal: RoleGoal, reading: RoleReading, roles: ManagedRoles, now: float) -> str | None:
    if reading.role and not is_ours(reading.role, goal.arn, roles.owner):
        return not_ours(reading.role, roles.owner)
    if not reading.boundary_exists:
        return f"The boundary {goal.boundary} does not exist. `pipectl iam --boundary` prints one to create."
    if (size := len(policy_text(statements_for(goal, reading.role, now)))) > MOST_INLINE_CHARACTERS:
        return (
            f"Its role's policy would take {size:,} characters, with what earlier versions of the pipe still "
            f"need, and IAM takes {MOST_INLINE_CHARACTERS:,}."
        )
    return None


def beyond_boundary(reading: RoleReading) -> str:
    return f"The permissions boundary does not allow {', '.join(reading.needs.beyond_boundary)}."


def _notices(
    pipe: Proposal, goal: RoleGoal, reading: RoleReading, left: float, now: float
) -> Iterator[Objection]:
    if reading.needs.beyond_boundary:
        yield Objection("role-boundary", beyond_boundary(reading))
    if reading.needs.unknown and changes_spec(pipe):
        message = f"If {', '.join(reading.needs.unknown)} has a customer key, the role's policy lacks it."
        yield Objection("role-key-unknown", message)
    if reading.role is None and pipe.live and pipe.live.spec.get("roleArn") == goal.arn:
        message = (
            "Its role is created again. A resource's or a key's policy that named it must be saved again."
        )
        yield Objection("role-recreated", message)
    if any("Until" not in each["Sid"] for each in statements_for(goal, reading.role, now) if is_old(each)):
        when = "once no event from before can be in flight" if goal.retires else f"in {format_duration(left)}"
        yield Objection("role-narrows-later", f"The role's old permissions can go {when}.")


def _changes(goal: RoleGoal, role: LiveRole | None, now: float) -> Iterator[Change]:
    if role is None:
        yield Change(("role",), None, goal.arn)
    elif not is_same(role.trust, goal.trust):
        yield Change(("role", "trust"), _trusted(role.trust), _trusted(goal.trust))
    if role is None or role.boundary != goal.boundary:
        yield Change(("role", "boundary"), role and role.boundary, goal.boundary)
    staying = set(map(meaning_of, statements_for(goal, role, now)))
    live = role.statements or () if role else ()
    before = {
        str(each.get("Sid", index)): permission(each)
        for index, each in enumerate(live)
        if not (is_old(each) and meaning_of(each) in staying)
    }
    after = {each["Sid"]: permission(each) for each in goal.statements}
    for sid in after | before:
        if before.get(sid) != after.get(sid):
            yield Change(("role", "policy", sid), before.get(sid), after.get(sid))


def _trusted(trust: object) -> str:
    match trust:
        case {"Statement": [{"Principal": who, "Condition": {"StringEquals": {"aws:SourceArn": arns}}}]} if (
            list(who) == ["Service"]
        ):
            return " ".join(arns if isinstance(arns, list) else [arns])
        case _:
            return json.dumps(trust)


def _cause(goal: RoleGoal, reading: RoleReading) -> Cause:
    role = reading.role
    if role is None or role.boundary is None:
        return "drift"
    current = [statement for statement in role.statements or () if not is_old(statement)]
    trusts = (reading.needs.trust, reading.needs.trust_with_backup)
    if not (is_same(current, goal.statements) and any(is_same(role.trust, each) for each in trusts)):
        return "drift"
    return "unfinished" if role.boundary == goal.boundary else "git"


def _deleted(pipe: Proposal, goal: Goal, fact: Fact[LiveRole | None], roles: ManagedRoles) -> Proposal:
    arn = roles.arn(pipe.name)
    if fact.state == "known":
        if fact.value is None or not is_ours(fact.value, arn, roles.owner):
            return pipe
        pipe = _with_notices(pipe, _others_policies(fact.value))
    changes = (*pipe.changes, Change(("role",), arn, None))
    return replace(pipe, changes=changes, goal=replace(goal, role=RoleGoal(arn, roles.boundary)))


def _others_policies(role: LiveRole) -> Iterator[Objection]:
    if role.has_other_policies:
        message = f"{role.arn} has policies that are not pipectl's, so it stays until they are taken off."
        yield Objection("role-kept", message)


def _left_behind(
    pipes: dict[str, Proposal], name: str, fact: Fact[LiveRole | None], roles: ManagedRoles
) -> Iterator[Objection]:
    """Deletes a role whose pipe is gone, or never came, and that git does not ask for."""
    if fact.why:
        yield Objection("role-unread", f"The role of {name}, which is gone, cannot be read. {fact.why}")
    elif (role := fact.value) and is_ours(role, roles.arn(name), roles.owner):
        if role.has_other_policies and role.statements is None:
            yield from _others_policies(role)
        else:
            pipe = replace(pipes.get(name, Proposal(name, removed=True)), action="delete", cause="unfinished")
            pipes[name] = _deleted(pipe, Goal(name, roles.owner, "absent", intent="role-only"), fact, roles)
