"""Problems for a terminal, and as JSON."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import click

from pipectl.model.names import some
from pipectl.model.problem import Problem, Severity
from pipectl.report.text import counted, visible

_COLOURS: dict[Severity, str] = {"error": "red", "warning": "yellow", "note": "cyan"}


def distinct(problems: Iterable[Problem]) -> list[Problem]:
    """In the order of the files. A problem that several environments share is there once."""
    return sorted(set(problems))


def problems_text(problems: Iterable[Problem]) -> str:
    lines = []
    for problem in _folded(problems):
        label = click.style(f"{problem.severity} {problem.code}", fg=_COLOURS[problem.severity], bold=True)
        lines.append(f"{visible(str(problem.position))}: {label}: {visible(problem.message)}")
        if problem.fix:
            lines.append(f"  {visible(problem.fix)}")
    return "\n".join(lines)


def _folded(problems: Iterable[Problem]) -> Iterator[Problem]:
    """One line for a problem that many pipes have from one place."""
    alike = defaultdict(list)
    for problem in distinct(problems):
        alike[problem.unnamed].append(problem)
    for shared, each in alike.items():
        names = [problem.pipe for problem in each if problem.pipe]
        yield (
            replace(shared, message=f"{shared.message} (pipes {some(names)})") if len(names) > 1 else each[-1]
        )


def problems_json(problems: Iterable[Problem]) -> list[dict[str, Any]]:
    return [
        {
            "file": problem.position.file,
            "line": problem.position.line,
            "column": problem.position.column,
            "severity": problem.severity,
            "code": problem.code,
            "message": problem.message,
            "mend": problem.fix,
        }
        for problem in distinct(problems)
    ]


def problems_tally(problems: Iterable[Problem]) -> str:
    """Such as "2 errors, 1 note", or "no problems"."""
    severities = [problem.severity for problem in set(problems)]
    counts = [
        counted(severities.count(severity), severity) for severity in _COLOURS if severity in severities
    ]
    return ", ".join(counts) or "no problems"


def worst_first(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(distinct(problems), key=lambda problem: list(_COLOURS).index(problem.severity))


def one_line(problem: Problem) -> str:
    """The cause and the fix, for a format that has one field for both."""
    return visible(f"{problem.message}. {problem.fix}" if problem.fix else problem.message)


def fingerprinted(problems: Iterable[Problem]) -> dict[Problem, str]:
    """A unique id for each problem, which does not change when lines are added above it."""
    seen: Counter[tuple[str, str, str]] = Counter()
    fingerprints = {}
    for problem in distinct(problems):
        identity = (problem.position.file, problem.code, problem.message)
        seen[identity] += 1
        fingerprints[problem] = hashlib.sha256(ascii((identity, seen[identity])).encode()).hexdigest()[:32]
    return fingerprints
