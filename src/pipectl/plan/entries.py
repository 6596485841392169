"""Entries, such as `update-gap:3fa9c1d2`: approvals that are worked out from git alone.

An entry is the difference between two sums of hashes: those of the values that its risk is about, after the
change and before it. So values that stay drop out, and the entries of two changes add up to that of both.
Users' manifests store entries, so every later release must compute the same.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pipectl.model.arn import UNKNOWN_ACCOUNT, UNKNOWN_REGION
from pipectl.model.codes import codes_of
from pipectl.model.meaning import canonical, digest, meaning, parsed_pattern
from pipectl.model.paths import FieldPath, with_value
from pipectl.model.pipe import Pipe, Spec
from pipectl.model.sources import source_of
from pipectl.plan.approvals import is_enforced
from pipectl.plan.changes import create_only, spec_changes
from pipectl.plan.facts import ManifestAt
from pipectl.plan.history import read_history
from pipectl.plan.model import Proposal
from pipectl.plan.positions import POSITION_FIELDS, asked_of, position_digest
from pipectl.plan.queues import new_spec
from pipectl.plan.references import references_record
from pipectl.plan.world import World

ENTRY = re.compile(r"(?:([^/:]+)/)?([a-z-]+):([0-9a-f]{8})")
_Field = tuple[FieldPath, list[Any]]
_MODULUS = 16**8
_LONGEST_CHAIN = 10


def entries_for(world: World, pipe: Proposal, code: str) -> tuple[str, ...]:
    """What would approve this risk: with the values as they are here, and with variables in their place."""
    prefix = f"{world.environment.name}/" * names_its_environment(pipe, code)
    salt = _salt(pipe) if is_for_the_project(world, pipe, code) else 0
    return tuple(f"{prefix}{code}:{(each + salt) % _MODULUS:08x}" for each in differences(world, pipe, code))


def approving_entries(world: World, pipe: Proposal, code: str) -> list[str]:
    """Those in git that approve this risk: one, or a chain. Empty where none does."""
    own = () if not pipe.pipe or is_for_the_project(world, pipe, code) else pipe.pipe.lifecycle.approve
    offered = {}
    for entries, salt in ((world.project.approve, _salt(pipe)), (own, 0)):
        for found in filter(None, map(ENTRY.fullmatch, entries)):
            is_here = (
                found[1] == world.environment.name if found[1] else not names_its_environment(pipe, code)
            )
            if found[2] == code and is_here:
                offered[found[0]] = (int(found[3], 16) - salt) % _MODULUS
    chains: dict[int, list[str]] = {0: []}
    for entry, value in list(offered.items())[-_LONGEST_CHAIN:]:
        chains = {(total + value) % _MODULUS: [*chain, entry] for total, chain in chains.items()} | chains
    chains |= {value: [entry] for entry, value in offered.items()}
    return next((chains[d] for d in differences(world, pipe, code) if d in chains), []) if offered else []


def names_its_environment(pipe: Proposal, code: str) -> bool:
    """Whether this is a change of source, for which each environment must be drained first."""
    live, goal = pipe.live, pipe.goal
    return bool(code == "replacement" and live and goal and source_of(live.spec) != source_of(goal.spec))


def differences(world: World, pipe: Proposal, code: str) -> list[int]:
    """Empty for a change that git did not cause, or a risk that git cannot show."""
    about = codes_of("blocked")[code].about
    if not about or pipe.cause not in ("git", "removed", "unfinished", "failed") or pipe.moves:
        return []
    is_fresh = pipe.action == "create" and code != "rename" and not pipe.summary
    # A pipe that starts joins the queue's readers as a new one does.
    is_fresh |= code == "shared-queue" and bool(pipe.live and pipe.live.summary.desired_state != "RUNNING")
    before, after = {} if is_fresh else _before(world, pipe), _after(pipe)
    if code == "replacement" and pipe.live and pipe.goal:
        fixed = {
            c.path[:2] for c in create_only(spec_changes(pipe.live.spec, new_spec(pipe)), pipe.live.spec)
        }
        paths: list[FieldPath] = [*fixed.difference(POSITION_FIELDS), ("source", "position")]
    else:
        paths = [(part,) for part in about]
    old, new = (_fields(side, paths) for side in (before, after))
    gone, added = ([f for key, f in a.items() if key not in b] for a, b in ((old, new), (new, old)))
    found = [(_sum(added, each) - _sum(gone, each)) % _MODULUS for each in _variables(world, pipe)]
    return [each for each in dict.fromkeys(found) if each]


def is_for_the_project(world: World, pipe: Proposal, code: str) -> bool:
    """Whether its entry belongs in the project file, and not in the manifest."""
    return codes_of("blocked")[code].approved_in == "project" or is_enforced(world, pipe.name, [code])


def _salt(pipe: Proposal) -> int:
    """Binds an entry in the project file to one manifest."""
    return int(digest(pipe.pipe.origin.file if pipe.pipe else pipe.name)[:8], 16)


def _after(pipe: Proposal) -> Spec:
    if not (pipe.goal and pipe.pipe and pipe.goal.keeps_a_pipe):
        return {"state": pipe.goal and pipe.goal.state}
    return _values(pipe.name, pipe.goal.state, new_spec(pipe), position_digest(pipe.goal.spec), pipe.pipe)


def _before(world: World, pipe: Proposal) -> Spec:
    if (old := pipe.earlier) is None:
        return {}
    history, name, manifest = read_history(old.tags), old.summary.name, pipe.pipe
    if history.refs and (manifest is None or history.refs != references_record(manifest)):
        # Only git can tell which fields were references then.
        manifest = world.fact(ManifestAt(name, history.commit)).value if history.commit else None
    # A delete begins with a stop, which must leave its entry good.
    state = "running" if old.summary.desired_state == "RUNNING" or pipe.action == "delete" else "stopped"
    return _values(name, state, old.spec, asked_of(old), manifest if history.refs else None)


def _values(name: str, state: str, spec: Spec, position: str, manifest: Pipe | None) -> Spec:
    """The pipe as git means it, with references as they are written."""
    values = meaning(spec)
    for field in manifest.references if manifest else ():
        values = with_value(values, field.path, str(field.reference))
    for path in POSITION_FIELDS:
        values = with_value(values, path, None)
    filters = [parsed_pattern(text) for text in spec.get("filters", ())]
    return {
        **with_value(values, ("source", "position"), position),
        "filters": filters,
        "name": name,
        "state": state,
    }


def _variables(world: World, pipe: Proposal) -> tuple[dict[str, str], dict[str, str]]:
    """By their values: those that review may not know, and then all that tell this pipe from its like."""
    where = world.environment
    place = {where.account or UNKNOWN_ACCOUNT: "account", where.region or UNKNOWN_REGION: "region"}
    if roles := where.managed_roles:
        place |= {roles.arn(name): "role" for name in (pipe.name, *(p.summary.name for p in pipe.replacing))}
    named = {**where.variables, **(pipe.pipe.instance if pipe.pipe else {}), "environment": where.name}
    return place, {value: name for name, value in named.items() if value and isinstance(value, str)} | place


def _fields(values: Spec, paths: list[FieldPath]) -> dict[str, _Field]:
    """Those under the paths, each by a text that tells it from any other."""
    return {
        repr(field): field
        for field in _leaves((), values)
        if any(field[0][: len(each)] == each or each == ("*",) for each in paths)
    }


def _sum(fields: list[_Field], variables: Mapping[str, str]) -> int:
    """Of their hashes, with each variable's name in place of its value."""
    total = 0
    for path, leaf in fields:
        texts = [canonical(each) for each in leaf]
        if used := sorted((v for v in variables if any(v in text for text in texts)), key=len, reverse=True):
            pattern = re.compile(rf"(?<![A-Za-z0-9])({'|'.join(map(re.escape, used))})(?![A-Za-z0-9])")
            texts = [pattern.sub(lambda found: variables[found[1]], text) for text in texts]
        total += int(digest(path, *sorted(texts))[:8], 16)
    return total


def _leaves(path: FieldPath, value: Any) -> Iterator[_Field]:
    """Each field with its value. A pattern's list is one field, with its alternatives in no order."""
    is_in_a_filter = path[:1] == ("filters",) and len(path) > 1
    if is_in_a_filter and len(path) == 2:
        yield path, []  # To add a filter is another change than to add its fields to one.
    if is_in_a_filter and isinstance(value, list):
        yield path, value
    elif isinstance(value, Mapping | list):
        for key, member in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves((*path, key), member)
    elif value is not None:
        yield path, [value]
