"""The `pipectl replay` command that fills a gap in a stream."""

import math
import shlex

from pipectl.model.clock import time_text


def replay_command(
    pipe: str, environment: str | None, start: float, end: float | None = None, dropped_by: str | None = None
) -> str:
    """Times are seconds since 1970, and are rounded outwards. With no `end`, it replays until it is run."""
    flags = {
        "--env": environment,
        "--from": time_text(math.floor(start)),
        "--to": None if end is None else time_text(math.ceil(end)),
        "--dropped-by": dropped_by,
    }
    return shlex.join(
        ["pipectl", "replay", pipe, *(w for flag in flags.items() if flag[1] for w in flag if w)]
    )
