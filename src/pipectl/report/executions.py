"""A pipe's executions, one line each, and as JSON."""

from typing import Any

import click

from pipectl.events.envelopes import iso_time
from pipectl.events.json_values import compact
from pipectl.events.masking import Mask
from pipectl.model.clock import time_text
from pipectl.report.text import counted, visible
from pipectl.status.executions import Execution

_LONGEST_ERROR = 400


def execution_json(execution: Execution, hide: Mask) -> dict[str, Any]:
    records = execution.records()
    return {
        "time": iso_time(execution.at),
        "id": execution.id,
        "outcome": execution.outcome,
        "seconds": execution.seconds and round(execution.seconds, 3),
        "stage": execution.stage,
        "error": hide.text(execution.error, records) or None,
        "response": hide.text(execution.response, records) or None,
        "records": records and [hide.record(record) for record in records],
        "cut": execution.is_cut,
    }


def execution_text(execution: Execution, hide: Mask, *, payloads: bool) -> str:
    records, seconds = execution.records(), execution.seconds
    cells = [
        time_text(execution.at),
        click.style(execution.outcome.ljust(13), fg="red" if execution.failed else "green"),
        visible(execution.id[:8]),
        (counted(len(records), "event") + "+" * execution.is_cut).rjust(10) if records else "",
        f"{seconds * 1000:,.0f} ms".rjust(8) if seconds is not None else "",
        visible(error_text(execution, hide)),
    ]
    lines = ["  ".join(filter(None, cells))]
    if payloads:
        lines += (f"    {visible(compact(hide.payload(record)))}" for record in records or ())
        if execution.response:
            lines.append(f"    answer: {visible(hide.text(execution.response, records))}")
    return "\n".join(lines)


def error_text(execution: Execution, hide: Mask) -> str:
    text = hide.text(execution.error, execution.records())
    text = text if len(text) <= _LONGEST_ERROR else f"{text[:_LONGEST_ERROR]}..."
    stage = execution.stage
    return f"{stage}: {text or 'no error was logged'}" if stage and stage not in text[:20].lower() else text
