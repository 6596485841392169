"""Checks the permissions of a pipe's role, and of the credentials that run pipectl."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import replace

from pipectl.aws.account import Account, Fault, distrust
from pipectl.aws.connection import Connection
from pipectl.aws.errors import AwsError
from pipectl.aws.identities import Identity, list_roles, read_identity
from pipectl.doctor.report import Check, not_read
from pipectl.iam.dependencies import Resources
from pipectl.iam.evaluation import AccessRequest, Answer, Principal, requests_of, trusts_pipe
from pipectl.iam.managed import needs_of
from pipectl.iam.policy import Statement, name_of, policy_document
from pipectl.iam.role import role_statements
from pipectl.model.arn import parse_arn
from pipectl.model.names import some
from pipectl.model.pipe import Spec
from pipectl.model.roles import ManagedRoles, description_for

_EVERYTHING = {"Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}


def check_role(
    pipe: str, spec: Spec, account: Account, found: Resources, roles: ManagedRoles | None
) -> Iterator[Check]:
    if roles and roles.keeps(pipe, spec):
        yield from _managed_role(pipe, spec, account, found, roles)
    else:
        yield from _live_role(pipe, spec, account, found)


def _managed_role(
    pipe: str, spec: Spec, account: Account, found: Resources, roles: ManagedRoles
) -> Iterator[Check]:
    """The role as `apply` would make it, and then the live one if there is one."""
    try:
        boundary = account.boundary(roles.boundary)
        exists = account.identity("role", name_of(spec["roleArn"])) is not None
    except AwsError as error:
        yield not_read("role", "the role", error)
        return
    fix = "`pipectl iam --boundary` prints a boundary that fits the project's pipes."
    if boundary is None:
        yield Check("role-boundary", "problem", f"{roles.boundary} does not exist", fix)
    elif beyond := needs_of(pipe, spec, roles, found, boundary).beyond_boundary:
        yield Check("role-boundary", "problem", f"the boundary does not allow {', '.join(beyond)}", fix)
    elif exists:
        for check in _live_role(pipe, spec, account, found):
            # Such a fix tells how to edit a role, and pipectl would undo the edit.
            yield (
                replace(check, fix=f"`pipectl apply {pipe}` updates the role.")
                if "pipectl iam" in check.fix
                else check
            )
    else:
        yield Check("role", "ok", f"pipectl will create {spec['roleArn']}")
        planned = Principal(spec["roleArn"], [policy_document(role_statements(spec, found))], boundary)
        yield from _permissions(pipe, spec, account, planned, found)


def check_role_path(roles: ManagedRoles, connection: Connection, pool: Executor) -> Check:
    """Finds other roles under the path, since pipectl may pass any role there, whatever its boundary."""
    try:
        listed = dict(pair for pair in list_roles(connection, roles.path) if not roles.pipe_of(*pair))
        read = list(pool.map(lambda arn: read_identity(connection, "role", name_of(arn)), listed))
    except AwsError as error:
        return not_read("role-path", f"the roles under {roles.path}", error)
    # Environments may share a path, and those that share the boundary too gain nothing by it.
    others = [
        role
        for role, description in zip(read, listed.values(), strict=True)
        if role and not (role.boundary_arn == roles.boundary and description.startswith(description_for("")))
    ]
    if not others:
        return Check("role-path", "ok", f"{roles.path} holds only managed roles")
    unbounded = [role for role in others if not role.boundary_arn]
    held = some([role.arn for role in (*unbounded, *(role for role in others if role.boundary_arn))], 1)
    message = f"{roles.path} also holds {held}, and whoever can merge may give a pipe any role there"
    fix = "Move the others out of the path, or set roles.path to one that is pipectl's alone."
    return Check("role-path", "problem" if unbounded else "warning", message, fix)


def _live_role(pipe: str, spec: Spec, account: Account, found: Resources) -> Iterator[Check]:
    try:
        role = account.role(pipe, spec["roleArn"])
    except AwsError as error:
        yield not_read("role", "the role", error)
        return
    if isinstance(role, Fault):
        yield Check("role", "problem", *role)
        return
    if role.arn != spec["roleArn"]:
        # IAM finds a role by its name alone, whatever the path and the letter case.
        yield Check("role", "problem", f"{spec['roleArn']} does not exist", f"Set roleArn to {role.arn}.")
        return
    yield _trust(pipe, role, account)
    try:
        principal = account.principal(role)
    except AwsError as error:
        yield not_read("role-actions", "the role's policies", error)
        return
    yield from _permissions(pipe, spec, account, principal, found)


def _permissions(
    pipe: str, spec: Spec, account: Account, principal: Principal, found: Resources
) -> Iterator[Check]:
    needs = role_statements(spec, found)
    on_keys = [need for need in needs if need.actions[0].startswith("kms:")]
    others = [need for need in needs if need.essential and need not in on_keys]
    yield from _actions(pipe, principal, _answers(account, principal, others, found))
    if on_keys:
        yield from _keys(account, principal, on_keys, found)


def check_caller(needs: Iterable[Statement], account: Account) -> Check:
    arn = parse_arn(account.caller)
    kind, _, rest = (arn.resource if arn else "").partition("/")
    kind, name = ("role", rest.partition("/")[0]) if kind == "assumed-role" else (kind, name_of(rest))
    try:
        identity = account.identity(kind, name) if kind in ("role", "user") else None
        if identity is None:
            return Check("write-access", "not checked", "IAM has no role or user for these credentials")
        principal = account.principal(identity)
    except AwsError as error:
        return not_read("write-access", "the caller's policies", error)
    answers = _answers(account, principal, (need for need in needs if need.essential), {})
    if lacking := answers[False]:
        fix = (
            "That is right for read-only credentials. `pipectl iam --controller` prints the policy to apply."
        )
        return Check("write-access", "warning", f"these credentials may not call {_listing(lacking)}", fix)
    if answers[None]:
        return _in_doubt("write-access", answers[None])
    return Check("write-access", "ok", "their policies allow these credentials to apply changes")


def _trust(pipe: str, role: Identity, account: Account) -> Check:
    trusts = trusts_pipe(role.trust, account.place, pipe)
    if trusts is None:
        return Check("role-trust", "not checked", "the role's trust policy has terms that only AWS can judge")
    if trusts:
        return Check("role-trust", "ok", f"{name_of(role.arn)} trusts Pipes")
    return Check("role-trust", "problem", *distrust(role, pipe))


def _actions(pipe: str, role: Principal, answers: dict[Answer, list[AccessRequest]]) -> Iterator[Check]:
    name = name_of(role.arn)
    if lacking := [request for request in answers[False] if role.may(request) is not True]:
        # What would stay refused with every right added is the work of a Deny or of the boundary.
        widened = replace(role, policies=[*role.policies, _EVERYTHING])
        refused = next((request for request in lacking if widened.may(request) is False), None)
        if refused is None:
            fix = "Add that to the role."
        elif replace(widened, boundary=None).may(refused) is False:
            fix = "A Deny in the role's policies refuses it, so take that out."
        else:
            fix = "The role's permissions boundary does not allow it, so widen that."
        fix += f" `pipectl iam {pipe}` prints the policy."
        if any(request.action == "iam:PassRole" for request in lacking):
            fix += " Put the task's roles in place of <TASK_ROLES>."
        yield Check("role-actions", "problem", f"{name} may not call {_listing(lacking)}", fix)
    if denied := [request for request in answers[False] if request not in lacking]:
        message = f"the resource's own policy denies {name} {_listing(denied)}"
        yield Check("role-actions", "problem", message, "Exempt the role from that Deny statement.")
    if answers[None]:
        yield _in_doubt("role-actions", answers[None])
    if not answers[False] and not answers[None]:
        yield Check("role-actions", "ok", f"the policies of {name} allow what the pipe needs")


def _keys(account: Account, role: Principal, needs: list[Statement], found: Resources) -> Iterator[Check]:
    name, read = name_of(role.arn), {resource.arn for resource in found.values()}
    for need in needs:
        [key] = need.resources
        if not need.essential and key not in read:
            continue
        answers = _answers(account, role, [need], found)
        if lacking := answers[False]:
            if all(role.may(request) for request in lacking):
                fix = "The role's policies allow it, and the key's policy does not. Allow the role there."
            else:
                fix = "Allow that in the role's policy. The key's policy must allow the role or its account."
            message = f"{name} may not call {_listing(lacking)}"
            if need.essential:
                yield Check("role-keys", "problem", message, fix)
            else:
                yield Check("role-keys", "warning", f"{message}, which the pipe may need", fix)
        elif answers[None]:
            yield _in_doubt("role-keys", answers[None])
        elif key in read:
            # Otherwise the key's own policy is unknown, and the key's check says why.
            yield Check("role-keys", "ok", f"{name} may use {key}")


def _answers(
    account: Account, principal: Principal, needs: Iterable[Statement], found: Resources
) -> dict[Answer, list[AccessRequest]]:
    answers: dict[Answer, list[AccessRequest]] = defaultdict(list)
    for need in needs:
        for request in requests_of(need):
            try:
                answers[account.may(principal, request, found)].append(request)
            except AwsError:
                # All that could be read refuses it, and a grant elsewhere is rare.
                answers[False].append(request)
    return answers


def _listing(requests: Iterable[AccessRequest]) -> str:
    by_action: dict[str, list[str]] = defaultdict(list)
    for request in requests:
        by_action[request.action].append(request.resource)
    by_resources: dict[str, list[str]] = defaultdict(list)
    for action, resources in by_action.items():
        by_resources[some(resources, 1)].append(action)
    return "; ".join(f"{', '.join(actions)} on {resources}" for resources, actions in by_resources.items())


def _in_doubt(check: str, requests: Iterable[AccessRequest]) -> Check:
    actions = ", ".join(dict.fromkeys(request.action for request in requests))
    return Check(check, "not checked", f"only AWS can judge the terms on which the policies allow {actions}")
