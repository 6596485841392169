"""Finds a producer whose records have changed shape, which no metric shows. It tells no value of a record."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from pipectl.app.environment import LiveEnvironment
from pipectl.app.recent import Recent, judge_recent, why_not_read
from pipectl.aws.errors import AwsError
from pipectl.aws.streams import Entry
from pipectl.doctor.report import Check, Likelihood, not_read
from pipectl.events.journey import CompiledPipe
from pipectl.events.json_values import MISSING, EventError
from pipectl.events.jsonpath import select
from pipectl.model.clock import format_duration, time_text
from pipectl.model.errors import PipectlError
from pipectl.model.pipe import Pipe, Spec, WholeFile
from pipectl.model.replay_command import replay_command

_CHECK = "recent-records"
_COLLAPSED = 0.5  # of the earlier share
# Of a G-test. Chance seldom gives this at any one of 10,000 places, and 8 records on each side can.
_SIGNIFICANT = 20


def check_producers(
    where: LiveEnvironment, specs: Mapping[str, Spec], seconds: float, env: str | None
) -> dict[str, list[Check]]:
    """By pipe. `env` is for the commands that it prints, and None outside a project."""
    flag = f" --env {env}" if env else ""

    def judge(name: str, recent: Recent) -> list[Check]:
        try:
            compiled = CompiledPipe(Pipe(name, specs[name], WholeFile("")), where.environment)
        except PipectlError as error:
            return [Check(_CHECK, "not checked", f"its records cannot be judged: {error}")]
        look = f"`pipectl trace {name}{flag} --recent {format_duration(seconds)}` shows the records."
        if not recent.entries:
            return [Check(_CHECK, "not checked", f"there is no record to judge (read {recent.coverage})")]
        faults = list(_faults(compiled, recent, look, lambda since: replay_command(name, env, since)))
        return faults or [Check(_CHECK, "ok", f"its records have kept their shape (read {recent.coverage})")]

    unread = {name: why for name, spec in specs.items() if (why := why_not_read("PIPE" + flag, spec))}
    streams = {name: spec for name, spec in specs.items() if name not in unread}
    return {
        name: [Check(_CHECK, "not checked", "its source is not read", why)] for name, why in unread.items()
    } | {
        name: [not_read(_CHECK, "its stream's records", found)] if isinstance(found, AwsError) else found
        for name, found in judge_recent(where.connection, streams, seconds, where.clock, judge).items()
    }


def _faults(pipe: CompiledPipe, recent: Recent, look: str, replay: Callable[[float], str]) -> Iterator[Check]:
    judged: list[tuple[Entry, bool]] = []
    passing = []
    for entry in recent.entries:
        with suppress(EventError):
            judged.append((entry, pipe.passes(entry.record)))
            passing += [(entry, pipe.format.parsed(entry.record))] if judged[-1][1] else []
    series = {"pass the filters": judged} | {
        f"have a value at {path}": [(entry, select(event, steps) is not MISSING) for entry, event in passing]
        for path, steps in pipe.paths_read().items()
    }
    for what, outcomes in series.items():
        flags = [is_good for _, is_good in outcomes]
        place = _collapse(flags)
        if place is None and (any(flags) or not flags):
            continue
        later = [entry.record for entry, is_good in outcomes[place:] if not is_good]
        fields = f" {pipe.filters.deciding_fields(later)}" if outcomes is judged else ""
        if place is None:
            yield Check(_CHECK, "warning", f"no records {what} (read {recent.coverage}).{fields}", look)
            continue
        since, before, after = outcomes[place - 1][0].arrived, flags[:place], flags[place:]
        yield Check(
            _CHECK,
            "problem",
            f"its records have changed: since {time_text(since)}, {sum(after):,} of {len(after):,} {what}, "
            f"against {sum(before):,} of {len(before):,} before (read {recent.coverage}).{fields}",
            f"{look} Once the pipe fits them, run `{replay(since)}`.",
            likelihood=Likelihood.FILTERS if outcomes is judged else None,
        )


def _collapse(flags: Sequence[bool]) -> int | None:
    """The likeliest place from which far fewer are true than before, if there is one."""
    count, total, before = len(flags), sum(flags), 0
    best: tuple[float, int | None] = _SIGNIFICANT, None
    for place in range(1, count):
        before += flags[place - 1]
        if (total - before) / (count - place) <= _COLLAPSED * before / place:
            gain = 2 * (_fit(before, place) + _fit(total - before, count - place) - _fit(total, count))
            best = (gain, place) if gain > best[0] else best
    return best[1]


def _fit(true: int, count: int) -> float:
    """The log-likelihood of one share for them all."""
    return sum(part * math.log(part / count) for part in (true, count - true) if part)
