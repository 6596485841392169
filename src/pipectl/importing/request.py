"""A CreatePipe request in any tool's spelling, checked against the API's shapes."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from pipectl.checks.finding import Subject
from pipectl.checks.rules.stages import check_source
from pipectl.importing.found import BadDefinitionError, Found, OldTool, references_by_name, users_tags
from pipectl.importing.look_ups import with_look_ups
from pipectl.importing.variables import MARKED, OpenValues, how_to_settle, variables_in
from pipectl.manifest.parsing.scalars import is_null
from pipectl.model.arn import parse_arn
from pipectl.model.convert import from_request
from pipectl.model.errors import closest
from pipectl.model.kinds import KINDS, STAGES, kind_of
from pipectl.model.paths import FieldPath
from pipectl.model.pipe import Pipe, State, WholeFile
from pipectl.model.project import Environment
from pipectl.model.shapes import Shape, create_pipe_shape, folded
from pipectl.plan import marks

# Terraform's names, where they differ from the API's by more than a plural.
_ALIASES = {"securitygroups": "securitygroup", "pipelineparameter": "pipelineparameterlist"}
_BELONGS = {
    "inputtemplate": "directly under TargetParameters or EnrichmentParameters",
    "rolearn": "at the top of the pipe: one role serves its source, enrichment and target",
    "filtercriteria": "directly under SourceParameters",
}
_KINDS_THAT_NO_ARN_TELLS = ("activemq", "rabbitmq")


def found_in(
    definition: Mapping[str, Any],
    path: FieldPath,
    old_tool: OldTool | None,
    *notes: str,
    described: bool = False,
    open_values: OpenValues | None = None,
) -> Found:
    """Raises BadDefinitionError, or a group of them."""
    if slips := list(_unknown_fields(create_pipe_shape(), definition, path)):
        raise ExceptionGroup("unknown fields", slips)
    request = _conform(create_pipe_shape(), definition, path)
    if missing := [name for name in ("Name", "RoleArn", "Source", "Target") if not request.get(name)]:
        raise BadDefinitionError(path, f"this pipe has no {' and no '.join(missing)}")
    spec, references = with_look_ups(request, open_values) if open_values else (from_request(request), {})
    if parse_arn(spec["source"]["arn"]):
        for finding in check_source(Subject(Pipe("", spec, WholeFile("")), Environment())):
            raise BadDefinitionError((*path, "Source"), finding.message, finding.fix)
    for stage in STAGES:
        fields, kind = spec.get(stage, {}), kind_of(stage, spec)
        blocks = {other.block for other in KINDS[stage]} - {kind and kind.block}
        notes += tuple(
            f"{block} is left out, since it does not fit this pipe's {stage}."
            for block, members in request.get(f"{stage.title()}Parameters", {}).items()
            if block in blocks and members
        )
        if MARKED.fullmatch(fields.get("arn", "")) and fields.get("type") not in _KINDS_THAT_NO_ARN_TELLS:
            fields.pop("type", None)
    state: State = "stopped" if request.get("DesiredState") == "STOPPED" else "running"
    tags = request.get("Tags", {})
    return Found(
        request["Name"],
        spec,
        state,
        users_tags(tags),
        old_tool,
        notes,
        described,
        owner=marks.read_owner(tags),
        references=references_by_name(spec) | references,
    )


def _conform(shape: Shape, value: Any, path: FieldPath) -> Any:
    """`value` in the API's spelling and types."""
    if shape.type == "structure":
        # Terraform writes a block as a list of one.
        block = value[0] if isinstance(value, list) and len(value) == 1 else value
        return _structure(shape, _expect(Mapping, block, path), path)
    if shape.type == "list" and shape.item:
        if isinstance(value, Mapping) and shape.api_name == "Tags":
            value = [{"Key": key, "Value": text} for key, text in value.items()]
        items = _expect(list, value, path)
        return [_conform(shape.item, item, (*path, index)) for index, item in enumerate(items)]
    if shape.type == "map" and shape.item:
        if isinstance(value, list) and all(isinstance(tag, Mapping) and "Key" in tag for tag in value):
            value = {str(tag["Key"]): tag.get("Value", "") for tag in value}
        pairs = _expect(Mapping, value, path).items()
        return {str(key): _conform(shape.item, item, (*path, key)) for key, item in pairs}
    return _scalar(shape, value, path)


def _member(shape: Shape, key: str) -> Shape | None:
    name = folded(key)
    wanted = (name, f"{name}s", _ALIASES.get(name))
    return next((member for own, member in shape.members.items() if folded(own) in wanted), None)


def _unknown_fields(shape: Shape, value: Any, path: FieldPath) -> Iterator[BadDefinitionError]:
    """All of them, since a block that was written from memory seldom has just one."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unknown_fields(shape.item or shape, item, (*path, index))
    elif isinstance(value, Mapping) and shape.type == "structure":
        members = {folded(name): member for name, member in shape.members.items()}
        for key, inner in value.items():
            if (member := _member(shape, key)) is None:
                member = members.get(closest(folded(key), members) or "")
                yield _unknown_field(key, member, shape, path)
            if member:
                yield from _unknown_fields(member, inner, (*path, key))


def _structure(shape: Shape, fields: Mapping[str, Any], path: FieldPath) -> dict[str, Any]:
    conformed: dict[str, Any] = {}
    for key, value in fields.items():
        member = _member(shape, key)
        assert member
        if member.api_name in conformed:
            raise BadDefinitionError((*path, key), f"{member.api_name} is given twice, in two spellings")
        if not is_null(value):
            conformed[member.api_name] = _conform(member, value, (*path, key))
    return conformed


def _unknown_field(key: str, likely: Shape | None, parent: Shape, path: FieldPath) -> BadDefinitionError:
    if place := _BELONGS.get(folded(key)):
        return BadDefinitionError(
            (*path, key), f"{key} is not a field of {parent.api_name or 'a pipe'}", f"Put it {place}."
        )
    if folded(key) == "stepfunctionsstatemachineparameters":
        fix = "Write StepFunctionStateMachineParameters, with no s after Function."
    elif likely:
        fix = f"Did you mean {likely.api_name}?"
    else:
        fix = f"The fields here are {', '.join(member.api_name for member in parent.members.values())}."
    return BadDefinitionError((*path, key), f"the Pipes API has no field {key} here", fix)


def _expect(kind: type, value: Any, path: FieldPath) -> Any:
    if isinstance(value, kind):
        return value
    raise _not_a("a list" if kind is list else "a mapping", value, path)


def _scalar(shape: Shape, value: Any, path: FieldPath) -> Any:
    if value is None or isinstance(value, Mapping | list):
        fix = "Write the JSON as one string." if shape.api_name in ("Pattern", "InputTemplate") else ""
        raise BadDefinitionError(path, f"{path[-1]} must be a single value", fix)
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if shape.type == "timestamp":
        return _moment(text, path)
    if variables_in(text) and shape.api_name != "DesiredState":
        if re.search(rf"\${MARKED.pattern}", text):
            # `$${name}` is how a manifest escapes a variable, so it cannot say this.
            raise _not_a("known, since it follows a $", text, path)
        return text
    if shape.type == "integer":
        if not re.fullmatch(r"-?[0-9]{1,18}(\.0*)?", text.strip()):
            raise _not_a("a whole number", text, path)
        return int(text.partition(".")[0])
    if shape.type == "boolean":
        if text.lower() not in ("true", "false"):
            raise _not_a("true or false", text, path)
        return text.lower() == "true"
    if shape.enum:
        text = next((choice for choice in shape.enum if folded(choice) == folded(text.strip())), text)
    if shape.api_name == "DesiredState" and text not in shape.enum:
        raise _not_a("RUNNING or STOPPED", text, path)
    # YAML ends a `>` block with a line break, which AWS does not take in a description.
    return text.rstrip("\n") if shape.api_name == "Description" else text


def _moment(text: str, path: FieldPath) -> datetime:
    try:
        is_epoch = re.fullmatch(r"[0-9.]{9,}", text)
        return datetime.fromtimestamp(float(text), UTC) if is_epoch else datetime.fromisoformat(text)
    except (ValueError, OverflowError, OSError):
        raise _not_a("a time such as 2027-01-02T03:04:05Z", text, path) from None


def _not_a(wanted: str, value: Any, path: FieldPath) -> BadDefinitionError:
    field = path[-1] if path else "a pipe"
    if isinstance(value, str) and variables_in(value):
        message = f"{field} must be {wanted}, and the file leaves it open"
        return BadDefinitionError(path, message, how_to_settle(value))
    return BadDefinitionError(path, f"{field} must be {wanted}")
