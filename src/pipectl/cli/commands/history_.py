import click

from pipectl.cli.options import format_option, pipe_argument, project_options


@click.command("history")
@pipe_argument
@project_options
@format_option()
def command(
    pipe: str, directory: str, environments: tuple[str, ...], variables: dict[str, str], output_format: str
) -> None:
    """List the commits that changed a pipe, newest first.

    It needs only git, and sees through moves, Defaults, variables and instances.

    \b
    Example:
      pipectl history order-cancelled --env prod
    """
    from pipectl.app.history import Histories
    from pipectl.app.workspace import project_root, workspace_for_incident
    from pipectl.cli.output import show, show_json, tell
    from pipectl.git.checkout import log_of
    from pipectl.model.errors import PipectlError
    from pipectl.report.history import history_json, history_text
    from pipectl.report.text import visible_lines

    log = log_of(project_root(directory))
    workspace = workspace_for_incident(directory, variables, environments, lambda t: tell(visible_lines(t)))
    if workspace is None:
        raise PipectlError("The project file does not tell the environments, so name one with --env.")
    changes = Histories(log, variables).of(pipe, workspace.environments(environments))
    if log.is_cut:
        tell("This clone is shallow, so older commits are missing. `git fetch --unshallow` gets them.")
    elif not changes:
        raise PipectlError(f"No commit of this branch has a valid pipe named {pipe}.")
    if output_format == "json":
        show_json({"commits": history_json(changes), "complete": not log.is_cut})
    elif changes:
        show(history_text(changes))
