import re

import click

from pipectl.cli.options import current_clock, format_option, pipes_argument, project_options
from pipectl.model.selection import Selection

_FORMS = {
    "account": (r"[0-9]{12}", "12 digits"),
    "region": (r"[a-z]+(-[a-z0-9]+)+", "a region such as eu-west-1"),
}


def _well_formed(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    pattern, meaning = _FORMS[str(param.name)]
    if value is not None and not re.fullmatch(pattern, value):
        raise click.BadParameter(f"{value!r} is not {meaning}")
    return value


@click.command("iam")
@pipes_argument
@project_options
@click.option(
    "--only", type=click.Choice(["policy", "trust"]), help="Only this one of a role's two policies."
)
@click.option("--controller", is_flag=True, help="The policy that pipectl needs to apply this project.")
@click.option("--read-only", is_flag=True, help="The policy that pipectl needs to plan it.")
@click.option("--boundary", is_flag=True, help="A permissions boundary to start from, for managed roles.")
@click.option(
    "--redrive", "--replay", is_flag=True, help="The policy that a person needs for dlq and replay."
)
@click.option("--names", metavar="PATTERN", multiple=True, help="Allow pipes such as 'orders-*', not a list.")
@click.option("--roles", metavar="PATTERN", multiple=True, help="Allow roles such as 'pipes/*', not a list.")
@click.option("--minimal", is_flag=True, help="Leave out what only doctor and watching delivery need.")
@click.option("--account", metavar="ID", callback=_well_formed, help="Where the project names no account.")
@click.option("--region", metavar="NAME", callback=_well_formed, help="Where the project names no region.")
@click.option("--live", is_flag=True, help="Look up the account, the region and references in AWS.")
@format_option("terraform", "cloudformation")
def command(
    pipes: Selection,
    directory: str,
    environments: tuple[str, ...],
    variables: dict[str, str],
    only: str | None,
    controller: bool,
    read_only: bool,
    boundary: bool,
    redrive: bool,
    names: tuple[str, ...],
    roles: tuple[str, ...],
    minimal: bool,
    account: str | None,
    region: str | None,
    live: bool,
    output_format: str,
) -> None:
    """Print the IAM policies for a pipe's role, or for pipectl itself.

    Where the result is one policy, standard output holds only its JSON.

    \b
    Examples:
      pipectl iam order-cancelled --env prod
      pipectl iam order-cancelled --env prod --only trust > trust.json
      pipectl iam --env prod --format terraform > roles.tf
      pipectl iam --controller --env prod
    """
    from pipectl.app.iam import boundaries, own_policies, redrive_policies, role_policies, with_place
    from pipectl.app.rendering import chosen_pipes
    from pipectl.app.selecting import choose
    from pipectl.app.workspace import open_workspace
    from pipectl.cli.output import show, show_json, tell
    from pipectl.iam.documents import policy_heading, policy_json
    from pipectl.iam.own import Scope
    from pipectl.report.roles import as_cloudformation, as_terraform
    from pipectl.report.text import visible

    is_own = controller or read_only
    if is_own and (pipes or only):
        raise click.UsageError(
            "--controller and --read-only cover the whole project, and take no PIPE or --only."
        )
    if boundary and (is_own or pipes or only):
        raise click.UsageError("--boundary takes no PIPE, --only, --controller or --read-only.")
    if redrive and (is_own or boundary or only or output_format not in ("text", "json")):
        raise click.UsageError("--redrive and --replay print a policy of their own, as text or JSON.")
    if not is_own and (names or roles or minimal):
        raise click.UsageError("--names, --roles and --minimal go with --controller or --read-only.")
    workspace = open_workspace(directory, variables)
    placed = [with_place(each, account, region) for each in workspace.environments(environments)]
    chosen = choose(workspace, placed, pipes)
    as_code = {"terraform": as_terraform, "cloudformation": as_cloudformation}.get(output_format)
    if as_code and (only or len(chosen.environments) > 1):
        raise click.UsageError(
            f"--format {output_format} gives whole roles for one --env, and takes no --only."
        )
    each = chosen_pipes(workspace, chosen, current_clock(), live=live)
    if boundary:
        policies = boundaries(workspace, each)
    elif redrive:
        policies = redrive_policies(each, chosen.names)
    elif is_own:
        policies = own_policies(workspace, each, Scope(names, roles), read_only=read_only, minimal=minimal)
    else:
        policies = role_policies(workspace, each, chosen.names)
    documents = (
        policies.documents if as_code else [d for d in policies.with_blanks() if only in (None, d.kind)]
    )
    if as_code:
        show(as_code(documents, each[0]))
    elif output_format == "json":
        show_json({"policies": [policy_json(document) for document in documents]})
    elif len(documents) == 1:
        tell(visible(policy_heading(documents[0])))
        show_json(documents[0].content)
    else:
        for index, document in enumerate(documents):
            show(("\n" if index else "") + visible(policy_heading(document)))
            show_json(document.content)
    for note in dict.fromkeys(note for document in documents for note in document.notes):
        tell(f"Note: {visible(note)}")
