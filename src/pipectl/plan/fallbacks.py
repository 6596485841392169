"""What is carried out for a pipe whose proposal is blocked: the most that is safe."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations

from pipectl.model.live import LivePipe
from pipectl.model.paths import value_at, with_value
from pipectl.model.pipe import Pipe
from pipectl.plan import marks
from pipectl.plan.condition import is_marked_removed
from pipectl.plan.creations import last_sighting
from pipectl.plan.facts import ManifestAt
from pipectl.plan.goal import applied_digest, with_live_values
from pipectl.plan.history import read_history
from pipectl.plan.model import PlannedPipe
from pipectl.plan.order import flow_digest, keeps_its_manifest, with_history
from pipectl.plan.proposals import completed, stop_alone
from pipectl.plan.resolving import as_planned
from pipectl.plan.world import Request, World

Planned = dict[str, PlannedPipe]
_MOST_PARTS = 6  # of a change, among whose combinations a revert is looked for


def with_fallbacks(
    world: World, request: Request, pipes: Planned, decide: Callable[[World], Planned]
) -> Planned:
    """A manifest that stands in for git's meets the same rules, through `decide`."""
    stuck = {
        n: p for n, p in pipes.items() if p.blockers and not any(b.row.bars_fallback for b in p.blockers)
    }
    found = {n: part for n, p in stuck.items() if (part := _stop(world, request, p) or _heal_without_gap(p))}
    # A hotfix is for the manifest that was named, and must not hold the pipe with another.
    for stand_in in () if request.hotfix else (_with_references_as_they_are, _way_back, _as_last_applied):
        manifests = {n: m for n, p in stuck.items() if n not in found and (m := stand_in(world, p))}
        if not manifests:
            continue
        invalid = {name: errors for name, errors in world.desired.invalid.items() if name not in manifests}
        desired = replace(world.desired, pipes={**world.desired.pipes, **manifests}, invalid=invalid)
        instead = decide(replace(world, desired=desired))
        for pipe in (instead[name] for name in manifests if name in instead):
            if part := pipe if pipe.ready else _heal_without_gap(pipe):
                found[pipe.name] = part
    return pipes | {name: replace(pipes[name], fallback=fallback) for name, fallback in found.items()}


def _stop(world: World, request: Request, pipe: PlannedPipe) -> PlannedPipe | None:
    is_due = (
        pipe.pipe and pipe.pipe.state == "stopped" and all(b.code != "mass-change" for b in pipe.blockers)
    )
    if not (is_due and pipe.live and (stop := stop_alone(world, pipe.live))):
        return None
    stop = with_history(world, request, completed(world, request, stop, pipe.pipe, pipe.live))
    if not (stop.goal and pipe.goal):
        return as_planned(stop) if stop.goal else None
    history = replace(stop.goal.history, batch=pipe.goal.history.batch)
    return as_planned(replace(stop, goal=replace(stop.goal, history=history)))


def _heal_without_gap(pipe: PlannedPipe) -> PlannedPipe | None:
    """Heals all but the polling settings, where only those would need an approval."""
    polling = tuple(change.path for change in pipe.changes if change.restarts_polling)
    rest = tuple(change for change in pipe.changes if not change.restarts_polling)
    is_only_a_gap = {b.code for b in pipe.blockers} == {"update-gap"}
    if not (pipe.goal and rest and is_only_a_gap and keeps_its_manifest(pipe)) or pipe.unit:
        return None
    history = replace(pipe.goal.history, polling=False)
    goal = replace(pipe.goal, ignore=(*pipe.goal.ignore, *polling), history=history)
    warnings = tuple(warning for warning in pipe.warnings if warning.code != "update-gap")
    return replace(pipe, changes=rest, goal=goal, warnings=warnings, blockers=())


def _way_back(world: World, pipe: PlannedPipe) -> Pipe | None:
    """The part of the manifest that reverts the last change, where the rest is what is blocked."""
    manifest, live = pipe.pipe, None if is_marked_removed(pipe.live) else pipe.live
    if not (manifest and live and len(back := read_history(live.tags).back) > 1):
        return None
    paths = sorted({c.path[: 1 if c.path[0] == "filters" else 2] for c in pipe.changes if c.in_spec})
    for size in range(1, len(paths)) if len(paths) <= _MOST_PARTS else ():
        for blocked in combinations(paths, size):
            if flow_digest(spec := with_live_values(manifest.spec, live.spec, blocked)) == back:
                references = tuple(each for each in manifest.references if each.path[:2] not in blocked)
                return replace(manifest, spec=spec, references=references)
    return None


def _with_references_as_they_are(world: World, pipe: PlannedPipe) -> Pipe | None:
    """The manifest with each moved reference at its live value, so that it holds up no other edit."""
    moved = tuple(move.path for move in pipe.moves if not move.is_gone)
    if not (moved and pipe.pipe and pipe.earlier):
        return None
    return replace(pipe.pipe, spec=with_live_values(pipe.pipe.spec, pipe.earlier.spec, moved))


def _as_last_applied(world: World, pipe: PlannedPipe) -> Pipe | None:
    """The manifest that was last applied, where the pipe differs from that or is gone."""
    is_there = pipe.live is not None and pipe.live.summary.current_state != "DELETING"
    last = None if is_there else last_sighting(world, pipe.name, pipe.live)
    old = last.pipe if last else pipe.live
    applied = marks.read_applied(old.tags) if old and world.owns(old) else None
    if not (old and applied and (commit := read_history(old.tags).commit)) or applied.state == "removed":
        return None
    from_git = {key: old.tags[key] for key in marks.keys_from_git(old.tags)}
    is_intact = is_there and applied.phase == "done" and applied_digest(old, from_git) == applied.digest
    if is_intact or (pipe.goal and pipe.goal.digest == applied.digest):
        return None
    # A replacement is undone only if git has moved on to a manifest that is blocked.
    if (history := read_history(old.tags)).replacing and (
        pipe.goal is None or history.is_replacing_with(pipe.goal.digest)
    ):
        return None
    manifest = world.fact(ManifestAt(pipe.name, commit)).value
    versions = _resolved(manifest, pipe.pipe, old) if manifest else ()
    found = next((each for each in versions if applied_digest(each, each.tags) == applied.digest), None)
    # A start that overtook a stop has left the stop's commit on the pipe.
    has_run = found and "running" in (found.state, applied.state)
    runs = has_run and (pipe.pipe is None or pipe.pipe.state == "running")
    return found and replace(found, state="running" if runs else "stopped")


def _resolved(manifest: Pipe, in_git: Pipe | None, old: LivePipe) -> Iterator[Pipe]:
    """With its references as they are on the pipe, and then as they are looked up today."""
    references = tuple(replace(field, unresolved=None) for field in manifest.references)
    spec = with_live_values(manifest.spec, old.spec, tuple(field.path for field in references))
    yield replace(manifest, spec=spec, references=references)
    for field in in_git.references if in_git else ():
        if in_git and field in references:
            spec = with_value(spec, field.path, value_at(in_git.spec, field.path))
    yield replace(manifest, spec=spec, references=references)
