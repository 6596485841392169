"""A pipe's health, in words and as JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

from pipectl.model.clock import format_duration, time_text
from pipectl.report.text import counted
from pipectl.status.health import Gap, Health

GAPS: Mapping[Gap, str] = {
    "denied": "AWS denies a read.",
    "late": "AWS has not answered in time.",
    "not-read": "It has not been read yet, or CloudWatch has nothing yet since it changed.",
    "budget": "It waits for its turn within the budget. With --traffic-interval, every pipe is read.",
    "off": "It is not watched: --traffic-interval is 0, or this endpoint has no CloudWatch.",
}


def health_json(health: Health | None) -> dict[str, Any] | None:
    if health is None:
        return None
    return {
        "status": health.word,
        "troubles": health.troubles,
        "readAt": time_text(health.read_at) if health.read_at else None,
        "gap": health.gap,
        "error": health.error or None,
        "deadLetters": health.dead_letters,
        "backlogMessages": health.waiting,
        "backlogAgeSeconds": health.backlog_age,
        "unread": list(health.unread),
    }


def doubt_text(health: Health, now: float, *, with_error: bool = True) -> str:
    """Why the reading may not tell how the pipe is now, and how old it is. Empty where it does."""
    if not (health.gap or health.error):
        return ""
    why = (
        f"Delivery is not known. {GAPS[health.gap]}"
        if health.gap
        else "The last read of its delivery failed."
    )
    age = f"The last reading is {format_duration(max(0, now - health.read_at))} old." * bool(health.read_at)
    error = health.error or next(iter(health.unread), "")
    return " ".join(filter(None, [why, age, error * with_error]))


def trouble_sentences(health: Health) -> Iterator[str]:
    if health.source_gone:
        yield f"Its source is gone: {health.source_gone}."
    if failures := health.recent("failures"):
        yield f"{counted(failures, 'execution')} failed in the last {format_duration(health.recent_seconds)}."
    if health.backlog_at_risk:
        waited, kept = format_duration(health.backlog_age or 0), format_duration(health.retention or 0)
        yield f"The oldest unread event has waited {waited}, and the source keeps it for {kept}."
    if health.dead_letters:
        yield f"Its dead-letter queue holds {counted(health.dead_letters, 'message')}."
