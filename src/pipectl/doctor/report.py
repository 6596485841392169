"""What doctor found, and how that is shown as text and as JSON."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Any, Literal

import click

from pipectl.aws.errors import AwsError
from pipectl.model.names import some
from pipectl.model.project import Environment
from pipectl.report.plan import heading
from pipectl.report.text import counted, visible

Outcome = Literal["problem", "warning", "not checked", "ok"]

# The worst comes last, where a terminal leaves it in view.
_COLOURS = {"ok": "green", "not checked": "cyan", "warning": "yellow", "problem": "red"}
_INDENT = " " * 13
_MOST_NAMES = 8
# For a pipe that was named, these are shown even when they pass.
_ON_THE_PATH = (
    "identity",
    "state-reason",
    "backlog",
    "deliveries",
    "dead-letters",
    "role-actions",
    "last-change",
    "recent-records",
)


class Likelihood(IntEnum):
    """Why events may not be arriving. A cause comes before its symptoms."""

    STOPPED = auto()  # on purpose
    RESOURCES = auto()  # one is missing or unusable, or the role may not use it
    STATE = auto()
    FAILURES = auto()
    FILTERS = auto()
    DEAD_LETTERS = auto()
    BACKLOG = auto()
    PAST = auto()  # failures that have ended


@dataclass(frozen=True)
class Check:
    """The result of one check."""

    name: str
    outcome: Outcome
    message: str
    fix: str = ""
    # What could not be read, and why, in words that fit many. In text, those with one cause share a line.
    unread: str = ""
    cause: str = ""
    likelihood: Likelihood | None = None  # where it would keep a live pipe's events from arriving


@dataclass(frozen=True)
class Examination:
    environment: Environment
    checks: list[tuple[str | None, Check]]  # each with its pipe, or None for the account
    known_pipes: Collection[str]  # also those that were not asked for
    named: bool = False  # the pipes were chosen, so each is told in full

    @property
    def likeliest_causes(self) -> dict[str, Check]:
        """By pipe. Of two that are as likely, the one that an event meets first."""
        causes: dict[str, Check] = {}
        for pipe, check in sorted(self.checks, key=lambda pair: pair[1].likelihood or 0):
            if pipe and check.likelihood:
                causes.setdefault(pipe, check)
        return causes

    @property
    def found_problems(self) -> bool:
        return any(check.outcome == "problem" for _, check in self.checks)


def not_read(name: str, what: str, error: AwsError) -> Check:
    if error.denied:
        fix = "`pipectl iam --read-only` prints a policy that covers these checks."
        message, cause = f"these credentials may not read {what}", "these credentials may not read them"
        return Check(name, "not checked", message, fix, what, cause)
    # Most messages name the call or the resource, so only the code tells that the cause is one.
    answered = f"AWS answered {error.code} (--verbose shows each answer)"
    cause = answered if error.code and not error.ends_all_calls else str(error)
    return Check(name, "not checked", f"{what} could not be read. {error}", "", what, cause)


def examinations_json(examinations: Sequence[Examination]) -> dict[str, Any]:
    """A pipe's likeliest cause is also the first of its checks."""
    causes: list[dict[str, Any]] = []
    others: list[dict[str, Any]] = []
    for each in examinations:
        likeliest = each.likeliest_causes
        for pipe, check in each.checks:
            entry = {
                "environment": each.environment.name,
                "pipe": pipe,
                "check": check.name,
                "outcome": check.outcome,
                "message": check.message,
                "mend": check.fix,
            }
            (causes if pipe and likeliest.get(pipe) is check else others).append(entry)
    return {"likeliestCauses": causes, "checks": [*causes, *others]}


def examinations_text(examinations: Sequence[Examination], *, verbose: bool) -> str:
    return "\n\n".join("\n".join(_lines(each, verbose)) for each in examinations)


def _as_one(checks: Sequence[Check]) -> Check:
    first = checks[0]
    if all(check.message == first.message for check in checks):
        return first
    *others, last = dict.fromkeys(check.unread for check in checks)
    unread = f"{', '.join(others)} and {last}" if others else last
    return replace(first, message=f"{unread} could not be read: {first.cause}")


def _lines(examination: Examination, verbose: bool) -> Iterator[str]:
    yield heading(examination.environment)
    yield ""
    causes = examination.likeliest_causes if examination.named else {}
    for name, check in sorted(causes.items()):
        yield click.style(f"{visible(name)}: likeliest cause", bold=True)
        yield from (f"  {visible(line)}" for line in (check.message, check.fix) if line)
        yield ""
    groups: dict[Hashable, list[tuple[str | None, Check]]] = defaultdict(list)
    for pipe, check in examination.checks:
        if pipe and causes.get(pipe) is check:
            continue
        if (
            verbose
            or check.outcome != "ok"
            or (check.name in _ON_THE_PATH if examination.named else not pipe)
        ):
            groups[check.cause if check.cause and not verbose else check].append((pipe, check))
    for group in sorted(groups.values(), key=lambda group: list(_COLOURS).index(group[0][1].outcome)):
        check = _as_one([check for _, check in group])
        pipes = list(dict.fromkeys(pipe for pipe, _ in group if pipe))
        subject = f"{some(pipes, len(pipes) if verbose else _MOST_NAMES)}: " if pipes else ""
        label = click.style(check.outcome.ljust(len(_INDENT)), fg=_COLOURS[check.outcome])
        yield label + visible(subject + check.message)
        if check.fix:
            yield _INDENT + visible(check.fix)
    counts = Counter(check.outcome for _, check in examination.checks)
    pipes_seen = counted(len({pipe for pipe, _ in examination.checks if pipe}), "pipe")
    yield ""
    faults = ", ".join(counted(counts[outcome], outcome) for outcome in ("problem", "warning"))
    yield f"{pipes_seen}: {faults}, {counts['not checked']:,} not checked, {counts['ok']:,} ok."
