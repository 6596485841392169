"""The one planner. docs/contributing/architecture.md describes its four stages."""

from collections.abc import Sequence

from pipectl.model.names import some
from pipectl.model.project import PROJECT_FILE
from pipectl.plan.approvals import ALL_PIPES, pipe_of, without_start
from pipectl.plan.consequences import explained
from pipectl.plan.entries import ENTRY
from pipectl.plan.fallbacks import with_fallbacks
from pipectl.plan.model import Objection, Plan, PlannedPipe, Proposals
from pipectl.plan.proposing import propose
from pipectl.plan.resolving import Resolution, resolve
from pipectl.plan.rules import COUNTING_RULES, RULES
from pipectl.plan.rules.registry import Rule
from pipectl.plan.world import Request, World


def make_plan(world: World, request: Request) -> Plan:
    proposals = propose(world, request)
    resolution = decide(world, request, proposals, RULES)
    planned = with_fallbacks(
        world, request, resolution.pipes, lambda w: decide(w, request, propose(w, request), RULES).pipes
    )
    pipes = tuple(
        explained(world, pipe) for _, pipe in sorted(planned.items()) if not _is_in_use(world, pipe, planned)
    )
    approvals, warnings = _approvals(world, request, proposals, resolution), proposals.warnings
    if spent := sorted({approval for (_, approval), is_needed in approvals.items() if not is_needed}):
        message = (
            f"No pending change here needs the approval {some(spent)}. "
            "Run `pipectl approve --prune` to remove unused approvals from git."
        )
        warnings += (Objection("spent-approval", message),)
    # With only some pipes named, the others' problems are not this plan's.
    invalid = world.desired.invalid
    elsewhere = {problem for name in invalid.keys() - planned.keys() for problem in invalid[name]}
    problems = tuple(problem for problem in world.desired.problems if problem not in elsewhere)
    return Plan(world.environment, pipes, warnings, problems, approvals)


def decide(world: World, request: Request, proposals: Proposals, rules: Sequence[Rule]) -> Resolution:
    """Lets the rules object, and then those that count what is left."""
    objections = [objection for rule in rules for objection in rule(world, request, proposals)]
    resolution = resolve(world, request, proposals, objections)
    counted = [objection for rule in COUNTING_RULES for objection in rule(world, request, resolution.pipes)]
    return resolve(world, request, proposals, [*objections, *counted]) if counted else resolution


def _is_in_use(world: World, backup: PlannedPipe, planned: dict[str, PlannedPipe]) -> bool:
    """Whether this is the backup of a pipe whose replacement is going ahead."""
    owners = (planned.get(name) for name, each in world.backups.items() if each is backup.live)
    return any(pipe and pipe.action == "replace" and pipe.ready for pipe in owners)


def _approvals(
    world: World, request: Request, proposals: Proposals, resolution: Resolution
) -> dict[tuple[str, str], bool]:
    """This environment's, by their file. One counts as needed where the plan knows too little to say."""
    desired, here = world.desired, f"{world.environment.name}/"
    given = [(PROJECT_FILE, "", each) for each in world.project.approve]
    given += [
        (p.origin.file, name, each) for name, p in desired.pipes.items() for each in p.lifecycle.approve
    ]
    given += [("", "", each) for each in request.approvals]
    if not given:
        return {}
    unknown = {name for name, pipe in desired.pipes.items() if pipe.unresolved and not world.is_assumed}
    unknown |= {*desired.invalid, *world.live.unreadable, *(desired.pipes.keys() - proposals.by_name.keys())}
    blocked = {name: pipe.blockers for name, pipe in resolution.pipes.items() if pipe.blockers}
    unknown |= {name for name, blockers in blocked.items() if any(each.row.passes for each in blockers)}
    unknown |= {ALL_PIPES} if proposals.doubt or unknown else set()
    found: dict[tuple[str, str], bool] = {}
    for file, holder, approval in given:
        entry = ENTRY.fullmatch(approval)
        if approval.startswith(here) or (entry and not entry[1]):
            name = (holder or ALL_PIPES) if entry else pipe_of(approval)
            # An entry may be a link of a chain that another approval has yet to complete.
            may_be = (
                not desired.complete
                or name in unknown
                or (entry and (holder in blocked if holder else blocked))
            )
            is_needed = bool(may_be) or without_start(approval) in resolution.tokens
            found[file, approval] = found.get((file, approval), False) or is_needed
    return found
