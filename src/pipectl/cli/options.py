"""Options that several commands share. This module imports nothing heavy, so that --help is quick."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from pipectl.cli.completion import complete_environments, complete_pipes
from pipectl.model.clock import Clock, parse_duration
from pipectl.model.selection import Selection

_Result = TypeVar("_Result")
_Command = TypeVar("_Command", bound=Callable[..., Any])


class Duration(click.ParamType[float]):
    name = "duration"

    def __init__(self, *, may_be_zero: bool = False) -> None:
        self._may_be_zero = may_be_zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            seconds = parse_duration(value) if isinstance(value, str) and value != "0" else float(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if seconds <= 0 and not self._may_be_zero:
            self.fail("it must be longer than zero", param, ctx)
        return seconds


def _directory(ctx: click.Context, _: click.Parameter, value: str | None) -> str:
    return str(value or ctx.find_root().params.get("directory") or ".")


def parse_variables(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE", ctx, param)
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}


pipe_argument = click.argument("pipe", shell_complete=complete_pipes)
paths_argument = click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path())
directory_option = click.option(
    "-C",
    "directory",
    metavar="DIR",
    type=click.Path(file_okay=False),
    callback=_directory,
    help="Look for the project in DIR and above.",
)
environments_option = click.option(
    "--env",
    "environments",
    metavar="NAME",
    multiple=True,
    shell_complete=complete_environments,
    help="Only this environment. Repeatable.",
)
variables_option = click.option(
    "--var",
    "variables",
    metavar="NAME=VALUE",
    multiple=True,
    callback=parse_variables,
    help="Set a variable.",
)
functions_option = click.option(
    "--function",
    "functions",
    metavar="NAME=CODE",
    multiple=True,
    help="Run CODE as the Lambda function NAME: FILE.py:HANDLER, or a URL that takes Invoke. Repeatable.",
)
summary_option = click.option(
    "--summary", is_flag=True, help="One line for each change, and why any is blocked."
)
concurrency_option = click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    default=64,
    show_default=True,
    envvar="PIPECTL_CONCURRENCY",
    help="The most AWS calls at a time in each environment. Throttling lowers it.",
)


def pipes_argument(command: Callable[..., _Result]) -> Callable[..., _Result]:
    """Names, globs and -l, together as `pipes`."""

    @click.argument("pipes", metavar="[PIPE]...", nargs=-1, shell_complete=complete_pipes)
    @click.option(
        "--selector",
        "-l",
        metavar="KEY=VALUE",
        multiple=True,
        callback=_parse_selectors,
        help="Only the pipes with this tag. Repeatable. PIPE and VALUE may be globs.",
    )
    @wraps(command)
    def selecting(pipes: tuple[str, ...], selector: tuple[tuple[str, str], ...], **others: Any) -> _Result:
        return command(pipes=Selection(pipes, selector), **others)

    return selecting


def _parse_selectors(
    ctx: click.Context, param: click.Parameter, written: tuple[str, ...]
) -> tuple[tuple[str, str], ...]:
    # As for kubectl, a comma joins several. No tag can hold one.
    pairs = [pair.partition("=") for text in written for pair in text.split(",")]
    for key, equals, value in pairs:
        if not (key.strip() and equals) or key.endswith("!") or value.startswith("="):
            raise click.BadParameter(f"{key + equals + value!r} is not KEY=VALUE", ctx, param)
    return tuple((key.strip(), value.strip()) for key, _, value in pairs)


def project_options(command: _Command) -> _Command:
    """-C, --env and --var, as `directory`, `environments` and `variables`."""
    return directory_option(environments_option(variables_option(command)))


def approval_options(command: _Command) -> _Command:
    """--approve and --replace, as `approvals` and `replacements`."""
    approve = click.option(
        "--approve",
        "approvals",
        metavar="TOKEN",
        multiple=True,
        help="Approve the change for which a plan printed this token.",
    )
    replace = click.option(
        "--replace",
        "replacements",
        metavar="PIPE",
        shell_complete=complete_pipes,
        multiple=True,
        help="Delete this pipe and create it again.",
    )
    return approve(replace(command))


def save_events_option(events: str) -> Callable[[_Command], _Command]:
    return click.option(
        "--save-events",
        "sample",
        metavar="FILE",
        type=click.Path(dir_okay=False, path_type=Path),
        help=f"Write the {events} as a sample for trace and review, with credentials masked.",
    )


def recent_option(purpose: str) -> Callable[[_Command], _Command]:
    return click.option(
        "--recent", type=Duration(), help=f"{purpose} a stream's records of the last DURATION."
    )


show_credentials_option = click.option(
    "--show-credentials", is_flag=True, help="Print credentials as they are, and not as (masked)."
)


def format_option(*others: str) -> Callable[[_Command], _Command]:
    """--format, as `output_format`: text, json and any others."""
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(["text", "json", *others], case_sensitive=False),
        default="text",
        show_default=True,
        help="How to print the result.",
    )


def current_clock() -> Clock:
    """The clock that the entry point was given as `obj`, or the system's."""
    return click.get_current_context().find_object(Clock) or Clock()


@contextmanager
def enrichments(functions: tuple[str, ...]) -> Iterator[Callable[[str, str], str | None] | None]:
    """What --function names, for `test` and `trace`. It tells of any function that no event reached."""
    if not functions:
        yield None
        return
    from pipectl.cli.output import tell
    from pipectl.sandbox.functions import Functions

    with Functions(functions, timeout=30) as running:
        yield running.enrich
    for name in sorted(running.keys() - running.called):
        tell(
            f"--function {name} was not run: no event reached an enrichment that is a function of that name."
        )
