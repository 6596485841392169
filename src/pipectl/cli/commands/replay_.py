from datetime import datetime

import click

from pipectl.cli.options import current_clock, format_option, pipe_argument, project_options

_EXAMPLE = "2027-01-15T08:00Z"


def _past_moment(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    from pipectl.model.clock import time_text

    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a time such as {_EXAMPLE}") from None
    if not moment.tzinfo:
        raise click.BadParameter(f"{text!r} has no time zone. Write it as {_EXAMPLE}, or end it in +01:00")
    # A printed command rounds its end up to the second.
    if moment.timestamp() > (now := current_clock().now()) + 1:
        raise click.BadParameter(f"{text!r} is in the future. It is now {time_text(now)}")
    return moment.timestamp()


@click.command("replay")
@pipe_argument
@project_options
@click.option(
    "--from",
    "start",
    metavar="TIME",
    required=True,
    callback=_past_moment,
    help=f"The start of the span, as in {_EXAMPLE}.",
)
@click.option(
    "--to", "end", metavar="TIME", callback=_past_moment, help="The end of the span.  [default: now]"
)
@click.option("--dropped-by", metavar="REF", help="Send only what the filters of this commit dropped.")
@click.option("--rate", type=click.IntRange(1), help="The most records a second.  [default: no limit]")
@click.option("--allow-partial", is_flag=True, help="Go ahead even if the oldest records have expired.")
@click.option("--discard", is_flag=True, help="Go past a record that keeps failing.")
@click.option("--restart", is_flag=True, help="Start over, and do not resume an earlier run.")
@click.option("--dry-run", is_flag=True, help="Count, and send nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@format_option()
def command(
    pipe: str,
    directory: str,
    environments: tuple[str, ...],
    variables: dict[str, str],
    start: float,
    end: float | None,
    dropped_by: str | None,
    rate: int | None,
    allow_partial: bool,
    discard: bool,
    restart: bool,
    dry_run: bool,
    yes: bool,
    output_format: str,
) -> int:
    """Send a span of a Kinesis or DynamoDB stream to the target again.

    The records go through the live pipe's filters, enrichment and template, with your own rights. After a
    stop, the same command goes on where it was. It exits 1 if any record that passes was not delivered.

    \b
    Example:
      pipectl replay game-scores --env prod --from 2027-01-15T08:00Z --dropped-by 3fa9c1d
    """
    import sys
    from contextlib import closing

    from pipectl.app.live_pipe import open_pipe
    from pipectl.app.replay import Replay, ReplayRequest, filters_at
    from pipectl.app.workspace import find_workspace
    from pipectl.aws.errors import naming_policy
    from pipectl.cli import output
    from pipectl.model.errors import PipectlError
    from pipectl.report.logs import audit_logger
    from pipectl.report.text import visible, visible_lines

    if end is not None and end <= start:
        raise click.UsageError("--to must be later than --from.")
    say, policy = output.tell if output_format == "json" else output.show, f"--replay {pipe}"
    try:
        workspace = find_workspace(directory, variables)
        opened = open_pipe(workspace, environments, pipe, current_clock())
        filters = None if dropped_by is None else filters_at(workspace, dropped_by, opened)
        with closing(
            Replay(opened, ReplayRequest(start, end, filters, rate, discard), restart=restart)
        ) as job:
            with output.progress_line("Counting the records") as progress:
                job.count(progress, allow_partial=allow_partial)
            say("\n".join(map(visible, job.announcement())))
            size, hidden = job.counts["toSend"], not sys.stderr.isatty()
            if size and not (dry_run or yes):
                output.confirm("Replay them?", "replay them")
            if not dry_run:
                with click.progressbar(length=size, show_pos=True, file=sys.stderr, hidden=hidden) as bar:
                    job.run(bar.update)
                environment = opened.connection.environment.name
                audit_logger().info("replay", pipe=pipe, environment=environment, **job.counts)
    except PipectlError as error:
        raise PipectlError(naming_policy(str(error), policy)) from None
    error_text = naming_policy(job.error, policy)
    if output_format == "json":
        output.show_json(job.as_json() | {"error": error_text or None})
    else:
        output.show("Nothing was sent." if dry_run else "\n".join(map(visible, job.outcome())))
    if error_text:
        output.tell(f"Error: {visible_lines(error_text)}\nRun the same command to go on from here.")
    return int(not dry_run and not job.is_complete)
