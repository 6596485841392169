"""Writes the entries that a branch's risks need, and takes out those that are spent."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from pipectl.manifest.editing import NotEditableError, environments_that_override, with_item, without_item
from pipectl.model.errors import PipectlError
from pipectl.model.names import some
from pipectl.model.problem import Position, ProblemsError, errors_in
from pipectl.model.project import PROJECT_FILE
from pipectl.plan.entries import ENTRY
from pipectl.plan.model import Objection, Plan, PlannedPipe
from pipectl.review.comparison import compare
from pipectl.review.predicting import predicted
from pipectl.review.reviewing import ReviewRequest
from pipectl.review.revisions import Branch, open_revisions

_IN_SPEC = ("lifecycle", "approve")
# The warnings that say what a risk does to events.
_EFFECTS = ("backlog-left", "position-", "starts-at-latest", "filter-narrows", "filter-replaces")


@dataclass(frozen=True)
class Decision:
    """One risk, in all the pipes and environments that one manifest gives."""

    code: str
    position: Position  # of the manifest, or of the project file
    entries: tuple[str, ...]  # empty where `left_because` says why it cannot be approved here
    text: str
    left_because: str = ""


def decisions(branch: Branch, request: ReviewRequest, now: float) -> list[Decision]:
    """Raises ProblemsError, since the risks of a manifest with an error cannot be told."""
    revisions = open_revisions(
        branch, branch.repository.merge_base(request.base), request.base, request.variables
    )
    found: dict[tuple[Position, str], list[tuple[str, PlannedPipe, Objection]]] = defaultdict(list)
    for environment in revisions.head.project.environments_named(request.environments):
        comparison = compare(revisions, environment)
        invalid = (comparison.after.invalid.get(name, ()) for name in comparison.reached)
        # A file that cannot be parsed names no pipe.
        unread = (each for each in comparison.after.problems if revisions.has_changed(each.position.file))
        if errors := errors_in(dict.fromkeys(chain(*invalid, unread))):
            raise ProblemsError(errors)
        for pipe in predicted(comparison, now).pipes:
            own = [each for each in pipe.blockers if each.pipe == pipe.name]
            # The entry for a mass change covers its pipes' other risks.
            is_mass = any(each.code == "mass-change" for each in own)
            for blocker in (each for each in own if not is_mass or each.code in ("mass-change", "frozen")):
                in_project = blocker.is_for_the_project or blocker.batch
                place = pipe.pipe.origin.locate() if pipe.pipe and not in_project else Position(PROJECT_FILE)
                found[place, blocker.code].append((environment.name, pipe, blocker))
    # The last in each file goes first, so that no edit moves the line of the next.
    in_order = sorted(found.items(), key=lambda each: (each[0][0].file, -(each[0][0].line or 0)))
    return [_decision(place, code, cases, request) for (place, code), cases in in_order]


def _decision(
    place: Position, code: str, cases: list[tuple[str, PlannedPipe, Objection]], request: ReviewRequest
) -> Decision:
    names, environments = (
        list(dict.fromkeys(each)) for each in zip(*((p.name, e) for e, p, _ in cases), strict=True)
    )
    _, pipe, first = cases[0]
    others = (each.message for each in pipe.blockers if code == "mass-change" and each.code != "frozen")
    effects = (each.message for each in pipe.warnings if each.code.startswith(_EFFECTS))
    said = "".join(f"\n    {message}" for message in dict.fromkeys((first.message, *others, *effects)))
    text = f"The change to {some(names)} in {', '.join(environments)} would be blocked ({code}).{said}"
    if not all(blocker.entries for _, _, blocker in cases):
        advice = "Only a token from `pipectl plan` approves this." if first.approval else first.how_to_unblock
        return Decision(code, place, (), text, advice)
    if (
        any("/" in blocker.entries[0] for _, _, blocker in cases)
        and environments[1:]
        and not request.environments
    ):
        advice = (
            f"Let the old source drain in one environment, and then run this with --env {environments[0]}."
        )
        return Decision(code, place, (), text, advice)
    # Variables take the place of values only where that saves entries.
    forms = [[(where, blocker.entries[at]) for where, _, blocker in cases] for at in (0, -1)]
    chosen = min(forms, key=lambda form: len({entry for _, entry in form}))
    limited = (
        f"{where}/{entry}" if request.environments and "/" not in entry else entry for where, entry in chosen
    )
    return Decision(code, place, tuple(dict.fromkeys(limited)), text)


def approved(decision: Decision, text: str) -> str:
    """The text of the decision's file, with its entries."""
    line = decision.position.line or 1
    for path in _lists(decision.position.file, text, line):
        for entry in decision.entries:
            text = with_item(text, line, path, entry)
    return text


def spent_approvals(plans: Iterable[Plan], are_all: bool) -> Iterator[tuple[str, str]]:
    """With their files. Unless the plans `are_all` environments, another may still need a bare entry."""
    needed: dict[tuple[str, str], bool] = defaultdict(bool)
    for key, is_needed in (pair for plan in plans for pair in plan.approvals.items()):
        needed[key] |= is_needed
    for (file, approval), is_needed in sorted(needed.items()):
        if not is_needed and (are_all or not ENTRY.fullmatch(approval) or "/" in approval):
            yield file, approval


def pruned(file: str, approval: str, text: str) -> str:
    for path in _lists(file, text):
        text = without_item(text, path, approval)
    return text


def edit_files(root: Path, edits: Sequence[tuple[str, str, Callable[[str], str]]]) -> None:
    """Each edit has a file, what to do there by hand, and the change. All are made, or none."""
    texts: dict[str, str] = {}
    for file, by_hand, change in edits:
        try:
            texts[file] = change(texts.get(file) or (root / file).read_bytes().decode())
        except (NotEditableError, UnicodeDecodeError) as error:
            why = error if isinstance(error, NotEditableError) else "it is not UTF-8"
            raise PipectlError(
                f"Nothing was changed. {file} cannot be edited, since {why}. {by_hand}"
            ) from None
    for file, text in texts.items():
        try:
            (root / file).write_bytes(text.encode())
        except OSError as error:
            raise PipectlError(f"{file} cannot be written: {error.strerror}.") from None


def _lists(file: str, text: str, line: int | None = None) -> list[tuple[str, ...]]:
    """An override's list takes the place of the spec's, so it needs the same items."""
    if file == PROJECT_FILE:
        return [("approve",)]
    overriding = sorted(environments_that_override(text, _IN_SPEC, line))
    return [("spec", *_IN_SPEC), *(("overrides", name, *_IN_SPEC) for name in overriding)]
