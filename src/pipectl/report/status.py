"""Statuses as the table that an operator opens first, and as JSON for `status` and for /api/status."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from pipectl.model.arn import parse_arn
from pipectl.model.clock import format_duration, time_text
from pipectl.model.kinds import STAGES
from pipectl.report.health import health_json, trouble_sentences
from pipectl.report.plan import heading, pipe_json
from pipectl.report.problems import problems_json
from pipectl.report.text import counted, visible
from pipectl.status.model import ControllerStatus, EnvironmentStatus, HistoryEntry, PipeStatus

# CloudWatch's metrics, by the name that the JSON gives them.
TRAFFIC_METRICS = {
    "events": "EventCount",
    "failed": "ExecutionFailed",
    "throttled": "ExecutionThrottled",
    "partiallyFailed": "ExecutionPartiallyFailed",
    "timedOut": "ExecutionTimeout",
    "enrichmentFailed": "EnrichmentStageFailed",
    "targetFailed": "TargetStageFailed",
}
_TRAFFIC_COLUMNS = ("events", "failed", "throttled")
_TROUBLE = {
    "enrichmentFailed": "failed in the enrichment, which slows the pipe down",
    "targetFailed": "failed at the target",
    "partiallyFailed": "failed in part",
    "timedOut": "timed out",
}
_COLOURS = {"RUNNING": "green", "synced": "green", "failed": "red", "invalid": "red", "blocked": "red"}
_ALWAYS_SHOWN = ("PIPE", "STATE", "SYNC", "HOLD", "SOURCE -> TARGET", "REASON")
# Where the table is wider than the terminal, these columns go under their row, in this order.
_MOVABLE = {"SOURCE -> TARGET": "", "REASON": "AWS says: ", "OWNER": "Owned by "}


def status_json(statuses: Sequence[EnvironmentStatus]) -> dict[str, Any]:
    return {
        "pipes": [_pipe_json(status, pipe) for status in statuses for pipe in status.pipes],
        "remarks": [
            {"environment": s.environment.name, "message": text} for s in statuses for text in s.remarks
        ],
    }


def controller_json(status: ControllerStatus) -> dict[str, Any]:
    return {
        "leader": status.leader,
        "dryRun": status.dry_run,
        "commit": status.commit,
        "subject": status.subject,
        "lastFetch": _time(status.last_fetch),
        "gitError": status.git_error or None,
        "problems": problems_json(status.errors()),
        "environments": [
            {
                "name": each.environment.name,
                "account": each.environment.account,
                "region": each.environment.region,
                "commit": each.commit,
                "appliedCommit": each.applied_commit,
                "stale": each.stale or None,
                "warnings": [vars(warning) for warning in each.plan.warnings] if each.plan else [],
                "error": each.error or None,
                "lastSuccess": _time(each.last_success),
            }
            for each in status.environments
        ],
        "pipes": [_controller_pipe_json(where, pipe) for where, pipe in status.pipes()],
    }


def status_text(statuses: Sequence[EnvironmentStatus], columns: int | None) -> str:
    """`columns` is the terminal's width, where there is a terminal."""
    return "\n\n".join("\n".join(_environment_lines(status, columns)) for status in statuses)


def _controller_pipe_json(where: EnvironmentStatus, pipe: PipeStatus) -> dict[str, Any]:
    return pipe_json(where.environment.name, pipe.planned) | {
        "status": pipe.word,
        "stale": bool(where.stale),
        "readAt": _time(pipe.read_at),
        "heldBy": pipe.held_by,
        "problem": pipe.has_problem,
        "health": health_json(where.health.get(pipe.name)),
        "state": pipe.state,
        "stateReason": pipe.planned.state_reason or None,
        "hold": pipe.planned.hold and str(pipe.planned.hold),
        "recentActions": [_action_json(done) for done in where.recent.get(pipe.name, ())],
    }


def _action_json(done: HistoryEntry) -> dict[str, Any]:
    name, subject = (commit.id, commit.subject) if (commit := done.commit()) else ("", "")
    return vars(done) | {"at": _time(done.at), "commit": name, "subject": subject}


def _time(seconds: float | None) -> str | None:
    return time_text(seconds) if seconds else None


def _pipe_json(status: EnvironmentStatus, pipe: PipeStatus) -> dict[str, Any]:
    hold, blocked = pipe.planned.hold, pipe.planned.blocked
    entry: dict[str, Any] = {
        "environment": status.environment.name,
        "name": pipe.name,
        "state": pipe.state,
        "sync": pipe.sync,
        "owner": pipe.owner,
        "heldBy": pipe.held_by,
        "problem": pipe.has_problem,
        "hold": hold and {"reason": hold.reason, "by": hold.holder, "until": _time(hold.until)},
        "blocked": blocked
        and {"code": blocked.code, "reason": blocked.message, "wayOut": blocked.how_to_unblock},
        "driftedFields": pipe.drifted_fields,
        **{str(stage): pipe.arn(stage) or None for stage in STAGES},
        "stateReason": pipe.planned.state_reason or None,
    }
    if status.window:
        entry |= {"traffic": _traffic(status, pipe), "health": health_json(status.health.get(pipe.name))}
    return entry


def _traffic(status: EnvironmentStatus, pipe: PipeStatus) -> dict[str, int | None]:
    sums = status.traffic.get(pipe.name, {})
    return {name: sums.get(metric) for name, metric in TRAFFIC_METRICS.items()}


def _environment_lines(status: EnvironmentStatus, columns: int | None) -> Iterator[str]:
    window = f", traffic of the last {format_duration(status.window)}" if status.window else ""
    yield heading(status.environment) + window
    yield ""
    rows = [_cells(status, pipe) for pipe in status.pipes]
    if rows:
        shown = [title for title in rows[0] if title in _ALWAYS_SHOWN or any(row[title] for row in rows)]
        widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in shown}
        moved = []
        for title in _MOVABLE:
            if columns and sum(widths.values()) + 2 * (len(widths) - 1) > columns and title in widths:
                del widths[title]
                moved.append(title)
        yield click.style(
            "  ".join(title.ljust(width) for title, width in widths.items()).rstrip(), bold=True
        )
        for pipe, row in zip(status.pipes, rows, strict=True):
            yield "  ".join(_cell(title, row[title], width) for title, width in widths.items()).rstrip()
            yield from (f"    {_MOVABLE[title]}{row[title]}" for title in moved if row[title])
            yield from (f"    {visible(detail)}" for detail in _details(status, pipe))
        yield ""
    yield _tally(status.pipes)
    if any(pipe.sync in ("pending", "drifted") for pipe in status.pipes):
        yield "To see the changes, run `pipectl plan`."
    if not status.window and any(pipe.state == "RUNNING" for pipe in status.pipes):
        yield "To see if events arrive, add --traffic."
    yield from map(visible, status.remarks)


def _cells(status: EnvironmentStatus, pipe: PipeStatus) -> dict[str, str]:
    traffic = _traffic(status, pipe)
    counts = {name: "-" if traffic[name] is None else f"{traffic[name]:,}" for name in _TRAFFIC_COLUMNS}
    until = pipe.planned.hold and pipe.planned.hold.until
    cells = {
        "PIPE": pipe.name,
        "STATE": pipe.state or "-",
        "SYNC": pipe.sync or "-",
        "HOLD": f"until {time_text(until)}" if until else "yes" if pipe.planned.hold else "-",
        "OWNER": pipe.owner if pipe.owner and pipe.owner != status.owner else "",
        **{name.upper(): count if status.window else "" for name, count in counts.items()},
        "SOURCE -> TARGET": " -> ".join(_short(arn) for arn in map(pipe.arn, STAGES) if arn),
        "REASON": pipe.reason,
    }
    return {title: visible(text) for title, text in cells.items()}


def _cell(title: str, text: str, width: int) -> str:
    if title.lower() in _TRAFFIC_COLUMNS:
        return text.rjust(width)
    if title not in ("STATE", "SYNC") or text == "-":
        return text.ljust(width)
    colour = "red" if text.endswith("_FAILED") else _COLOURS.get(text, "yellow")
    return click.style(text, fg=colour) + " " * (width - len(text))


def _details(status: EnvironmentStatus, pipe: PipeStatus) -> Iterator[str]:
    if pipe.planned.hold and not (pipe.planned.blocked and pipe.planned.blocked.code == "held"):
        yield f"It is {pipe.planned.hold}"
    for blocked in pipe.planned.blockers:
        yield from filter(None, (blocked.message, blocked.how_to_unblock))
    if pipe.drifted_fields:
        yield f"Changed outside git: {', '.join(pipe.drifted_fields)}"
    if health := status.health.get(pipe.name):
        yield from trouble_sentences(health)
        if health.waiting:
            yield f"Its source holds {counted(health.waiting, 'message')}."
    traffic = _traffic(status, pipe)
    yield from (
        f"{counted(n, 'execution')} {what}." for name, what in _TROUBLE.items() if (n := traffic[name])
    )


def _tally(pipes: Sequence[PipeStatus]) -> str:
    syncs = [pipe.sync or "not compared" for pipe in pipes]
    parts = ", ".join(f"{syncs.count(sync):,} {sync}" for sync in sorted(set(syncs)))
    tally = counted(len(pipes), "pipe") + (f": {parts}." if parts else ".")
    troubled = sum(pipe.has_problem for pipe in pipes)
    return f"{tally}\nAWS reports a problem with {troubled:,}." if troubled else tally


def _short(text: str) -> str:
    """The service and the resource's name."""
    arn = parse_arn(text)
    if arn is None:
        return text
    if arn.service in ("sqs", "sns", "execute-api"):
        return f"{arn.service}:{arn.resource}"
    # The rest begin with the kind of resource. A log group's name may hold slashes, and a table's comes last.
    separator = ":" if ":" in arn.resource.partition("/")[0] else "/"
    _, *parts = arn.resource.split(separator)
    return f"{arn.service}:{parts[-1 if arn.service == 'timestream' else 0] if parts else arn.resource}"
