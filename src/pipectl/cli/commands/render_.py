import click

from pipectl.cli.options import (
    current_clock,
    format_option,
    pipes_argument,
    project_options,
    show_credentials_option,
)
from pipectl.model.selection import Selection


@click.command("render")
@pipes_argument
@project_options
@click.option("--live", is_flag=True, help="Look up the account, the region and references in AWS.")
@show_credentials_option
@format_option("terraform")
def command(
    pipes: Selection,
    directory: str,
    environments: tuple[str, ...],
    variables: dict[str, str],
    live: bool,
    show_credentials: bool,
    output_format: str,
) -> None:
    """Print each pipe as it comes out for an environment.

    Defaults, instances and variables are filled in. Without --live it needs no AWS account, and a
    reference is a placeholder. Credentials are masked.

    \b
    Examples:
      pipectl render order-cancelled --env prod
      pipectl render --format json | conftest test -
      pipectl render --env prod --live --format terraform > pipes.tf
    """
    from pipectl.app.rendering import chosen_pipes, rendered_pipes
    from pipectl.app.selecting import choose
    from pipectl.app.workspace import open_workspace
    from pipectl.cli.output import show, show_json, tell
    from pipectl.report.terraform import pipes_as_terraform

    workspace = open_workspace(directory, variables)
    chosen = choose(workspace, workspace.environments(environments), pipes)
    if output_format == "terraform" and len(chosen.environments) > 1:
        raise click.UsageError("Terraform's files are for one environment, so name one with --env.")
    each = chosen_pipes(workspace, chosen, current_clock(), live=live)
    rendered = list(rendered_pipes(each, chosen.names))
    shown = rendered if show_credentials else [pipe.masked() for pipe in rendered]
    if names := sorted({each.pipe.name for each in set(shown) - set(rendered)}):
        advice = f"To print the credentials of {', '.join(names)}, pass --show-credentials."
        if output_format == "terraform":
            raise click.UsageError(f"Terraform would deploy (masked) in place of a credential. {advice}")
        tell(advice)
    if output_format == "json":
        show_json({"pipes": [pipe.as_json() for pipe in shown]})
    elif output_format == "terraform":
        show(
            pipes_as_terraform([pipe for _, pipe in rendered if pipe.state != "absent"], each[0].environment)
        )
    else:
        show("---\n".join(pipe.as_yaml() for pipe in shown).removesuffix("\n"))
