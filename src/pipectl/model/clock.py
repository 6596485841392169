"""The time and the order of things, and durations as people write them: 15s, 2h, 1h30m, 7d."""

import re
import time
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from threading import Condition, Event, Thread
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import Future


class Clock:
    """The system's time and threads.

    All waiting and all background work go through it, so that a simulation can choose what happens when.
    """

    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def wait(self, event: Event, seconds: float) -> bool:
        """Sleeps, unless the event is set first. Returns whether it is."""
        return event.wait(seconds)

    def start(self, work: Callable[[], object], name: str) -> None:
        """Runs `work` in the background. It does not keep the process alive."""
        Thread(target=work, name=name, daemon=True).start()

    def join(self, futures: "Collection[Future[Any]]", seconds: float | None = None) -> None:
        """Waits until all are done, or for `seconds`."""
        from concurrent.futures import wait

        wait(futures, seconds)

    def wait_for(self, changed: Condition, is_so: Callable[[], object], seconds: float | None = None) -> bool:
        """Waits on a condition that the caller holds. Returns whether `is_so` became true in time."""
        return bool(changed.wait_for(is_so, seconds))


_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}
_PART = r"([0-9]{1,6}(?:\.[0-9]{1,6})?) ?(ms|[wdhms]) ?"
_LONGEST = 3_650 * 86_400


def parse_duration(text: str) -> float:
    """In seconds. Raises ValueError. A bare number is refused, since its unit would be a guess."""
    spelled = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART}){{1,6}}", spelled):
        raise ValueError(f"{text!r} is not a duration such as 15s, 10m, 2h or 7d")
    seconds: float = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, spelled))
    if seconds > _LONGEST:
        raise ValueError(f"{text!r} is longer than the limit of ten years")
    return seconds


def format_duration(seconds: float) -> str:
    """The two largest units, which is as much as a person reads."""
    left = round(seconds)
    parts: list[str] = []
    for unit in "dhms":
        count, left = divmod(left, int(_SECONDS[unit]))
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def time_text(seconds: float) -> str:
    """A time since 1970, to the second, as tags keep it and as --from and --to take it."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
