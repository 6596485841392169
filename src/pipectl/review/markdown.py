"""A review as a comment, within a size limit."""

import difflib
import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from pipectl.events.json_values import as_text
from pipectl.model.credentials import MASK
from pipectl.model.names import some
from pipectl.model.problem import Problem
from pipectl.plan.changes import Change
from pipectl.plan.model import PlannedPipe
from pipectl.report.ci import problems_markdown
from pipectl.report.markdown import code, fenced, inert, table
from pipectl.report.plan import change_text
from pipectl.report.problems import one_line, worst_first
from pipectl.report.text import counted, visible
from pipectl.review import wording
from pipectl.review.folding import folded
from pipectl.review.model import LivePlan, PipeReview, Review, SampleEffect, TestCounts
from pipectl.review.stages import picture

SUMMARY_BYTES = 1_000_000  # GitHub drops a job summary of more than 1 MiB
_COMMENT_BYTES = 65_000  # another tool may post the Markdown, so by default it fits GitHub's comments
_MOST_OPEN = 5  # the other pipes start folded
_MOST_PICTURES = 10  # each one slows the page
_MOST_NAMES = 200
_WIDEST_CELL = 60
_ROOM_FOR_THE_LAST_LINE = 200


def review_markdown(review: Review, failing: Sequence[str], limit: int = _COMMENT_BYTES) -> str:
    """At most `limit` bytes. Pipes lose their pictures and examples, then their details, then their line."""
    outcome = (
        f"**The review fails** {wording.why_it_fails(failing, code)}."
        if failing
        else "**The review passes.**"
    )
    opening = ["### pipectl review", f"{outcome} {_prose(wording.verdict(review))}"]
    opening += [*_alerts(review, limit // 4), wording.summary(review)]
    if review.problems:
        opening.append(problems_markdown(review.problems, limit // 4))
    closing = f"<sub>Compared with the merge base, {review.base[:12]}.</sub>"
    room = limit - _size([*opening, closing]) - _ROOM_FOR_THE_LAST_LINE
    return "\n\n".join([*opening, *_pipes(folded(review.pipes), room), closing])


def _size(blocks: Iterable[str]) -> int:
    return sum(len(block.encode()) + 2 for block in blocks)


def _first_that_fit(blocks: Iterable[str], room: int) -> list[str]:
    fitting = []
    for block in blocks:
        if (room := room - _size([block])) < 0:
            break
        fitting.append(block)
    return fitting


def _alerts(review: Review, room: int) -> Iterator[str]:
    if review.alerts:
        lines = _first_that_fit((f"> - {inert(alert.message)}" for alert in review.alerts), room)
        if cut := len(review.alerts) - len(lines):
            lines.append(f"> - {cut:,} more did not fit.")
        yield "\n".join(
            ["> [!CAUTION]", "> **This change touches the project's own settings or its approvals.**", *lines]
        )


def _pipes(pipes: Sequence[PipeReview], room: int) -> list[str]:
    """In order of importance, each pipe gets a title, then its details, then its picture and examples."""
    # With very many pipes, their lines must leave room for the details of the first.
    blocks = _first_that_fit((_title(pipe, code) for pipe in pipes), room * 2 // 3)
    room -= _size(blocks)
    shortened = set(range(len(blocks)))
    for full in (False, True):
        for index, pipe in enumerate(pipes[: len(blocks)]):
            block = _section(pipe, index, full)
            if (growth := _size([block]) - _size([blocks[index]])) <= room:
                blocks[index], room = block, room - growth
                shortened -= {index} if full else set()
    cut = sum(len(pipe.alike) or 1 for pipe in pipes[len(blocks) :])
    if cut or shortened:
        left_out = f"{counted(cut, 'more pipe')} and some details" if cut else "Some details"
        blocks.append(f"{left_out} did not fit. `pipectl review` shows everything in a terminal.")
    return blocks


def _title(pipe: PipeReview, as_code: Callable[[str], str]) -> str:
    where = ", ".join(map(as_code, wording.named_environments(pipe)))
    return f"<b>{pipe.name if pipe.alike else as_code(pipe.name)}</b> {wording.pipe_headline(pipe)}" + (
        f" ({where})" if where else ""
    )


def _section(pipe: PipeReview, index: int, full: bool) -> str:
    # Markdown is not read inside a <summary>.
    title = _title(pipe, lambda text: f"<code>{html.escape(visible(text))}</code>")
    blocks = [picture(pipe.stages)] if full and pipe.stages and index < _MOST_PICTURES else []
    blocks += _details(pipe, full)
    state = " open" if index < _MOST_OPEN else ""
    return "\n\n".join([f"<details{state}><summary>{title}</summary>", *filter(None, blocks), "</details>"])


def _prose(text: str) -> str:
    """Escapes a message, but keeps the commands that it puts between backticks as code."""
    parts = re.split(r"(?<!\S)`([^`]+)`(?!\S)", text)
    return " ".join(filter(None, (code(part) if i % 2 else inert(part) for i, part in enumerate(parts))))


def _details(pipe: PipeReview, full: bool) -> Iterator[str]:
    planned = wording.offline_part(pipe)
    yield some([code(name) for name in pipe.alike], _MOST_NAMES)
    yield from _changes(planned.changes)
    facts = [*map(_effect, pipe.effects), *_consequences(planned)]
    if pipe.iam_actions:
        facts.append(f"Its role now needs {', '.join(map(code, pipe.iam_actions))}.")
    if pipe.tests != TestCounts():
        facts.append(wording.tests_line(pipe.tests))
    yield _bullets([*facts, *map(_problem, worst_first(pipe.problems))])
    if full and any(effect.examples for effect in pipe.effects):
        examples = "\n\n".join(_examples(effect) for effect in pipe.effects if effect.examples)
        yield f"<details><summary>Example events</summary>\n\n{fenced(examples)}\n\n</details>"
    if pipe.live:
        yield from _live(pipe, pipe.live)


def _bullets(facts: Iterable[str]) -> str:
    return "\n".join(f"- {fact}" for fact in facts)


def _problem(problem: Problem) -> str:
    place = f"**{problem.severity.capitalize()}** {code(problem.code)} at {code(str(problem.position))}"
    return f"{place}: {_prose(one_line(problem))}"


def _effect(effect: SampleEffect) -> str:
    message = f"**{_prose(effect.message)}**" if effect.loses_events else _prose(effect.message)
    return f"{message} ({code(effect.sample)})"


def _examples(effect: SampleEffect) -> str:
    lines = [effect.message]
    for example in effect.examples:
        lines += [f"  line {example.line}: {example.event}", *(f"    {detail}" for detail in example.details)]
    return "\n".join(map(visible, lines))


def _consequences(planned: PlannedPipe) -> Iterator[str]:
    said = dict.fromkeys(blocker.message for blocker in planned.blockers)
    for message in said:
        advice = dict.fromkeys(each.how_to_unblock for each in planned.blockers if each.message == message)
        is_a_wait = all(each.status == "pending" for each in planned.blockers if each.message == message)
        yield " ".join(["**Waits.**" if is_a_wait else "**Blocked.**", *map(_prose, (message, *advice))])
    yield from (_prose(notice.message) for notice in planned.warnings if notice.message not in said)


def _changes(changes: Sequence[Change]) -> Iterator[str]:
    """Short values go in a table. Long ones go in a diff, since a page cuts a long line off at its edge."""
    rows, lines = [], []
    for change in changes:
        text = change_text(change)
        if len(text) > _WIDEST_CELL and change.before == change.after:
            rows.append((code(change.field), f"only a {MASK} value changes"))
        elif len(text) <= _WIDEST_CELL or change.before is None or change.after is None:
            rows.append((code(change.field), code(text)))
        else:
            lines += [f"@@ {visible(change.field)} @@", *_diff_lines(change)]
    if rows:
        yield table(("Field", "Change"), rows)
    if lines:
        yield fenced("\n".join(lines), "diff")


def _diff_lines(change: Change) -> Iterator[str]:
    """A line for each member of a template or a list, so that the one that changed stands out."""
    old, new = (
        re.split(r"(?<=,)|(?<=\\n)", visible(as_text(side))) for side in (change.before, change.after)
    )
    hunks = list(difflib.unified_diff(old, new, lineterm=""))[3:]
    return ("  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in hunks)


def _live(pipe: PipeReview, live: LivePlan) -> Iterator[str]:
    yield f"**{wording.live_headline(live)}**"
    yield from _changes(wording.only_in_aws(pipe, live))
    values = (
        f"{code(each.reference)} is {code(each.value)}"
        for each in wording.changed_references(pipe, live)
        if each.value
    )
    yield _bullets([*([wording.MISSING] if live.missing else []), *values, *_consequences(live.planned)])
    if live.drift:
        yield wording.DRIFT_HEADING
        yield from _changes(live.drift)
