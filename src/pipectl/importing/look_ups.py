"""Puts a reference where a template's open value is a whole ARN that pipectl can look up."""

from collections.abc import Mapping
from typing import Any, cast

from pipectl.importing.variables import MARKED, OpenValues, marked_arn, marked_reference, spelled_out
from pipectl.model.convert import from_request
from pipectl.model.kinds import KINDS, Stage, kind_of, kinds_for
from pipectl.model.paths import FieldPath, texts, with_value
from pipectl.model.pipe import Spec
from pipectl.model.references import Reference, arn_kind_at, is_stage_arn


def with_look_ups(request: Mapping[str, Any], open_values: OpenValues) -> tuple[Spec, dict[str, Reference]]:
    """The spec, with made-up ARNs that tell each kind, and the reference to write in place of each."""
    spec, references = from_request(request), {}
    edits: dict[FieldPath, str] = {}
    for path, text in texts(spec):
        if text not in open_values.look_ups or not (takes := arn_kind_at(path)):
            continue
        reference, start = open_values.look_ups[text]
        stage = cast(Stage, path[0]) if is_stage_arn(path) else None
        if stage and not (start := start or _start_by_parameters(stage, spec)):
            meaning = f"the {stage}'s type, such as {KINDS[stage][0].name}, for {spelled_out(str(reference))}"
            edits[stage, "type"] = open_values.of_field(request["Name"], (f"{stage}Type",), meaning)
            edits[path] = marked_reference(reference)
            continue
        service, _, prefix = (start or f"{(*takes.services, 'any')[0]}:{takes.prefixes[0]}").partition(":")
        resource = prefix + MARKED.sub(r"\1", text) + "/stream/-" * (service == "dynamodb")
        arn = marked_arn(service, resource)
        if kinds_for(stage, arn) if stage else takes.fits(service, resource):
            edits[path], references[arn] = arn, reference
    # Which parameters a stage keeps depends on its kind.
    stages = {str(path[0]).title(): arn for path, arn in edits.items() if is_stage_arn(path)}
    spec = from_request({**request, **stages})
    for path, text in edits.items():
        spec = with_value(spec, path, text)
    return spec, references


def _start_by_parameters(stage: Stage, spec: Spec) -> str:
    """How the stage's ARN starts, if only one kind has its block of parameters."""
    kind = kind_of(stage, spec)
    alike = [each for each in KINDS[stage] if kind and each.block == kind.block]
    return f"{alike[0].service}:{alike[0].resource_prefix}" if len(alike) == 1 else ""
