import click

from pipectl.cli.options import (
    Duration,
    concurrency_option,
    current_clock,
    format_option,
    pipes_argument,
    project_options,
)
from pipectl.model.selection import Selection


@click.command("status")
@pipes_argument
@project_options
@click.option("--all", "others_too", is_flag=True, help="Show the pipes outside this project too.")
@click.option("--traffic", is_flag=True, help="Add events, failures and throttles from CloudWatch.")
@click.option("--since", type=Duration(), help="How far back the traffic goes.  [default: 1h]")
@click.option("--watch", is_flag=True, help="Refresh the status until Ctrl-C.")
@click.option(
    "--interval", type=Duration(), default="10s", show_default=True, help="How often --watch refreshes."
)
@concurrency_option
@format_option()
def command(
    pipes: Selection,
    directory: str,
    environments: tuple[str, ...],
    variables: dict[str, str],
    others_too: bool,
    traffic: bool,
    since: float | None,
    watch: bool,
    interval: float,
    concurrency: int,
    output_format: str,
) -> int:
    """Show each pipe's state, whether it matches git, and any hold.

    Outside a project it shows every pipe of the account and region that the AWS settings choose.

    \b
    Example:
      pipectl status --env prod --traffic --watch
    """
    import json
    import sys
    from contextlib import suppress

    from pipectl.app.environment import choose_in
    from pipectl.app.statuses import StatusReader
    from pipectl.app.workspace import chosen_environments, workspace_for_incident
    from pipectl.aws.traffic import LONGEST_WINDOW
    from pipectl.cli.output import show, show_json, tell, tell_failures, terminal_width
    from pipectl.model.clock import format_duration, time_text
    from pipectl.report.status import status_json, status_text
    from pipectl.report.text import visible_lines

    if since and not 60 <= since <= LONGEST_WINDOW:
        raise click.BadParameter(
            f"it must be from 1m to {format_duration(LONGEST_WINDOW)}", param_hint="--since"
        )
    workspace = workspace_for_incident(
        directory, variables, environments, lambda text: tell(visible_lines(text))
    )
    reader = StatusReader(
        workspace,
        choose_in(workspace, chosen_environments(workspace, environments), pipes, current_clock()),
        others_too=others_too,
        window=since or (3_600 if traffic else None),
        clock=current_clock(),
        concurrency=concurrency,
    )
    if not watch:
        results = reader.read()
        if output_format == "json":
            show_json(status_json(results.values) | {"errors": results.failures_json()})
        elif results.values:
            show(status_text(results.values, terminal_width()))
        tell_failures(results.failures)
        return int(bool(results.failures))
    shown = None
    with suppress(KeyboardInterrupt):
        for results in reader.watch(interval):
            if output_format == "json":
                text = json.dumps(status_json(results.values) | {"errors": results.failures_json()})
            else:
                errors = [f"Error: {name}: {visible_lines(why)}" for name, why in results.failures.items()]
                text = "\n".join(filter(None, [status_text(results.values, terminal_width()), *errors]))
            if output_format == "text" and sys.stdout.isatty():
                click.clear()
                show(f"{text}\n\nAs of {time_text(current_clock().now())}. Ctrl-C stops.")
            elif text != shown:
                show(text)
            shown = text
    return 0
