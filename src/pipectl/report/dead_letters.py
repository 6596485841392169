"""Dead letters and their redrive, as text, as JSON and as tests for a manifest."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from pipectl.events.json_values import compact
from pipectl.events.masking import Mask
from pipectl.manifest.writing import dump_yaml
from pipectl.model.clock import format_duration, time_text
from pipectl.report.text import counted, visible
from pipectl.status.dead_letters import DeadEvent, DeadLetters, Fate, Letter, Redriven, SourceQueue

_FATES: dict[Fate, tuple[str, str]] = {
    "delivered": ("would be sent on", "green"),
    "dropped": ("would be dropped", "yellow"),
    "refused": ("would be refused", "red"),
    "guess": ("cannot be judged", "yellow"),
}
_LONGEST_PAYLOAD = 300
_EVENTS_SHOWN_OF_A_LETTER = 20


def letters_json(found: DeadLetters, hide: Mask) -> dict[str, Any]:
    return {
        "queue": found.queue,
        "approximateCount": found.count,
        "letters": [
            {
                "id": letter.id,
                "sentAt": time_text(letter.sent_at),
                "condition": letter.condition or None,
                "gone": letter.gone,
                "error": letter.unread or None,
            }
            for letter in found.letters
        ],
        "events": [
            {
                "letter": letter.id,
                "record": hide.record(event.record),
                "expiresAt": event.expires_at and time_text(event.expires_at),
                "fate": event.fate,
                "reason": event.why or None,
            }
            for letter in found.letters
            for event in letter.events
        ],
        "remarks": list(found.remarks),
    }


def letters_text(found: DeadLetters, hide: Mask, now: float) -> str:
    lines = [click.style(visible(found.queue), bold=True), ""]
    for letter in found.letters:
        lines += (*_letter_lines(letter, hide, now), "")
    return "\n".join([*lines, summary_text(found, now)])


def summary_text(found: DeadLetters, now: float) -> str:
    fates = found.fates()
    parts = [f"{fates[fate]:,} {words}" for fate, (words, _) in _FATES.items() if fates[fate]]
    text = f"{counted(len(found.letters), 'dead letter')} read"
    text += f", with {counted(fates.total(), 'event')}. Now {', '.join(parts)}." if parts else "."
    text += f" Gone from the stream: {counted(found.gone, 'record')}." * bool(found.gone)
    if ends := [event.expires_at for letter in found.letters for event in letter.events if event.expires_at]:
        text += f" The first expires in {format_duration(max(0, min(ends) - now))}."
    unread = Counter(letter.unread for letter in found.letters if letter.unread)
    notes = (
        f"The records of {counted(count, 'letter')} were not fetched. {why}" for why, count in unread.items()
    )
    return "\n".join(map(visible, [text, *notes, *found.remarks]))


def letters_as_tests(found: DeadLetters, hide: Mask) -> str:
    """Each fails for as long as the pipe drops its event, or the target would refuse it."""
    tests = [
        {
            "name": f"event {number} of dead letter {letter.id[:8]} is delivered",
            "record": json.loads(compact(hide.readable(event.record))),
            "expect": {"dropped": False},
        }
        for letter in found.letters
        for number, event in enumerate(letter.events, 1)
    ]
    # A character that can do harm is always inside double quotes, where YAML reads its escape back.
    return "\n".join(map(visible, dump_yaml({"tests": tests}).replace("${", "$${").splitlines()))


def redriven_json(result: Redriven) -> dict[str, Any]:
    return {
        "delivered": result.delivered,
        "dropped": result.dropped,
        "deleted": result.deleted,
        "kept": [{"letter": letter, "reason": why} for letter, why in result.kept.items()],
        "error": result.error or None,
        "queues": [queue._asdict() for queue in result.queues],
    }


def redriven_text(result: Redriven, *, of_queue: bool) -> str:
    if of_queue:
        where = "the queues that they came from" if result.queues[1:] else "the pipe's source"
        moved = "was seen to move" if result.error else "moved"  # its task may have gone further
        return f"SQS {moved} {counted(result.delivered, 'message')} back to {where}."
    lines = [
        f"Delivered {counted(result.delivered, 'event')}, dropped {result.dropped:,}, and deleted "
        f"{counted(result.deleted, 'letter')}."
    ]
    lines += (
        f"Kept {counted(count, 'letter')}. {why}" for why, count in Counter(result.kept.values()).items()
    )
    if result.repeats:
        lines.append(
            f"The kept letters hold {counted(result.repeats, 'delivered event')}. A redrive repeats those."
        )
    return "\n".join(map(visible, lines))


def source_queue_text(queue: SourceQueue) -> str:
    verdicts = (
        f"the pipe {name} "
        + ("has filters that cannot be read" if count is None else f"would drop {count:,}")
        for name, count in queue.dropped.items()
    )
    readers = ", and ".join(verdicts) or "no pipe reads it, so its own reader's filters were not judged"
    return f"  {queue.arn}: {counted(queue.messages, 'message')}; {readers}."


def _letter_lines(letter: Letter, hide: Mask, now: float) -> Iterator[str]:
    yield visible(f"{time_text(letter.sent_at)}  {letter.id}  {letter.condition}".rstrip())
    if letter.unread:
        yield "  Its records were not fetched."
    if letter.gone:
        yield f"  {click.style('gone', fg='red')}: the stream no longer has {counted(letter.gone, 'record')}"
    for event in letter.events[:_EVENTS_SHOWN_OF_A_LETTER]:
        yield from _event_lines(event, hide, now)
    if more := len(letter.events[_EVENTS_SHOWN_OF_A_LETTER:]):
        yield f"  and {more:,} more, which --format json lists"


def _event_lines(event: DeadEvent, hide: Mask, now: float) -> Iterator[str]:
    payload, (words, colour) = compact(hide.payload(event.record)), _FATES[event.fate]
    yield f"  {visible(payload[:_LONGEST_PAYLOAD])}{'...' * (len(payload) > _LONGEST_PAYLOAD)}"
    left = f"{format_duration(max(0, event.expires_at - now))} left, " if event.expires_at else ""
    yield f"    {left}{click.style(words, fg=colour)}{visible(event.why and f': {event.why}')}"
