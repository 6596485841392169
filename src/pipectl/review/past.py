"""Reads from the log what a pipe has been, so that a review knows a revert and a pipe that left git."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import PurePosixPath

from pipectl.model.pipe import Desired, Pipe
from pipectl.model.project import PROJECT_FILE
from pipectl.plan.model import ROLLOUT_WAITING, Plan, PlannedPipe
from pipectl.plan.order import flow_digest
from pipectl.review.comparison import BranchComparison, Version, earlier_versions
from pipectl.review.offline import added_approvals, plan_with_tokens, source_arn

# The log is read for all pipes only if one of this many turns out to be a revert.
_TRIED_FIRST = 3


def plan_with_its_past(
    comparison: BranchComparison, before: Desired, names: Collection[str], added: set[str], now: float
) -> Plan:
    """Reads the log only where it may matter: for what may be a revert, and for a pipe that may exist."""
    after, project = comparison.after, comparison.revisions.head.project
    plan = plan_with_tokens(comparison, before, names, (), added, now)
    if comparison.revisions.base is None:
        return plan
    doubted = [
        pipe.name
        for pipe in plan.pipes
        if pipe.name in names and pipe.live and _may_be_a_revert(comparison, pipe)
    ]
    present = {name for name, pipe in before.pipes.items() if pipe.state != "absent"}
    new = [after.pipes[name] for name in names if name in after.pipes and name not in present]
    earlier: list[Mapping[str, Pipe]] = []
    if doubted:
        is_removal = any(name not in after.pipes for name in doubted)
        files = {PROJECT_FILE, *comparison.revisions.changed, *(before.pipes[n].origin.file for n in doubted)}
        files |= set(project.paths) if is_removal else {*project.all_vars_files, *_defaults_beside(files)}
        few = {before.pipes[name].origin.file for name in doubted[:_TRIED_FIRST]}
        tried = (each.desired.pipes for each in earlier_versions(comparison, files, only=few))
        are_few = len(doubted) <= _TRIED_FIRST
        is_revert = not is_removal and _has_a_revert(after, doubted[:_TRIED_FIRST], tried)
        if is_removal or are_few or is_revert:
            # Older commits tell whether a version was ever applied, and whether a name is new.
            is_mass = is_removal and any(b.code == "mass-change" for p in plan.pipes for b in p.blockers)
            versions = list(earlier_versions(comparison, files, is_deep=is_mass or (is_revert and are_few)))
            earlier = _as_applied(comparison, versions, doubted, now)
    # A pipe that left git is still there, stopped, unless it has been deleted since.
    words = {_telling_word(text, pipe, comparison) for pipe in new for text in (pipe.name, source_arn(pipe))}
    words.discard("")
    left = _left_git(comparison, words, 0) if new else {}
    if left and project.delete_removed_after:
        lately = _left_git(comparison, words, now - project.delete_removed_after)
        deleted = {n: replace(then[n], state="absent") for n, then in left.items() if n not in lately}
        before = replace(before, pipes={**deleted, **before.pipes})
    unknown = (p for p in new if p.state == "absent" and p.name not in (*left, *before.pipes))
    left |= {pipe.name: {pipe.name: _placeholder(pipe)} for pipe in unknown}
    # Without the log, the base is taken for all that each pipe has ever been.
    earlier = [{n: p for n, p in each.items() if n in before.pipes or n in left} for each in earlier]
    older = {name: then for name, then in left.items() if not any(name in each for each in earlier)}
    earlier += _before_each_removal(earlier[-1] if earlier else before.pipes, older)
    return plan_with_tokens(comparison, before, names, earlier, added, now) if earlier else plan


def _before_each_removal(
    pipes: Mapping[str, Pipe], left: Mapping[str, Mapping[str, Pipe]]
) -> Iterator[Mapping[str, Pipe]]:
    """`pipes` with ever more of those that have left put back, the last to leave first."""
    for then, names in groupby(reversed(list(left)), left.__getitem__):
        back = {name: then[name] for name in names}
        # The other pipes of their sources are put as they were then, since one may be a new name.
        sources = set(map(source_arn, back.values()))
        peers = {name for name, pipe in pipes.items() if source_arn(pipe) in sources}
        pipes = {
            n: then[n] if n in peers else p for n, p in pipes.items() if n in then or n not in peers
        } | back
        yield pipes


def _defaults_beside(files: Iterable[str]) -> set[str]:
    """Where the Defaults of these files are, if they have their usual name."""
    return {str(folder / "defaults.yaml") for file in files for folder in PurePosixPath(file).parents}


def _as_applied(
    comparison: BranchComparison, versions: list[Version], names: list[str], now: float
) -> list[Mapping[str, Pipe]]:
    """The pipes of each version, less its changes that lacked an approval. No revert goes back to those."""
    applied = [each.desired.pipes for each in versions[-1:]]
    for older, newer in pairwise(reversed(versions)):
        last, pipes = applied[0], newer.desired.pipes
        changed = {n for n in names if n in pipes and (n not in last or _asks(last[n]) != _asks(pipes[n]))}
        revisions = replace(comparison.revisions, base=older.side, head=newer.side)
        step = replace(comparison, revisions=revisions, before=older.desired, after=newer.desired)
        added = added_approvals(step)
        # The approval of a mass change covers its pipes' other risks, and these may be only some of them.
        if changed := set() if any("mass-change:" in each for each in added) else changed:
            before = replace(older.desired, pipes=last)
            plan = plan_with_tokens(step, before, changed, applied[1:], added, now)
            changed &= {p.name for p in plan.pipes if any(b.approval and not b.until for b in p.blockers)}
        kept = {name: last[name] for name in changed if name in last}
        applied.insert(0, {name: pipe for name, pipe in pipes.items() if name not in changed} | kept)
    return applied


def _asks(pipe: Pipe) -> object:
    return pipe.state, pipe.spec


def _left_git(comparison: BranchComparison, words: set[str], since: float) -> dict[str, Mapping[str, Pipe]]:
    """The pipes with one of these words that were removed since then, each with all pipes just before."""
    before, paths = comparison.before.pipes, comparison.revisions.head.project.paths
    left: dict[str, Mapping[str, Pipe]] = {}
    for each in earlier_versions(comparison, paths, sorted(words)[:100], since=since):
        then = each.desired.pipes
        gone = (n for n, p in then.items() if n not in before or before[n].state == "absent" != p.state)
        left = dict.fromkeys(gone, then) | left
    # A tombstone that has left git since has done its work.
    return {name: then for name, then in left.items() if then[name].state != "absent"}


def _telling_word(text: str, pipe: Pipe, comparison: BranchComparison) -> str:
    """The longest word of a name or an ARN that is likely to be written out, and not given by a variable."""
    where, name = comparison.environment, text.split(":", 5)[-1].partition("/stream/")[0].rpartition("/")[2]
    given = re.findall(r"\w+", f"{where.name} {where.variables.values()} {pipe.instance.values()} unresolved")
    return max((word for word in re.findall("[A-Za-z0-9]+", name) if word not in given), key=len, default="")


def _may_be_a_revert(comparison: BranchComparison, pipe: PlannedPipe) -> bool:
    """Whether it would change what the review says if this were one."""
    old, new = (side.pipes.get(pipe.name) for side in (comparison.before, comparison.after))
    loses_a_test = old and new and pipe.action != "none" and len(new.tests) < len(old.tests)
    waits = any(warning.code == ROLLOUT_WAITING for warning in pipe.warnings)
    return bool(old and (loses_a_test or waits or any(blocker.approval for blocker in pipe.blockers)))


def _has_a_revert(after: Desired, names: list[str], earlier: Iterable[Mapping[str, Pipe]]) -> bool:
    pairs = ((after.pipes[name], pipes[name]) for pipes in earlier for name in names if name in pipes)
    return any(flow_digest(new.spec) == flow_digest(old.spec) for new, old in pairs if old.state != "absent")


def _placeholder(tombstone: Pipe) -> Pipe:
    """Stands for a pipe that may still be in AWS, though git has no trace of it."""
    end = {"arn": f"arn:aws:sqs:::{tombstone.name}"}
    return replace(tombstone, state="stopped", spec={"source": end, "target": end}, references=())
