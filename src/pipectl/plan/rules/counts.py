"""The second tier: rules that count pipes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from pipectl.model.meaning import digest
from pipectl.plan import marks
from pipectl.plan.approvals import ALL_PIPES, token_digest
from pipectl.plan.condition import has_read_nothing, is_marked_removed
from pipectl.plan.entries import differences
from pipectl.plan.facts import ChangedBy
from pipectl.plan.filters import may_drop_events
from pipectl.plan.history import ALONG, AS_CREATED, read_history
from pipectl.plan.model import Objection, PlannedPipe
from pipectl.plan.order import generation, is_familiar, is_same_request
from pipectl.plan.queues import new_spec
from pipectl.plan.resolving import is_covered
from pipectl.plan.rules.ownership import not_ours
from pipectl.plan.rules.registry import Objections, counting_rule
from pipectl.plan.rules.timing import is_leftover
from pipectl.plan.world import Request, World

_MOST_AT_ONCE = 10
_FEWEST_FOR_A_SHARE = 3
_LARGEST_SHARE = 0.3
# Every other field decides whether events arrive.
_HARMLESS = ("description", "logConfiguration")
_PACING = ("batchSize", "maximumBatchingWindowInSeconds", "parallelizationFactor")
# A delete that comes due within this long was judged with the commit that removed its pipe.
_ON_TIME_SECONDS = 3600


@counting_rule
def quota(world: World, request: Request, pipes: Mapping[str, PlannedPipe]) -> Objections:
    limit = world.environment.pipe_quota
    missing = [pipe for pipe in pipes.values() if pipe.action == "create" and not pipe.summary]
    room = limit - len(world.live.summaries) + len(world.backups)  # which last only a moment
    # More pipes than the quota allows means that AWS has raised it.
    if 0 <= room < len(missing):
        waiting = sorted(
            (p for p in missing if p.is_new and _may_go(p)), key=lambda p: (bool(_risks(p)), p.name)
        )
        for pipe in waiting[max(0, room - sum(not pipe.is_new for pipe in missing)) :]:
            yield Objection(
                "quota",
                f"The quota of {limit:,} pipes in this account and region leaves no room for it.",
                "Delete pipes, or have AWS raise the quota and set pipeQuota on the environment.",
                pipe=pipe.name,
            )


@counting_rule
def mass_change(world: World, request: Request, pipes: Mapping[str, PlannedPipe]) -> Objections:
    """Objects to changing many pipes at once, which is more often a bad merge or a typo than a wish."""
    changing = [
        pipe
        for pipe in pipes.values()
        # A replacement or a rename has been approved pipe by pipe.
        if pipe.action not in ("none", "create") and (_may_go(pipe) or _falls_back_to_a_stop(pipe))
        if not (pipe.unit or pipe.cause == "drift" or is_leftover(pipe))
    ]
    ending = [p for p in changing if (p.ends or _falls_back_to_a_stop(p)) and not _is_due(world, p)]
    ending = [p for p in ending if not (is_familiar(p) and _has_begun(p))]
    ending = _without_reverts(world, ending, _added_by_the_last_change(world, pipes))
    unread, owned = _unread_and_owned(world, pipes) if ending else (0, 0)

    def are_too_many(count: int) -> bool:
        return count > _MOST_AT_ONCE or (count >= _FEWEST_FOR_A_SHARE and count > owned * _LARGEST_SHARE)

    if ending:
        ending = _of_large_commits(world, ending, lambda count: are_too_many(count + unread))
        too_many = are_too_many(count := len(ending) + unread)
        message = f"{count} of the {owned} pipes here would be stopped or deleted at once."
        yield from _as_one_change(world, ending, message * too_many)
    # A stop does not wait for others' edits, and what is edited with it delivers nothing for now.
    updated = (p for p in changing if p.action == "update" and not (p.ends or is_familiar(p)))
    if edited := list(filter(_reroutes, updated)):
        edited = _of_large_commits(world, edited, lambda count: count > _MOST_AT_ONCE)
        message = (
            f"{len(edited)} pipes would change their filters, targets or other delivery settings at once."
        )
        yield from _as_one_change(world, edited, message * (len(edited) > _MOST_AT_ONCE))


def _without_reverts(world: World, ending: list[PlannedPipe], added: set[str]) -> list[PlannedPipe]:
    """A commit that also ends other pipes is no revert, so then all of its pipes count."""
    going_back = {pipe.name for pipe in ending if pipe.name in added or is_familiar(pipe)}
    if not going_back or len(going_back) == len(ending):
        return [pipe for pipe in ending if pipe.name not in going_back]
    newest = {pipe.name: _commits(world, pipe)[0] for pipe in ending}
    of_others = {commit for name, commit in newest.items() if name not in going_back}
    return [pipe for pipe in ending if newest[pipe.name] in of_others]


def _commits(world: World, pipe: PlannedPipe) -> list[str]:
    """Those that have yet to be applied to it, the newest first. All that cannot be told count as one."""
    applied = read_history(pipe.live.tags).applied_from if pipe.live and not pipe.moves else None
    found = applied and world.commit and world.fact(ChangedBy(pipe.name, applied, world.commit)).value
    return found or [""]


def _of_large_commits(
    world: World, pipes: list[PlannedPipe], is_large: Callable[[int], bool]
) -> list[PlannedPipe]:
    """Leaves out the pipes of small commits, which only wait together after a freeze or an outage."""
    if not (is_large(len(pipes)) and world.commit):
        return pipes
    commits = {pipe.name: _commits(world, pipe) for pipe in pipes}
    sizes = Counter(commit for each in commits.values() for commit in each)
    return [
        pipe
        for pipe in pipes
        if any(is_large(sizes[commit] + sizes[""] * bool(commit)) for commit in commits[pipe.name])
    ]


def _added_by_the_last_change(world: World, pipes: Mapping[str, PlannedPipe]) -> set[str]:
    """The pipes that leave git because the last change, which added them, is reverted."""
    leaving = {p.name for p in pipes.values() if p.removed and p.action == "stop" and not world.live.pending}
    ours = (p for p in world.live.pipes.values() if leaving and world.owns(p) and not has_read_nothing(p))
    histories = {pipe.summary.name: read_history(pipe.tags) for pipe in ours}
    # A revert that was cut off has begun to remove some of them, which makes it their last change.
    gone = {p.name for p in pipes.values() if p.removed and is_marked_removed(p.live)}
    newest = max(
        ((each.time, each.commit) for name, each in histories.items() if name not in gone), default=(0, "")
    )
    as_created = {n for n, each in histories.items() if each.back in (AS_CREATED, ALONG) and not each.prior}
    added = {name for name in as_created - gone if (histories[name].time, histories[name].commit) == newest}
    added = {name for name in added if histories[name].back == AS_CREATED} or added
    # To remove all that a project has ever had is no revert.
    others = ((name, each) for name, each in histories.items() if name not in added)
    had_others = any(name not in gone or (each.time, each.commit) <= newest for name, each in others)
    had_others |= any(pipe.state == "absent" for pipe in world.desired.pipes.values())
    is_revert = newest[1] and added and added <= leaving and had_others
    return added | (leaving & gone) if is_revert else set()


def _is_due(world: World, pipe: PlannedPipe) -> bool:
    """Whether this is the delete that follows a removal which has been judged already."""
    applied, delay = pipe.live and marks.read_applied(pipe.live.tags), world.project.delete_removed_after
    if (
        not (pipe.live and applied and applied.since and pipe.action == "delete" and pipe.removed)
        or delay is None
    ):
        return False
    return bool(read_history(pipe.live.tags).batch) or world.now < applied.since + delay + _ON_TIME_SECONDS


def _risks(pipe: PlannedPipe) -> list[str]:
    return [blocker.code for blocker in pipe.blockers if is_covered(blocker) and blocker.approval]


def _may_go(pipe: PlannedPipe) -> bool:
    """Whether only tokens and waits stand in its way."""
    return pipe.goal is not None and all(b.approval or not is_covered(b) for b in pipe.blockers)


def _falls_back_to_a_stop(pipe: PlannedPipe) -> bool:
    is_running = pipe.summary is not None and pipe.summary.current_state == "RUNNING"
    stops = is_running and pipe.pipe is not None and pipe.pipe.state == "stopped" and bool(pipe.blockers)
    return stops and not any(blocker.row.bars_fallback for blocker in pipe.blockers)


def _reroutes(pipe: PlannedPipe) -> bool:
    """Whether it changes which events arrive. To follow a resource that was made again is nobody's choice."""
    followed = [move for move in pipe.moves if move.is_gone]
    chosen = (c.path for c in pipe.changes if c.in_spec and not any(move.explains(c) for move in followed))
    parts = {path[0] for path in chosen if path[0] not in _HARMLESS and path[-1] not in _PACING}
    if parts == {"filters"} and pipe.live:
        return may_drop_events(pipe.live.spec, new_spec(pipe))
    return bool(parts)


def _unread_and_owned(world: World, pipes: Mapping[str, PlannedPipe]) -> tuple[int, int]:
    desired, live = world.desired, world.live
    # A pipe that cannot be read now must not let the others through in a smaller batch.
    unread = (desired.pipes[name] for name in live.unreadable if name in desired.pipes)
    count = sum(
        pipe.state == "absent"
        or (pipe.state == "stopped" and live.summaries[pipe.name].current_state == "RUNNING")
        for pipe in unread
    )
    # Nor must pipes that were removed long ago.
    uncounted = {p.name for p in pipes.values() if not_ours(world, p) or (p.removed and p.action == "none")}
    return count, len(({*pipes, *desired.pipes, *desired.invalid} - uncounted) & live.summaries.keys())


def _as_one_change(world: World, pipes: list[PlannedPipe], message: str) -> Objections:
    """With no message nothing is blocked: the change is small, but may be the rest of one that was not."""
    batches = _batches(world, pipes, _part, lambda parts: token_digest(world, parts))
    in_git: dict[str, str] = {}
    given = {
        each.removeprefix(f"{world.environment.name}/"): each
        for each in world.project.approve
        if "mass-change:" in each
    }
    if (message and world.is_assumed) or given:
        in_git = _batches(world, pipes, partial(_part_in_git, world), lambda parts: digest(parts)[:8])
    for name, batch in batches.items():
        entry = f"mass-change:{in_git.get(name, '').partition('.')[0]}"
        approval = f"{world.environment.name}/{ALL_PIPES}:mass-change:{batch.partition('.')[0]}"
        approval, batch = (given[entry], in_git[name]) if entry in given else (approval, batch)
        yield Objection(
            "mass-change", message, approval=approval, pipe=name, batch=batch, entries=(entry,) * bool(in_git)
        )


def _batches(
    world: World,
    pipes: list[PlannedPipe],
    part_of: Callable[[PlannedPipe], str],
    whole_of: Callable[[list[str]], str],
) -> dict[str, str]:
    """By pipe, WHOLE.PART. The whole is a digest of the parts, so it approves those pipes and no others.

    A pipe records both as its change begins. That gives the same whole after a half-finished apply.
    """
    batches = {pipe.name: batch for pipe in pipes if (batch := _begun_in(pipe))}
    parts = {pipe.name: part_of(pipe) for pipe in pipes if pipe.name not in batches}
    begun: dict[str, set[str]] = defaultdict(set, {"": set()})
    recorded = (read_history(pipe.tags).batch for pipe in world.live.pipes.values())
    for whole, _, part in (batch.partition(".") for batch in (*recorded, *world.memory.batches) if batch):
        begun[whole].add(part)
    digests = {whole: whole_of(sorted({*done, *parts.values()})) for whole, done in begun.items()}
    whole = next((each for each, found in digests.items() if each == found), digests[""])
    return batches | {name: f"{whole}.{part}" for name, part in parts.items()}


def _part_in_git(world: World, pipe: PlannedPipe) -> str:
    """The same as `_part`, from what a review knows too."""
    name = pipe.name.replace(world.environment.name, "")
    change = (
        differences(world, pipe, "mass-change")[-1:] if pipe.goal and pipe.goal.keeps_a_pipe else pipe.action
    )
    return digest(name, change, _risks(pipe))[:6]


def _has_begun(pipe: PlannedPipe) -> bool:
    applied = marks.read_applied(pipe.live.tags) if pipe.live else None
    return bool(pipe.goal and applied and applied.phase != "done" and is_same_request(pipe.goal, pipe.live))


def _begun_in(pipe: PlannedPipe) -> str:
    return read_history(pipe.live.tags).batch if pipe.live and _has_begun(pipe) else ""


def _part(pipe: PlannedPipe) -> str:
    """A digest of the pipe's change and of its other risks, which the one token covers too."""
    return digest(pipe.name, pipe.action, pipe.desired_digest, generation(pipe), _risks(pipe))[:8]
