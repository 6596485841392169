"""The pipes of a CloudFormation template, which is also what SAM and Serverless take and CDK writes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from pipectl.importing.found import BadDefinitionError, Found, OldTool, Reading, refuse
from pipectl.importing.intrinsics import IntrinsicResolver
from pipectl.importing.request import found_in
from pipectl.importing.variables import OpenValues, filled_in
from pipectl.model.paths import texts

_PIPE = "AWS::Pipes::Pipe"


def long_form(tag: str, value: Any) -> dict[str, Any]:
    """What a short tag such as !GetAtt stands for."""
    name = tag.removeprefix("!")
    return {name if name in ("Ref", "Condition") else f"Fn::{name}": value}


def read_template(template: Mapping[str, Any], open_values: OpenValues) -> Iterator[Reading]:
    for logical_id, resource in template["Resources"].items():
        if isinstance(resource, Mapping) and str(resource.get("Type")).lower() == _PIPE.lower():
            yield partial(_pipe, template, logical_id, open_values)
        elif str(logical_id).startswith("Fn::") and _PIPE in str(resource):
            message = f"the pipes under {logical_id} exist only once CloudFormation has expanded it"
            yield partial(
                refuse, ("Resources", logical_id), message, "Import the deployed pipes with `pipectl import`."
            )


def _pipe(template: Mapping[str, Any], logical_id: str, open_values: OpenValues) -> Found | str:
    path, stack = ("Resources", logical_id), open_values.stack
    resolver = IntrinsicResolver(template, open_values, logical_id)
    notes = []
    if (condition := template["Resources"][logical_id].get("Condition")) is not None:
        exists = resolver.condition(condition, (*path, "Condition"))
        if exists is False:
            return (
                f"{logical_id}: its condition {condition} is false. Give the stack's parameters with --var."
            )
        if exists is not True:
            notes.append(f"The stack has this pipe only where the condition {condition} holds.")
    resolver.pipe_name = resolver.at(*path, "Properties", "Name")
    properties = resolver.at(*path, "Properties")
    if not isinstance(properties, Mapping):
        raise BadDefinitionError(path, f"{logical_id} has no Properties that can be read")
    if not any(str(key).lower() == "name" for key in properties):
        # Under any other name, an apply would put a second pipe on the same source.
        ends = filled_in([properties.get("Source"), properties.get("Target")], open_values.pinned)
        name = stack and (stack.physical_id(logical_id) or stack.pipe_between(*ends))
        name = name or open_values.of_field(
            None, ("name",), f"the name that CloudFormation gave {logical_id}"
        )
        properties = {**properties, "Name": name}
    if defaults := ", ".join(sorted(resolver.defaults_used)):
        notes.append(f"Parameters took their defaults: {defaults}. Where the stack differs, pass --var.")
    old_tool = OldTool(
        "cloudformation", f"the stack {stack.name}" if stack else open_values.file, str(logical_id)
    )
    found = found_in(
        properties, (*path, "Properties"), old_tool, *notes, *resolver.corrections, open_values=open_values
    )
    if stack is None:
        return found
    arns = {text: filled_in(text, open_values.pinned) for _, text in texts(found.spec)}
    made = {text: stack.references[arn] for text, arn in arns.items() if arn in stack.references}
    return replace(found, references={**found.references, **made})
