"""A pipe's commits, for a person and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import click

from pipectl.git.log import LoggedCommit
from pipectl.model.clock import time_text
from pipectl.plan.changes import Change
from pipectl.report.plan import change_text
from pipectl.report.text import visible


@dataclass(frozen=True)
class PipeChange:
    commit: LoggedCommit
    environment: str
    action: str  # create, update, replace, start, stop, delete, remove, or approve for approvals alone
    changes: Sequence[Change]
    approvals: Sequence[str]  # those that the commit adds


def history_json(history: Sequence[PipeChange]) -> list[dict[str, Any]]:
    return [
        {
            "commit": each.commit.id,
            "author": each.commit.author,
            "time": time_text(each.commit.time),
            "subject": each.commit.subject,
            "environment": each.environment,
            "action": each.action,
            "changes": [{"path": c.field, "from": c.before, "to": c.after} for c in each.changes],
            "approvals": each.approvals,
        }
        for each in history
    ]


def history_text(history: Sequence[PipeChange]) -> str:
    """Environments in which a commit does the same are shown together."""
    lines = []
    for commit, changes in groupby(history, key=lambda each: each.commit):
        name = click.style(commit.id[:12], fg="yellow")
        lines += [
            "",
            f"{name}  {time_text(commit.time)}  {visible(commit.author)}  {visible(commit.subject)}",
        ]
        alike: dict[tuple[str, ...], list[str]] = {}
        for each in changes:
            details = [f"    {visible(change.field)}   {change_text(change)}" for change in each.changes]
            details += [f"    approves {visible(token)}" for token in each.approvals]
            alike.setdefault((each.action, *details), []).append(each.environment)
        for (action, *details), environments in alike.items():
            lines += [f"  {action} ({', '.join(environments)})", *details]
    return "\n".join(lines[1:])
