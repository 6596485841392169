"""Plans one change against the pipes that git alone would have made."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from pipectl.iam.managed import assumed_roles
from pipectl.model.live import Live, Summary
from pipectl.model.paths import value_at
from pipectl.model.pipe import Desired, Pipe
from pipectl.model.project import Project
from pipectl.plan.approvals import without_start
from pipectl.plan.assumed import assumed_facts, assumed_live
from pipectl.plan.entries import ENTRY
from pipectl.plan.model import Objection, Plan, PlannedPipe
from pipectl.plan.order import is_familiar
from pipectl.plan.planner import make_plan
from pipectl.plan.world import Recollection, Request, Sighting, World
from pipectl.review.comparison import BranchComparison

# A merged change is carried out by the controller.
AS_THE_CONTROLLER = Request(unattended=True, unmerged=True)

REVERT = Objection("revert", "It takes back the last change, so it goes ahead at once.")
UNVERIFIED = Objection(
    "approval-unverified",
    "The new token may unblock a change that was merged earlier. To check it, review with --live.",
)


def plan_with_tokens(
    comparison: BranchComparison,
    before: Desired,
    names: Collection[str] | None,
    earlier: Collection[Mapping[str, Pipe]],
    added: set[str],
    now: float,
) -> Plan:
    """A token that the change adds is believed if it is for a step that needs one of that kind."""
    plan = offline_plan(comparison, before, names, earlier, now)
    kinds = {_kind(token): token for token in added}
    believed: dict[str, str] = {}
    # One token can bring the next to light, as that of a mass change does.
    while found := {
        b.approval: kinds[_kind(b.approval)]
        for pipe in plan.pipes
        for b in pipe.blockers
        if b.approval and _kind(b.approval) in kinds and b.approval not in believed
    }:
        believed |= found
        blocked = {p.name for p in plan.pipes if any(b.approval in found for b in p.blockers)}
        plan = offline_plan(comparison, before, names, earlier, now, tokens=believed)
        plan = replace(
            plan, pipes=tuple(noted(p, UNVERIFIED) if p.name in blocked else p for p in plan.pipes)
        )
    pipes = (noted(p, REVERT) if p.ready and p.action != "none" and is_familiar(p) else p for p in plan.pipes)
    return replace(
        plan, pipes=tuple(pipes), approvals={**plan.approvals, **{("", t): True for t in believed.values()}}
    )


def offline_plan(
    comparison: BranchComparison,
    before: Desired,
    names: Collection[str] | None,
    earlier: Collection[Mapping[str, Pipe]],
    now: float,
    tokens: Mapping[str, str] = {},
    without: Collection[str] = (),
) -> Plan:
    """With `names`, the other pipes are left out where no rule needs them.

    Each key of `tokens` counts wherever git has its value, and the approvals in `without` count nowhere.
    """

    def counted(approvals: tuple[str, ...]) -> tuple[str, ...]:
        believed = (token for token, written in tokens.items() if written in approvals)
        return tuple(each for each in (*approvals, *believed) if each not in without)

    after = comparison.after
    # The other pipes count towards the quota. The rules need more only of neighbours, and of mass stops.
    others = {
        n: Summary(n, "", "RUNNING", "RUNNING", 0, 0, "", "")
        for n, p in before.pipes.items()
        if p.state != "absent"
    }
    if (
        names is not None
        and sum(name not in after.pipes or after.pipes[name].state != "running" for name in names) < 2
    ):
        sources = {
            source_arn(side.pipes[name]) for side in (before, after) for name in names if name in side.pipes
        }
        near = {name for name, pipe in before.pipes.items() if source_arn(pipe) in sources} | {*names}
        near |= {n for each in earlier for n, p in each.items() if source_arn(p) in sources}
        before, after = (
            replace(side, pipes={n: p for n, p in side.pipes.items() if n in near})
            for side in (before, after)
        )
        earlier = [{name: pipe for name, pipe in each.items() if name in near} for each in earlier]
    if tokens or without:
        pipes = {
            name: _approving(pipe, counted(pipe.lifecycle.approve)) for name, pipe in after.pipes.items()
        }
        after = replace(after, pipes=pipes)
    live = assumed_live(comparison.owner_before, before, list(earlier), now)
    deleted = {
        name: Sighting(pipe, now, now) for name, pipe in live.pipes.items() if name not in live.summaries
    }
    live = Live({**others, **live.summaries}, {n: pipe for n, pipe in live.pipes.items() if n not in deleted})
    facts = assumed_facts(before, comparison.revisions.head.tree, assumed_roles(before, after))
    project = _judging_project(comparison)
    project = replace(project, approve=counted(project.approve))
    world = World(project, after, live, now, facts, is_assumed=True, memory=Recollection(deleted))
    return make_plan(world, AS_THE_CONTROLLER)


def _judging_project(comparison: BranchComparison) -> Project:
    """The head's, less any code that only the change itself approves for good."""
    head, base = (
        comparison.revisions.head.project,
        (comparison.revisions.base or comparison.revisions.head).project,
    )
    approve = (each for each in head.approve if ":" in each or each in base.approve)
    return replace(head, approve=tuple(approve), delete_removed_after=None)


def added_approvals(comparison: BranchComparison) -> set[str]:
    """The entries and tokens for this environment. One may count only once it has moved to the project."""
    revisions, here = comparison.revisions, f"{comparison.environment.name}/"
    old, new = (
        {approval for pipe in desired.pipes.values() for approval in pipe.lifecycle.approve}
        for desired in (comparison.before, comparison.after)
    )
    in_project = set(revisions.base.project.approve if revisions.base else ())
    added = {*(new - old), *revisions.head.project.approve} - in_project
    return {each for each in added if each.startswith(here) or (":" in each and "/" not in each)}


def _kind(token: str) -> str:
    return "" if ENTRY.fullmatch(token) else without_start(token).rpartition(":")[0]


def noted(pipe: PlannedPipe, notice: Objection) -> PlannedPipe:
    return pipe if notice in pipe.warnings else replace(pipe, warnings=(*pipe.warnings, notice))


def _approving(pipe: Pipe, approvals: tuple[str, ...]) -> Pipe:
    if approvals == pipe.lifecycle.approve:
        return pipe
    return replace(pipe, lifecycle=replace(pipe.lifecycle, approve=approvals))


def source_arn(pipe: Pipe) -> str:
    return value_at(pipe.spec, ("source", "arn")) or ""
