"""The pipes in other tools' files. Each document says by its shape which tool it is from."""

import json
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipectl.importing.cloudformation import long_form, read_template
from pipectl.importing.found import BadDefinitionError, Found, ImportBatch, Reading, refuse
from pipectl.importing.handover import old_tool_in
from pipectl.importing.kubernetes import is_pipe_object, read_pipe_object
from pipectl.importing.portable import place_in
from pipectl.importing.request import found_in
from pipectl.importing.serverless import read_serverless
from pipectl.importing.terraform import read_terraform
from pipectl.importing.variables import OpenValues, spelled_out
from pipectl.manifest.parsing.places import Places
from pipectl.manifest.parsing.reader import file_bytes, read_documents, read_json
from pipectl.model.arn import UNKNOWN_ACCOUNT, UNKNOWN_REGION, parse_arn, partition_of
from pipectl.model.errors import PipectlError
from pipectl.model.paths import FieldPath, format_path, texts
from pipectl.model.problem import Position, Problem, ProblemsError
from pipectl.model.project import Environment
from pipectl.model.shapes import folded
from pipectl.plan.marks import owner_value

if TYPE_CHECKING:
    from pipectl.importing.stack import DeployedStack

# What DescribePipe adds to a request.
_READ_ONLY = ("arn", "currentstate", "statereason", "creationtime", "lastmodifiedtime", "responsemetadata")
_TERRAFORM_START = re.compile(r'\s*\{\s*"format_version"')
_LITERAL = re.compile(r"[0-9]{12}|[a-z]+(-[a-z0-9]+)+")
_LARGEST = 64 * 2**20
_SEARCHED_BYTES = 2**18
_FORMATS = (
    "It reads CloudFormation, SAM, CDK and Serverless templates, ACK and Crossplane manifests, the output of "
    "`terraform show -json` or `aws pipes describe-pipe`, and the input of `aws pipes create-pipe`."
)
# Files that only their own tool can evaluate: a sign of each, what it is, and what to import in its place.
_NEEDS_ITS_TOOL = (
    (
        r'(?m)^ *(resource|module|provider|variable|terraform|locals)( +"[\w-]+")* *\{'
        r'|"aws_pipes_pipe" *: *\{',
        "Terraform's source code",
        "Run `terraform show -json | pipectl import --from -` in its folder.",
    ),
    (
        r"(?s)^PK\x03\x04.{,30}tfplan",
        "a binary Terraform plan",
        "Run `terraform show -json FILE | pipectl import --from -`.",
    ),
    (
        r"aws[-_]cdk|awscdk|Amazon\.CDK",
        "CDK's source code",
        "Run `cdk synth`, and import cdk.out/*.template.json.",
    ),
    (r"(?i)pulumi", "a Pulumi program", "Import the deployed pipes with `pipectl import`."),
    (r"\{\{-? *(\.Values|include |if |range )", "a Helm template", "Import the output of `helm template`."),
)


def batch_from_files(
    files: Sequence[str],
    names: Collection[str],
    environments: Sequence[Environment],
    given: Mapping[str, str],
    *,
    chosen: bool,
    owner: str,
    stack: "DeployedStack | None",
) -> ImportBatch:
    """No `names` means all. `chosen` says that the user named the environments."""
    batch = ImportBatch({environment.name: [] for environment in environments})
    for file in files:
        data = sys.stdin.buffer.read(_LARGEST + 1) if file == "-" else file_bytes(Path(file), _LARGEST)
        open_values = OpenValues.of(file, data, given, _pinned(environments), stack)
        for result in _results(file, data, open_values):
            if isinstance(result, Problem):
                batch.failures.append(str(result))
            elif isinstance(result, str):
                batch.skipped.append(result)
            else:
                batch.names.add(name := spelled_out(result.name))
                if not names or name in names:
                    _add_to_environments(result, batch, environments, chosen, owner)
        if clash := batch.variables.keys() & open_values.meanings.keys():
            raise PipectlError(f"Two of the files would share the variable {min(clash)}. Rename {file}.")
        batch.variables |= open_values.meanings
    return batch


def _results(file: str, data: bytes, open_values: OpenValues) -> list[Found | str | Problem]:
    results: list[Found | str | Problem] = []
    try:
        documents = _documents(file, data)
    except ProblemsError:
        _refuse_source_code(file, data)
        raise
    for value, places in documents:
        for reading in _readings(value, (), open_values):
            try:
                results.append(reading())
            except* BadDefinitionError as errors:
                results += [
                    _problem(e, file, places) for e in errors.exceptions if isinstance(e, BadDefinitionError)
                ]
    if not results:
        _refuse_source_code(file, data)
        raise PipectlError(f"{file} holds no pipe that import can read. {_FORMATS}")
    return results


def _refuse_source_code(file: str, data: bytes) -> None:
    text = data[:_SEARCHED_BYTES].decode(json.detect_encoding(data), "replace")
    # A template that CDK wrote names CDK too, and its own fault is the one to report.
    if not re.search(r'(?m)^ *"?Resources"?:', text):
        for sign, what, fix in _NEEDS_ITS_TOOL:
            if re.search(sign, text):
                raise PipectlError(f"{file} is {what}, which import cannot evaluate. {fix}")


def _problem(error: BadDefinitionError, file: str, places: Places | None) -> Problem:
    position = places.locate(*error.path, key=True) if places else Position(file)
    message = error.message if places else f"{format_path(error.path)}: {error.message}"
    return Problem(position, "error", "not-importable", message, error.fix)


def _documents(file: str, data: bytes) -> list[tuple[Any, Places | None]]:
    # Terraform's output holds every resource, not just pipes, and is too large to read with its places.
    if _TERRAFORM_START.match(data[:256].decode(json.detect_encoding(data), "ignore")):
        return [(read_json(data, file, limit=_LARGEST), None)]
    return [
        (each.value, each.places) for each in read_documents(data, file, tag_hook=long_form, as_typed=True)
    ]


def _readings(value: Any, path: FieldPath, open_values: OpenValues) -> Iterator[Reading]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _readings(item, (*path, index), open_values)
    if not isinstance(value, Mapping):
        return
    keys = set(map(folded, value))
    if isinstance(value.get("Resources"), Mapping):
        yield from read_template(value, open_values)
    elif "service" in value and value.keys() & {"resources", "plugins"}:
        yield from read_serverless(value, open_values)
    elif open_values.stack:
        yield partial(refuse, path, "this is not a CloudFormation template", "Leave out --stack.")
    elif "format_version" in value:
        yield from read_terraform(value, open_values)
    elif is_pipe_object(value):
        yield partial(read_pipe_object, value, path, open_values)
    elif "lineage" in value:
        yield partial(refuse, path, "this is Terraform's own state file", "Import `terraform show -json`.")
    elif "Pipes" in value or ("currentstate" in keys and "rolearn" not in keys):
        fix = "Import the output of `aws pipes describe-pipe`, or the live pipes with `pipectl import`."
        yield partial(refuse, path, "this answer from AWS has only a summary of each pipe", fix)
    elif "apiversion" not in keys and keys & {"source", "target", "rolearn"}:
        yield partial(_aws_cli_pipe, value, path)
    elif "items" in value:
        yield from _readings(value["items"], (*path, "items"), open_values)


def _aws_cli_pipe(answer: Mapping[str, Any], path: FieldPath) -> Found:
    request = {key: value for key, value in answer.items() if folded(key) not in _READ_ONLY}
    if answer.get("CurrentState") == "STOPPED":
        # After an automatic stop, DesiredState may still say RUNNING.
        request["DesiredState"] = "STOPPED"
    tags = answer.get("Tags")
    old_tool = old_tool_in(tags) if isinstance(tags, Mapping) else None
    return found_in(request, path, old_tool, described="CurrentState" in answer)


def _pinned(environments: Sequence[Environment]) -> dict[str, str]:
    """The built-in variables on which all the environments agree."""
    choices = {
        "account": {each.account for each in environments},
        "region": {each.region for each in environments},
        "partition": {each.region and partition_of(each.region) for each in environments},
    }
    return {name: value for name, values in choices.items() if len(values) == 1 and (value := values.pop())}


def _add_to_environments(
    pipe: Found, batch: ImportBatch, environments: Collection[Environment], chosen: bool, owner: str
) -> None:
    """Unless the environments were `chosen`, the pipe goes to the one that its ARNs are in."""
    name = spelled_out(pipe.name)
    belongs_elsewhere = f"{name}: it belongs to {pipe.owner}."
    if pipe.owner and not pipe.owner.startswith(owner_value(owner, "")):
        batch.skipped.append(belongs_elsewhere)
        return
    for environment in environments if chosen else _environment_of_arns(pipe, environments):
        parts = _parts(pipe, environment)
        moves = " and ".join(f"from {part} {was} to {now}" for part, was, now in parts if now)
        if not chosen and pipe.owner and pipe.owner != owner_value(owner, environment.name):
            batch.skipped.append(belongs_elsewhere)
        elif not chosen and moves:
            batch.failures.append(
                f"{name}: importing it into {environment.name} would move it {moves}. "
                f"If you mean that, pass --env {environment.name}."
            )
        else:
            notes = [f"In {environment.name}, its ARNs are moved {moves}."] if moves else []
            if unset := " and ".join(f"{part} {was}" for part, was, now in parts if not now):
                notes.append(
                    f"Its ARNs were of {unset}, and now follow your AWS settings. "
                    "To keep it there, give the environment the same in pipectl.yaml."
                )
            notes += _arns_elsewhere(pipe, environment)
            batch.pipes[environment.name].append(replace(pipe, notes=(*pipe.notes, *notes)))


def _arns_elsewhere(pipe: Found, environment: Environment) -> Iterator[str]:
    """A template made from live resources keeps the account and region that it was made in."""
    home = place_in(pipe.spec)
    for path, text in texts(pipe.spec):
        if arn := parse_arn(text):
            if arn.account == home.account == UNKNOWN_ACCOUNT:
                yield (
                    f"Its ARNs in account {UNKNOWN_ACCOUNT}, an emulator's or a placeholder, are moved "
                    "to the environment's account. Check that the same resources are there."
                )
            parts = (
                ("account", arn.account, (home.account, environment.account)),
                ("region", arn.region, (home.region, environment.region)),
            )
            if fixed := [
                (part, was) for part, was, own in parts if _LITERAL.fullmatch(was) and was not in own
            ]:
                where = " and ".join(f"{part} {was}" for part, was in fixed)
                variables = " and ".join(f"${{{part}}}" for part, _ in fixed)
                yield (
                    f"{format_path(path)} stays in {where}, wherever the pipe runs. "
                    f"If it belongs beside the pipe, write {variables}."
                )


def _environment_of_arns(pipe: Found, environments: Collection[Environment]) -> Collection[Environment]:
    if len(environments) == 1:
        return environments
    there = [each for each in environments if (each.account, each.region) == place_in(pipe.spec)]
    if len(there) != 1:
        # Put in every environment, it would be created where it never ran.
        names = ", ".join(each.name for each in environments)
        raise PipectlError(f"Say with --env where {spelled_out(pipe.name)} runs. The project has {names}.")
    return there


def _parts(pipe: Found, environment: Environment) -> list[tuple[str, str, str | None]]:
    """The account and the region, each where the file gives one and the environment has not the same."""
    account, region = place_in(pipe.spec)
    parts = [("account", account, environment.account), ("region", region, environment.region)]
    return [(part, was, now) for part, was, now in parts if was not in (now, UNKNOWN_ACCOUNT, UNKNOWN_REGION)]
