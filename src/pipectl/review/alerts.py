"""The changes that stand out at the top: who owns the pipes, where they run, approvals and roles."""

from collections.abc import Iterator

from pipectl.manifest import limits
from pipectl.manifest.parsing.reader import read_leniently
from pipectl.model.clock import format_duration, time_text
from pipectl.model.problem import Problem
from pipectl.model.project import PROJECT_FILE, Environment, Project
from pipectl.review.comparison import BranchComparison, has_moved
from pipectl.review.revisions import Revisions

# A code, the path in the project file, and the message.
_Alert = tuple[str, tuple[str, ...], str]

_LEFT_BEHIND = "The old pipes keep running, and nothing manages them any more."


def project_alerts(revisions: Revisions) -> list[Problem]:
    old, new = revisions.base.project if revisions.base else None, revisions.head.project
    if old == new:
        return []
    alerts = [*(_changed(old, new) if old else _new_project(revisions)), *_environments(old, new)]
    alerts += [
        ("approval-changed", ("approve",), message)
        for message in _approvals("The project", old.approve if old else (), new.approve)
    ]
    data = revisions.head.tree.read(PROJECT_FILE, limits.FILE_BYTES)
    (document,) = read_leniently(data, PROJECT_FILE, as_typed=True, most_values=limits.VALUES_IN_A_MANIFEST)
    return [Problem(document.places.locate(*path), "warning", code, text) for code, path, text in alerts]


def approval_alerts(comparison: BranchComparison) -> Iterator[Problem]:
    for name in sorted(comparison.reached & comparison.after.pipes.keys()):
        old, new = comparison.before.pipes.get(name), comparison.after.pipes[name]
        for message in _approvals(name, old.lifecycle.approve if old else (), new.lifecycle.approve):
            position = new.origin.locate("spec", "lifecycle", "approve")
            yield Problem(position, "warning", "approval-changed", message)


def role_alerts(comparison: BranchComparison) -> Iterator[Problem]:
    """A pipe that comes to use another's role. Pipes that shared one before the change are left alone."""
    before, after = (
        {name: pipe.spec["roleArn"] for name, pipe in side.pipes.items() if pipe.state != "absent"}
        for side in (comparison.before, comparison.after)
    )
    holders = {role: name for name, role in sorted(after.items(), reverse=True) if before.get(name) == role}
    for name, role in sorted(after.items()):
        if role in holders and before.get(name) != role:
            message = (
                f"{name} takes the role of {holders[role]}, {role}. It gets all of that role's permissions, "
                "and `pipectl iam` adds it to the role's trust policy."
            )
            position = comparison.after.pipes[name].origin.locate("spec", "roleArn")
            yield Problem(position, "warning", "shared-role", message, "Give the pipe a role of its own.")


def _approvals(who: str, old: tuple[str, ...], new: tuple[str, ...]) -> Iterator[str]:
    yield from (
        f"{who} gets the approval {token}. Check that this risk is meant" for token in new if token not in old
    )
    yield from (
        f"{who} loses the standing approval {token}" for token in old if token not in new and ":" not in token
    )


def _new_project(revisions: Revisions) -> Iterator[_Alert]:
    state = "The project file was invalid at the base" if revisions.base_is_invalid else "The project is new"
    owner = revisions.head.project.owner
    yield "project-added", ("owner",), f"{state}, so every pipe is shown as created. Its owner is {owner}"


def _changed(old: Project, new: Project) -> Iterator[_Alert]:
    if old.owner != new.owner:
        effect = "Each live pipe is then left as it is until someone approves its takeover."
        yield "owner-changed", ("owner",), f"The owner changes from {old.owner} to {new.owner}. {effect}"
    policies: dict[str, list[str]] = {
        "deleteRemovedAfter": [_delay(project) for project in (old, new)],
        "onExternalStop": [old.on_external_stop, new.on_external_stop],
        "exclude": [", ".join(project.exclude) or "nothing" for project in (old, new)],
    }
    for field, (before, after) in policies.items():
        if before != after:
            yield "policy-changed", (field,), f"{field} changes from {before} to {after}"
    had, has = (next(iter(project.environments.values())).policies for project in (old, new))
    if dropped := [policy.name for policy in had if policy not in has]:
        message = (
            f"This changes or removes {', '.join(dropped)}. The base's policies hold in this review too."
        )
        yield "policy-changed", ("policies",), message


def _rollout(environment: Environment) -> str:
    if (rollout := environment.rollout) is None:
        return "none"
    traffic = " with traffic" * rollout.require_traffic
    return f"{format_duration(rollout.soak)}{traffic} in {' and '.join(rollout.after)}"


def _delay(project: Project) -> str:
    return "never" if project.delete_removed_after is None else format_duration(project.delete_removed_after)


def _environments(old: Project | None, new: Project) -> Iterator[_Alert]:
    known = old.environments if old else {}
    for name, environment in new.environments.items():
        if name in known:
            yield from _environment_changes(known[name], environment)
        elif old or any(_settings(environment).values()):
            yield (
                "environment-added",
                ("environments", name),
                f"The environment {_described(environment)} is new.",
            )
    for name in known.keys() - new.environments.keys():
        message = f"The environment {_described(known[name])} is gone. {_LEFT_BEHIND}"
        yield "environment-removed", ("environments",), message


def _environment_changes(old: Environment, new: Environment) -> Iterator[_Alert]:
    codes = {"account": "account-changed", "region": "region-changed"}
    for (field, before), after in zip(_settings(old).items(), _settings(new).values(), strict=True):
        if before != after:
            message = f"In {new.name}, {field} changes from {before or 'unset'} to {after or 'unset'}"
            yield codes.get(field, "assume-role-changed"), ("environments", new.name, field), message
    before, after = (f"{e.roles.path} under {e.roles.boundary}" if e.roles else "unset" for e in (old, new))
    if before != after:
        yield "policy-changed", ("roles",), f"In {new.name}, roles changes from {before} to {after}"
    if old.rollout != new.rollout:
        message = f"The rollout of {new.name} changes from {_rollout(old)} to {_rollout(new)}"
        yield "policy-changed", ("environments", new.name, "rollout"), message
    for field, (before, after) in {
        "approve": (", ".join(sorted(each.standing_approvals)) for each in (old, new)),
        "freezes": (", ".join(f"until {time_text(f.until)}" for f in each.freezes) for each in (old, new)),
    }.items():
        if before != after or (field == "freezes" and old.freezes != new.freezes):
            message = f"In {new.name}, {field} changes from {before or 'none'} to {after or 'none'}"
            yield (
                "policy-changed",
                ("environments", new.name, field),
                f"{message}. The stricter holds in this review.",
            )
    if has_moved(old, new):
        message = f"{new.name} leaves its account or region, and its pipes are created anew. {_LEFT_BEHIND}"
        yield "environment-removed", ("environments", new.name), message


def _settings(environment: Environment) -> dict[str, str | None]:
    return {
        "account": environment.account,
        "region": environment.region,
        "assumeRole": environment.assume_role,
        "externalId": environment.external_id,
    }


def _described(environment: Environment) -> str:
    settings = ", ".join(f"{field} {value}" for field, value in _settings(environment).items() if value)
    return f"{environment.name} ({settings})" if settings else environment.name
