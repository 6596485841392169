"""Whole policy documents for a project, ready to attach."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pipectl.events.json_values import compact
from pipectl.iam.delivery import redrive_statements
from pipectl.iam.managed import boundary_statements
from pipectl.iam.own import OPTIONAL_SID_PREFIX, Scope, own_statements
from pipectl.iam.policy import ANYTHING, Place, Statement, name_of, place_of, policy_document
from pipectl.iam.role import lasting_spec, role_statements, trust_policy
from pipectl.model.arn import UNKNOWN_ACCOUNT, UNKNOWN_REGION, pipe_arn
from pipectl.model.errors import PipectlError
from pipectl.model.kinds import kind_of
from pipectl.model.names import some
from pipectl.model.pipe import Desired, Pipe
from pipectl.model.project import Environment
from pipectl.model.references import PLACEHOLDER_NAME, Reference

# IAM's limits on a managed policy and on a trust policy. It does not count white space.
_MOST_CHARACTERS = 6144
_MOST_TRUST_CHARACTERS = 2048
_NAMES_SHOWN = 8
_BLANKS = {"account": UNKNOWN_ACCOUNT, "region": UNKNOWN_REGION}


@dataclass(frozen=True)
class PrintedPolicy:
    kind: Literal["policy", "trust", "controller", "read-only", "assume-role", "boundary", "redrive"]
    content: dict[str, Any]
    environment: str | None = None
    pipe: str | None = None
    role: str | None = None  # None for the identity that pipectl starts with
    notes: tuple[str, ...] = ()


def role_documents(
    each: Sequence[Desired], names: Mapping[str, Collection[str]], others: Sequence[Desired]
) -> Iterator[PrintedPolicy]:
    """For each environment's named pipes, or all. The pipes of `others` may share a role."""
    # A role has one trust policy, so one that named a single pipe would lock the others out.
    users = defaultdict(set)
    for desired in (*each, *others):
        for pipe in _present(desired):
            place = _place(desired.environment, [pipe])
            users[_iam_key(pipe.spec["roleArn"], desired.environment)].add(pipe_arn(*place, pipe.name))
    is_whole = all(desired.complete and not desired.invalid for desired in (*each, *others))
    for desired in each:
        environment, trusted = desired.environment, set()
        for pipe in _present(desired, names[environment.name]):
            policy = _permissions(pipe, environment)
            yield policy
            if (role := _iam_key(pipe.spec["roleArn"], environment)) not in trusted:
                trusted.add(role)
                yield _trust(policy, sorted(users[role]), is_whole)


def own_documents(
    desired: Desired, owner_tag: str, scope: Scope, *, read_only: bool, minimal: bool, in_a_rollout: bool
) -> Iterator[PrintedPolicy]:
    """More than one where IAM would refuse so long a policy."""
    environment, pipes = desired.environment, list(desired.pipes.values())
    place = _place(environment, pipes)
    statements = own_statements(
        pipes,
        place,
        owner_tag,
        read_only=read_only,
        own_role=environment.assume_role,
        scope=scope,
        roles=environment.managed_roles,
        in_a_rollout=in_a_rollout,
    )
    parts = _within_limit(s for s in statements if not (minimal and s.sid.startswith(OPTIONAL_SID_PREFIX)))
    notes: tuple[str, ...] = ()
    if len(parts) > 1:
        notes = (
            f"IAM takes {_MOST_CHARACTERS:,} characters in a managed policy, so attach these {len(parts):,} "
            "together. --names, --roles and --minimal make it shorter.",
        )
    if environment.roles and not (read_only or scope.names):
        notes += ("This lists today's pipes. With --names '*' or a pattern, a new pipe needs no new policy.",)
    for part in parts:
        kind: Literal["read-only", "controller"] = "read-only" if read_only else "controller"
        yield PrintedPolicy(
            kind, policy_document(part), environment.name, None, environment.assume_role, notes
        )


def redrive_documents(desired: Desired, names: Collection[str]) -> Iterator[PrintedPolicy]:
    """For a person, since a redrive runs with the caller's rights."""
    environment = desired.environment
    for pipe in _present(desired, names):
        if statements := redrive_statements(lasting_spec(pipe)):
            itself = pipe_arn(*_place(environment, [pipe]), pipe.name)
            reads = [
                Statement("ListPipes", ("pipes:ListPipes",), ANYTHING),
                Statement("DescribePipe", ("pipes:DescribePipe",), (itself,)),
            ]
            content, notes = (
                policy_document([*reads, *statements]),
                tuple(s.note for s in statements if s.note),
            )
            yield PrintedPolicy(
                "redrive", content, environment.name, pipe.name, environment.assume_role, notes
            )


def boundary_documents(each: Sequence[Desired], others: Sequence[Desired]) -> Iterator[PrintedPolicy]:
    """One for each boundary that `each` names. It serves all who name it, since IAM has no regions."""
    sharing = defaultdict(list)
    for desired in (*each, *others):
        environment, roles = desired.environment, desired.environment.managed_roles
        if roles is None:
            raise PipectlError(f"{environment.name} has no managed roles. Set roles in pipectl.yaml first.")
        sharing[_iam_key(roles.boundary, environment)].append(desired)
    chosen = {desired.environment.name for desired in each}
    return (
        _boundary(arn, group) for (arn, _), group in sharing.items() if group[0].environment.name in chosen
    )


def _boundary(arn: str, sharing: Sequence[Desired]) -> PrintedPolicy:
    pipes = {roles: _present(each) for each in sharing if (roles := each.environment.managed_roles)}
    content, names = policy_document(boundary_statements(pipes)), [each.environment.name for each in sharing]
    notes = ["Whoever can merge can have all that the boundary allows. Narrow it to what your pipes use."]
    if names[1:]:
        notes.append(f"{', '.join(names)} share {name_of(arn)}, so it allows what any of them needs.")
    if len(compact(content)) > _MOST_CHARACTERS:
        notes.append(
            f"IAM takes {_MOST_CHARACTERS:,} characters in a boundary, so join its ARNs into patterns."
        )
    return PrintedPolicy("boundary", content, names[0], None, arn, tuple(notes))


def assume_role_documents(environments: Iterable[Environment]) -> Iterator[PrintedPolicy]:
    if roles := sorted({environment.assume_role for environment in environments if environment.assume_role}):
        # EKS Pod Identity's session tags pass on to each role that is assumed, which counts as tagging it.
        statement = Statement("ForAssumeRole", ("sts:AssumeRole", "sts:TagSession"), tuple(roles))
        note = (
            "The trust policy of each assumeRole must let that identity call sts:AssumeRole and, under "
            "EKS Pod Identity, sts:TagSession too."
        )
        yield PrintedPolicy("assume-role", policy_document([statement]), notes=(note,))


def _permissions(pipe: Pipe, environment: Environment) -> PrintedPolicy:
    statements = role_statements(lasting_spec(pipe))
    notes = [statement.note for statement in statements if statement.note]
    if not kind_of("target", pipe.spec):
        notes.append("pipectl does not know this kind of target, so add the statement that calls it.")
    if (roles := environment.managed_roles) and roles.keeps(pipe.name, pipe.spec):
        notes.append(
            "pipectl keeps the role of a pipe that has no roleArn, and adds the keys of its resources."
        )
    content = policy_document(statements)
    return PrintedPolicy("policy", content, environment.name, pipe.name, pipe.spec["roleArn"], tuple(notes))


def _trust(permissions: PrintedPolicy, pipe_arns: list[str], is_whole: bool) -> PrintedPolicy:
    content = trust_policy(pipe_arns)
    notes = [] if is_whole else ["Some manifests have errors. If their pipes use this role, add them."]
    if len(compact(content)) > _MOST_TRUST_CHARACTERS:
        notes.append(
            f"So many pipes share a role that its trust policy passes IAM's usual {_MOST_TRUST_CHARACTERS:,} "
            "characters. Give them roles of their own, or match their names with ArnLike."
        )
    if len(names := sorted({name_of(arn) for arn in pipe_arns})) > 1:
        notes.append(
            f"{some(names, _NAMES_SHOWN)} share the role {name_of(permissions.role or '')}. This "
            "trust policy admits them all, so each gets the others' permissions. Unless you mean that, give "
            "each pipe a role of its own."
        )
    return replace(permissions, kind="trust", content=content, notes=tuple(notes))


def _present(desired: Desired, names: Collection[str] = ()) -> list[Pipe]:
    return [p for p in desired.pipes.values() if p.state != "absent" and (not names or p.name in names)]


def _iam_key(arn: str, environment: Environment) -> tuple[str, str | None]:
    """Equal for one role or policy. Two environments that name no account need not be in the same one."""
    return arn, environment.name if not environment.account and f":{UNKNOWN_ACCOUNT}:" in arn else None


def _place(environment: Environment, pipes: Iterable[Pipe]) -> Place:
    """The environment's, or else the one that all the pipes' ARNs agree on."""
    places = [place_of(pipe.spec) for pipe in pipes]
    agreed = {}
    for part, unknown in _BLANKS.items():
        named = {getattr(place, part) for place in places} - {unknown}
        agreed[part] = getattr(environment, part) or (named.pop() if len(named) == 1 else unknown)
    return Place(**agreed)


def with_blanks_shown(
    document: PrintedPolicy, environment: Environment, unresolved: Mapping[str, Reference]
) -> PrintedPolicy:
    """Writes an unknown account as <ACCOUNT>, which IAM refuses. It would accept our stand-in silently."""

    def blank_of(found: re.Match[str]) -> str:
        reference = unresolved.get(found[2])
        return f"<{reference.kind}:{reference.name}>" if reference else found[0]

    text = json.dumps([document.content, document.role])
    if (shown := re.sub(rf'(arn:[^"]*?)({PLACEHOLDER_NAME})[^"]*', blank_of, text)) != text:
        content, role = json.loads(shown)
        note = "A value in < > comes from a reference. Pass --live to look it up."
        document = replace(document, content=content, role=role, notes=(*document.notes, note))
    for part, unknown in _BLANKS.items():
        placeholder, blank = rf"(?<!\d){unknown}(?!\d)", f"<{part.upper()}>"
        text, count = re.subn(placeholder, blank, json.dumps([document.content, document.role]))
        # A boundary may also serve an environment that names no region.
        if count and (document.kind == "boundary" or not getattr(environment, part)):
            content, role = json.loads(text)
            note = f"{blank} is not filled in. Pass --{part}, or set {part} in pipectl.yaml."
            document = replace(document, content=content, role=role, notes=(*document.notes, note))
    return document


def _within_limit(statements: Iterable[Statement]) -> list[list[Statement]]:
    parts: list[list[Statement]] = [[]]
    room = whole = _MOST_CHARACTERS - _length([])
    for statement in statements:
        overhead = _length([replace(statement, resources=())]) - _length([]) + len(",")
        pieces: list[list[str]] = [[]]
        room -= overhead
        for resource in statement.resources:
            size = len(json.dumps(resource)) + len(",")
            if size > room:
                pieces.append([])
                room = whole - overhead
            pieces[-1].append(resource)
            room -= size
        first, *rest = (replace(statement, resources=tuple(piece)) for piece in pieces)
        parts[-1] += [first] if first.resources else []
        parts += ([piece] for piece in rest)
    return parts


def _length(statements: list[Statement]) -> int:
    return len(compact(policy_document(statements)))


_TITLES = {
    "policy": "Permissions policy",
    "trust": "Trust policy",
    "controller": "pipectl's own policy",
    "read-only": "pipectl's read-only policy",
    "boundary": "Permissions boundary",
    "redrive": "Policy to redrive and replay the events",
    "assume-role": "Policy to assume each environment's role",
}


def policy_heading(document: PrintedPolicy) -> str:
    title = _TITLES[document.kind] + (f" of {document.pipe}" if document.pipe else "")
    where = f" in {document.environment}" if document.environment else ""
    return f"# {title}{where}, for {document.role or 'the identity that runs pipectl'}"


def policy_json(document: PrintedPolicy) -> dict[str, Any]:
    return {
        "kind": document.kind,
        "environment": document.environment,
        "pipe": document.pipe,
        "role": document.role,
        "document": document.content,
        "notes": list(document.notes),
    }
