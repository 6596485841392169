"""The phrases that the terminal's report and the comment share."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import get_args

from pipectl.model.names import some
from pipectl.model.project import DEFAULT_ENVIRONMENT
from pipectl.plan.changes import Change
from pipectl.plan.model import Action, Objection, PlannedPipe
from pipectl.plan.references import ShownReference
from pipectl.report.plan import headline
from pipectl.report.problems import problems_tally
from pipectl.report.text import counted
from pipectl.review.fail_on import needs_a_decision
from pipectl.review.model import LivePlan, PipeReview, Review, TestCounts

DRIFT_HEADING = "Drift that was there already (from what is live to what the base asks for):"
MISSING = "The base asks for this pipe, and AWS does not have it."
_BY_TOKEN = "To go ahead, get this pipe's token from `pipectl plan` or `review --live`, and commit it."


def how_to_approve(blocker: Objection, base: str) -> str:
    if not blocker.entries:
        return _BY_TOKEN
    # A change of source is approved for one environment at a time.
    where = [
        each for entry in blocker.entries[:1] if "/" in entry for each in ("--env", entry.partition("/")[0])
    ]
    command = shlex.join(["pipectl", "approve", "--base", base, *where])
    first = "It goes ahead by itself then. " * bool(
        blocker.until
    ) + "Let its old source drain first. " * bool(where)
    return (
        f"{first}To {blocker.row.approval_is_to}, run `{command}` on this branch, and commit what it writes."
    )


def verdict(review: Review) -> str:
    """What a reader must do, if anything."""
    waiting = [pipe for pipe in review.pipes if needs_a_decision(pipe) and not pipe.invalid]
    blockers = (
        each for pipe in waiting for each in (pipe.live.planned if pipe.live else pipe.planned).blockers
    )
    codes = sorted({each.code for each in blockers if each.status != "pending"})
    if not waiting:
        return "Nothing needs an approval."
    advice = dict.fromkeys(
        b.how_to_unblock for pipe in waiting for b in pipe.planned.blockers if b.entries and not b.until
    )
    names = sorted({pipe.name for pipe in waiting})
    return " ".join(
        [f"{some(names)} would be blocked after the merge ({', '.join(codes)}).", *list(advice)[:3]]
    )


def why_it_fails(failing: Sequence[str], quoted: Callable[[str], str] = str) -> str:
    """Such as "because of a blocked change and test-failed"."""
    plain = {"blocked": "a blocked change", "warning": "a warning"}
    plain |= {action: f"a pipe to {action}" for action in get_args(Action)}
    return "because of " + " and ".join(plain.get(code) or quoted(code) for code in failing)


def summary(review: Review) -> str:
    """Such as "This change reaches 2 pipes: 1 to update, 1 to create. 1 error."."""
    names = {pipe.name for pipe in review.pipes}
    outcomes = {(pipe.name, _outcome(pipe)): None for pipe in review.pipes}
    counts = Counter(outcome for _, outcome in outcomes)
    parts = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
    text = (
        f"This change reaches {counted(len(names), 'pipe')}: {parts}."
        if names
        else "This change reaches no pipe."
    )
    problems = [*review.problems, *(problem for pipe in review.pipes for problem in pipe.problems)]
    return f"{text} It has {problems_tally(problems)}." if problems else text


def pipe_headline(pipe: PipeReview) -> str:
    if pipe.invalid:
        return "invalid"
    planned = offline_part(pipe)
    if planned.blocked and planned.blocked.row.approved_in and planned.status != "pending":
        is_possible = planned.blocked.entries or planned.blocked.how_to_unblock == _BY_TOKEN
        return f"{planned.action}, needs approval" if is_possible else headline(planned)
    if planned.action == "none" and any(
        warning.code == "approval-unverified" for warning in planned.warnings
    ):
        return "has a new token, which may unblock a change"
    return "no change in AWS" if planned.action == "none" else headline(planned)


def named_environments(pipe: PipeReview) -> tuple[str, ...]:
    return () if pipe.environments == (DEFAULT_ENVIRONMENT,) else pipe.environments


def offline_part(pipe: PipeReview) -> PlannedPipe:
    """The offline plan, without the blockers and warnings that a live plan or an error would repeat."""
    planned = replace(pipe.planned, blockers=()) if pipe.live or pipe.invalid else pipe.planned
    return replace(planned, warnings=()) if pipe.live else planned


def only_in_aws(pipe: PipeReview, live: LivePlan) -> tuple[Change, ...]:
    """The live plan's changes to fields that the offline part does not show already."""
    shown = {change.path for change in pipe.planned.changes}
    return tuple(change for change in live.changes if change.path not in shown)


def changed_references(pipe: PipeReview, live: LivePlan) -> list[ShownReference]:
    paths = [change.path for change in (*pipe.planned.changes, *live.planned.changes)]
    return [each for each in live.planned.references if any(each.path[: len(path)] == path for path in paths)]


def live_headline(live: LivePlan) -> str:
    return f"In AWS now: {headline(live.planned)}."


def tests_line(tests: TestCounts) -> str:
    own = tests.passed + tests.failed
    text = f"Tests: {tests.passed:,} of {own:,} pass." if own else "It has no tests."
    if from_base := tests.base_passed + tests.base_failed:
        text += f" Edited or deleted tests, as they were: {tests.base_passed:,} of {from_base:,} pass."
    return text


def _outcome(pipe: PipeReview) -> str:
    if pipe.invalid:
        return "invalid"
    if pipe.planned.action != "none":
        return f"to {pipe.planned.action}"
    return "with no change in AWS" if pipe_headline(pipe) == "no change in AWS" else "with a new token"
