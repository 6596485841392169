"""The real `plan`, `apply` and `review`, run by a person beside the controller."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pipectl.app.applying import apply_plans
from pipectl.app.environment import plan_environments
from pipectl.app.manifests import Manifests
from pipectl.app.saved_plans import reopen_plans, save_plans
from pipectl.app.workspace import Workspace
from pipectl.model.errors import PipectlError
from pipectl.model.selection import Selection
from pipectl.plan.world import Request
from pipectl.report.plan import plans_json
from pipectl.review import reviewing
from pipectl.review.approving import decisions
from pipectl.review.revisions import Branch
from pipectl.review.text import review_json
from simulation.controllers import Log
from simulation.repository import Clone
from simulation.scheduler import Process

_ROOT = Path("/checkout")
_CONCURRENCY = 64
_TIMEOUT = 600


def approve(world, place):
    """Reads the live plan, and commits each token that it prints."""
    project, shown = (
        world.head.project,
        _run(world, world.head, lambda p: _shown(world, _plans(p)), wait=True),
    )
    for pipe in shown or ():
        tokens = _tokens(pipe)
        name = pipe["name"].partition("-n")[0]
        in_manifest = place == "manifest" and name in project.pipes and ":mass-change:" not in "".join(tokens)
        if in_manifest:
            wish = project.pipes[name]
            wish = replace(wish, approve=tuple(dict.fromkeys((*wish.approve, *tokens))))
            project = replace(project, pipes=project.pipes | {name: wish})
        else:
            project = replace(project, approve=tuple(dict.fromkeys((*project.approve, *tokens))))
    # The two pipes of a rename have one token, which may have gone into both files.
    for pipe in filter(_tokens, shown or ()):
        in_manifest = not set(_tokens(pipe)) <= set(project.approve)
        world.judge.approvals.grant(world.head, pipe, in_manifest=in_manifest)
    world.push(project, kind="approval")


def approve_branch(world, branch):
    """Runs `pipectl approve` on a branch of one commit, and returns its project with the entries."""
    project, clone = branch.project, Branch(_ROOT, branch.tree, Clone(branch))
    try:
        # Each environment is named where its source changes, as after it has been drained.
        found = decisions(clone, reviewing.ReviewRequest("main"), world.now)
        if any("--env" in each.left_because for each in found):
            found = decisions(clone, reviewing.ReviewRequest("main", project.environments), world.now)
    except PipectlError:
        return project
    shown = review(world, branch)
    for each in (each for each in found if each.entries):
        name = Path(each.position.file).stem
        if each.position.file == "pipectl.yaml":
            project = replace(project, approve=(*project.approve, *each.entries))
        else:
            wish = project.pipes[name]
            project = replace(
                project, pipes=project.pipes | {name: replace(wish, approve=(*wish.approve, *each.entries))}
            )
        world.reached[f"rule {each.code}"] += 1
    codes = {each.code for each in found if each.entries}
    for pipe in shown.values():
        # The entry for a mass change covers its pipes' other risks.
        approved = [
            each for each in pipe.get("blockers", ()) if each["code"] in codes or "mass-change" in str(pipe)
        ]
        if approved:
            world.judge.approvals.grant(branch, pipe | {"blockers": approved}, in_manifest=False, lasts=True)
    return project


def apply(world, where, flags):
    """With `behind=N` the checkout is stale, `approve` passes the plan's tokens and `hotfix=NAME` holds."""
    version = world.head.line[min(int(flags.get("behind", 0)), len(world.head.line) - 1)]

    def work(process):
        tokens, name = [], flags.get("hotfix")
        process.hotfix = name
        for pipe in _shown(world, _plans(process, where, name)) if "approve" in flags else ():
            if _tokens(pipe):
                tokens += _tokens(pipe)
                world.judge.approvals.grant(version, pipe, in_manifest=False, process=process)
        _carry_out(world, process, _plans(process, where, name, tokens))

    if where in version.project.environments:
        _run(world, version, work)


def save_plan(world, where):
    def work(process):
        found = _plans(process, where)
        plans, process.shown = [each.plan for each in found], _shown(world, found)
        if not any(plan.has_errors for plan in plans):
            save_plans(plans, world.folder / "saved.plan")
            world.saved = process

    if where in world.head.project.environments:
        _run(world, world.head, work, wait=True)


def apply_saved(world):
    def work(process):
        process.born, process.is_saved_plan = saved.born, True
        file = world.folder / "saved.plan"
        plans = reopen_plans(file, _workspace(process), (), (), process, _CONCURRENCY).values
        _carry_out(world, process, plans, saved.shown)

    if saved := world.saved:
        _run(world, saved.commits[-1], work)


def review(world, version):
    """What offline review says of a commit, by environment and pipe."""
    branch = Branch(_ROOT, version.tree, Clone(version))
    found = reviewing.review_change(
        branch, reviewing.ReviewRequest("main"), Process(world.scheduler, "review")
    )
    return {(pipe["environment"], pipe["name"]): pipe for pipe in review_json(found, [])["pipes"]}


def _run(world, version, work, *, wait=False):
    process, results = Process(world.scheduler, "laptop"), []
    process.commits.append(version)

    def run():
        with suppress(PipectlError):
            results.append(work(process))
        process.is_alive = False

    process.start(run, "laptop")
    if wait:
        world.scheduler.run(_TIMEOUT, until=lambda: not process.is_alive)
    else:
        world.laptops.append(process)
        world.judge.duties.disturbed(stops_too=True)
    return results[0] if results else None


def _workspace(process):
    version, manifests = process.commits[-1], Manifests()
    workspace = Workspace(_ROOT, version.tree, manifests.project(version.tree), manifests)
    vars(workspace)["repository"] = Clone(version)
    return workspace


def _plans(process, where=None, hotfix=None, tokens=()):
    workspace = _workspace(process)
    environments = workspace.environments([where] if where else [])
    request = Request.typed(tokens, (), hotfix and "a hotfix")
    selection = Selection((hotfix,) if hotfix else ())
    return plan_environments(
        workspace, environments, selection, request, process, _CONCURRENCY, persists=True
    ).values


def _shown(world, plans):
    pipes = plans_json([each.plan for each in plans])["pipes"]
    world.reached.update(f"rule {each['code']}" for pipe in pipes for each in pipe.get("blockers", ()))
    return pipes


def _tokens(pipe):
    return [each["approval"] for each in pipe.get("blockers", ()) if "approval" in each]


def _carry_out(world, process, plans, saved=None):
    shown, outcomes = _shown(world, plans), {}
    if any(each.plan.unblocked for each in plans):
        outcomes = apply_plans(plans, _TIMEOUT, Log(world, {}), lambda text: None)
    world.judge.applied(process, saved or shown, outcomes)
