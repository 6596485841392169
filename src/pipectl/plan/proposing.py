"""The first stage: what each pipe and role should become. Nothing is blocked here."""

from collections.abc import Iterator

from pipectl.model.names import some
from pipectl.model.sources import source_of
from pipectl.plan import marks
from pipectl.plan.condition import never_ran
from pipectl.plan.goal import Goal, fingerprint
from pipectl.plan.model import Objection, Proposal, Proposals
from pipectl.plan.order import with_history
from pipectl.plan.proposals import BACKUP_SECONDS, in_git, removed
from pipectl.plan.queues import with_handovers
from pipectl.plan.renames import new_pipes_of_unknown_source, with_renames
from pipectl.plan.roles import plan_roles
from pipectl.plan.world import Request, World


def propose(world: World, request: Request) -> Proposals:
    desired, live = world.desired, world.live
    names = desired.pipes.keys() | desired.invalid.keys()
    pipes = {name: in_git(world, request, name) for name in sorted(names & (request.names or names))}

    unlisted = {name for name, pipe in live.pipes.items() if name not in names and world.owns(pipe)}
    unlisted -= {backup.summary.name for backup in world.backups.values()}
    unlisted |= _left_by_an_environment(world)
    strangers = sorted(live.unreadable.keys() - names)
    if not (doubt := _doubt_about_removals(world, request, strangers)):
        pipes |= {name: removed(world, request, live.pipes[name]) for name in sorted(unlisted)}
    absent = {name for name, pipe in desired.pipes.items() if pipe.state == "absent"} & live.summaries.keys()
    undecided = frozenset(n for n in (*unlisted, *absent, *strangers) if n not in pipes or not pipes[n].live)

    warnings = []
    if doubt and (spared := sorted(unlisted & (request.names or unlisted))):
        warnings.append(Objection("removal-postponed", f"{some(spared)} may have left git. {doubt}"))
    if strangers:
        said = live.unreadable[strangers[0]].message
        warnings.append(Objection("owner-unknown", f"Who owns {some(strangers)} cannot be read. {said}"))
    pipes = with_handovers(world, request, with_renames(world, request, pipes))
    warnings += plan_roles(world, request, pipes, removes=not doubt)
    pipes = {name: with_history(world, request, pipe) for name, pipe in pipes.items()}
    pipes |= {backup.name: backup for backup in _spare_backups(world, pipes)}
    return Proposals(pipes, undecided, doubt, tuple(warnings))


def _doubt_about_removals(world: World, request: Request, strangers: list[str]) -> str | None:
    """Why removals must wait, or None. A pipe that cannot be read may still be in git."""
    if request.names:
        return "Nothing counts as removed when only some pipes are named."
    if not world.desired.complete:
        return "Nothing counts as removed until all of git can be read."
    if unread := [name for name in strangers if world.live.unreadable[name].temporary]:
        return f"Nothing counts as removed until {some(unread)} can be read."
    if unborn := new_pipes_of_unknown_source(world):
        fault = "is invalid" if unborn[0] in world.desired.invalid else "has an unresolved source"
        return f"Nothing counts as removed while {some(unborn)}, which may be its new name, {fault}."
    return None


def _left_by_an_environment(world: World) -> set[str]:
    """The pipes of an environment that was renamed, as new pipes on their sources show. Others are let go."""
    desired, live, project = world.desired, world.live, world.project
    new = (p for name, p in desired.pipes.items() if name not in live.summaries and p.state != "absent")
    sources = {source_of(pipe.spec) for pipe in new}
    names = set()
    for name, pipe in live.pipes.items() if sources else ():
        owner, _, environment = (marks.read_owner(pipe.tags) or "").rpartition("/")
        is_orphan = owner == project.owner and environment not in project.environments
        if is_orphan and source_of(pipe.spec) in sources:
            names.add(name)
    return names - desired.pipes.keys() - desired.invalid.keys()


def _spare_backups(world: World, pipes: dict[str, Proposal]) -> Iterator[Proposal]:
    """Deletes each backup whose pipe is there with its own values, or is not to come back."""
    for name, backup in world.backups.items():
        if (pipe := pipes.get(name)) is None:
            continue
        is_newer = pipe.summary and pipe.summary.created > backup.summary.created
        is_replaced = is_newer and not (pipe.goal or pipe.hold)
        is_young = world.now - backup.summary.created <= BACKUP_SECONDS
        if is_young and (backup.summary.in_transition or not is_replaced):
            continue
        is_there = pipe.live and world.owns(pipe.live) and not (never_ran(pipe.live) or pipe.predecessor)
        if is_there or (pipe.pipe and pipe.pipe.state == "absent" and not pipe.summary):
            goal = Goal(backup.summary.name, world.owner, "absent", basis=fingerprint(backup))
            yield Proposal(goal.name, "delete", "unfinished", goal=goal, live=backup, summary=backup.summary)
