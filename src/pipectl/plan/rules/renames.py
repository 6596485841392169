"""Rules about a pipe that is made again, under its own name or a new one."""

from collections import defaultdict

from pipectl.model.sources import is_queue, source_of
from pipectl.plan import reasons
from pipectl.plan.approvals import token_for
from pipectl.plan.changes import create_only
from pipectl.plan.condition import has_read_nothing, is_marked_removed, never_ran, stopped_outside, successor
from pipectl.plan.history import read_history
from pipectl.plan.model import Objection, Proposal, Proposals
from pipectl.plan.order import is_familiar, reverts
from pipectl.plan.positions import asked_of, position_digest, source_keeps_position
from pipectl.plan.renames import new_pipes_of_unknown_source, retired_by_source
from pipectl.plan.rules.ownership import not_ours
from pipectl.plan.rules.registry import Objections, rule, rule_for_each
from pipectl.plan.world import Request, World

_PLAN_WHOLE = "Plan all pipes together, with every manifest valid and every pipe readable."


@rule_for_each
def replacement(world: World, request: Request, pipe: Proposal) -> Objections:
    if pipe.action == "replace" and pipe.cause != "requested" and pipe.goal and pipe.live:
        spec = pipe.goal.spec
        resumes = is_queue(spec) or pipe.replay_seconds or source_keeps_position(pipe.live.spec, spec)
        if resumes and reverts(pipe.goal, pipe.live):
            return
        fields = ", ".join(change.field for change in create_only(pipe.changes, pipe.live.spec))
        cause = f"AWS cannot change {fields} in place" if fields else "A failed delete left it unusable"
        token = token_for(
            world, pipe.name, "replace", pipe.goal.state, pipe.goal.digest, pipe.live.summary.created
        )
        yield Objection(
            "replacement", f"{cause}, so the pipe has to be deleted and created again.", approval=token
        )


@rule_for_each
def replacement_while_gone(world: World, request: Request, pipe: Proposal) -> Objections:
    """Objects to a new source for a pipe that a person has deleted, or that is half way to another."""
    goal, old, backup = pipe.goal, pipe.predecessor, world.backups.get(pipe.name)
    if not (goal and old and pipe.action == "create") or pipe.finishes_replacement or pipe.moves:
        return
    # A stream pipe that a person has deleted comes back held, and one that git has deleted is new.
    is_guarded = not never_ran(old) and (backup or (is_queue(old.spec) and not is_marked_removed(old)))
    goes_back = is_familiar(pipe) and (backup or is_queue(goal.spec))
    known = [(source_of(each.spec), asked_of(each)) for each in (old, backup) if each]
    if is_guarded and not goes_back and (source_of(goal.spec), position_digest(goal.spec)) not in known:
        message = "It is gone for now, and git names another source or starting position than it had."
        token = token_for(world, pipe.name, "replace", goal.state, goal.digest, old.summary.created)
        yield Objection("replacement", message, approval=token)


@rule
def rename(world: World, request: Request, proposals: Proposals) -> Objections:
    for new in proposals.by_name.values():
        if not (new.replacing and new.pipe):
            continue
        names, created = zip(*((old.summary.name, old.summary.created) for old in new.replacing), strict=True)
        is_leaving = new.unit or all(map(is_marked_removed, new.replacing))
        fate = "is leaving git" if is_leaving else "git stops, and has its target"
        message = f"{new.name} reads the source of {', '.join(names)}, which {fate}, so this is a rename."
        token = token_for(world, new.name, "rename", new.desired_digest, names, created)
        if not (new.live and _undoes_a_rename(new)):
            yield Objection("rename", message, approval=token, pipe=new.name)
        if not new.unit:
            if any(
                old.summary.current_state != "STOPPED"
                for old in new.replacing
                if old.summary.name not in new.waits_for
            ):
                yield Objection("possible-rename", message, _PLAN_WHOLE, pipe=new.name)
            continue
        group = new.pipe.spec["source"].get("consumerGroupID")
        for name, old in zip(names, new.replacing, strict=True):
            if name not in new.unit:
                continue
            is_kept = proposals.by_name[name].action != "delete"
            if group and is_kept and old.spec["source"].get("consumerGroupID") == group:
                yield Objection(
                    "rename",
                    f"This is a rename of {name}, and AWS lets no two pipes have one consumer group.",
                    f"Keep a manifest for {name}, with `state: absent` in its spec. "
                    "The group keeps its offsets.",
                    pipe=new.name,
                )
            if (
                new.pipe.state == "running"
                and request.gives_way(world.project, new.name)
                and stopped_outside(old)
            ):
                yield Objection(
                    "stopped-outside",
                    f"This is a rename of {name}, which was stopped by a person or by AWS. "
                    "The new pipe would run.",
                    f"When it may, {reasons.run(reasons.release_command(world.typed(name), start=True))}.",
                    pipe=new.name,
                )


def _undoes_a_rename(pipe: Proposal) -> bool:
    """Whether it comes back as it was, from a new name that has handled events in one way since."""
    return is_familiar(pipe) and all(read_history(new.tags).is_as_created for new in pipe.replacing)


@rule
def may_be_a_new_name(world: World, request: Request, proposals: Proposals) -> Objections:
    """Objects to a pipe on the source of one that this plan cannot tell is staying in git."""
    live, by_arn = world.live, defaultdict(list)
    for name in sorted(proposals.undecided):
        by_arn[live.summaries[name].source].append(name)

    def doubt(pipe: Proposal, old: str, advice: str = _PLAN_WHOLE, token: str | None = None) -> Objection:
        message = f"It reads the source of {old}, and this plan cannot tell whether that pipe is leaving git."
        return Objection("possible-rename", message, advice, token, pipe=pipe.name)

    for pipe in proposals.active if by_arn else ():
        newer = successor(pipe.live) if pipe.live and pipe.pipe and pipe.pipe.state != "absent" else None
        if newer in proposals.undecided and newer and pipe.action != "none":
            yield doubt(pipe, newer)
        if not (pipe.is_new and (goal := pipe.goal)):
            continue
        for name in by_arn.get(goal.spec["source"]["arn"], []):
            if (old := live.pipes.get(name)) is None:
                # It may be a stranger's pipe that we will never be allowed to read.
                token = token_for(world, goal.name, "create", goal.digest, name, live.summaries[name].created)
                advice = f"Let pipectl describe {name}. Approve only if it is someone else's."
                yield doubt(pipe, name, advice, token)
            elif source_of(old.spec) == source_of(goal.spec) and successor(old) != goal.name:
                yield doubt(pipe, name)


@rule
def may_be_an_old_name(world: World, request: Request, proposals: Proposals) -> Objections:
    """Objects to ending a pipe whose new name cannot go ahead, or may be in a file that cannot be read."""
    if not any(pipe.ends for pipe in proposals.active):
        return
    retired, unborn = retired_by_source(world, proposals.by_name), new_pipes_of_unknown_source(world)

    def stuck(old: Proposal, new: str | None) -> Objection:
        which = f"{new} may be its new name, and cannot go ahead" if new else "Some of git cannot be read"
        return Objection(
            "possible-rename", f"{which}, so this may be half of a rename.", _PLAN_WHOLE, pipe=old.name
        )

    for name, wanted in world.desired.pipes.items():
        new = proposals.by_name.get(name, Proposal(name))
        is_stuck = not_ours(world, new) if name in world.live.summaries else not new.is_new
        if wanted.state != "absent" and is_stuck and not new.replacing:
            yield from (
                stuck(old, name) for old in retired.get(source_of(wanted.spec), ()) if old.action != "none"
            )
        elif new.summary and new.action in ("replace", "create") and not (new.unit or is_queue(wanted.spec)):
            # It has yet to move onto this stream, and only the old pipe has the position there.
            for old in retired.get(source_of(wanted.spec), ()):
                if old.action == "delete" and old.removed and old.live and not has_read_nothing(old.live):
                    yield stuck(old, name)
    # A stream's position is not deleted while a manifest that cannot be read may hold its new name.
    for old in proposals.active if unborn or not world.desired.complete else ():
        if old.action == "delete" and old.cause == "git" and old.live and not is_queue(old.live.spec):
            yield stuck(old, next(iter(unborn), None))
