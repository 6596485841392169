"""A normalised document against its schema, with each fault put as a cause and a fix.

Any value may be a credential, so messages repeat few of them.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import Any

from jsonschema import Draft7Validator, ValidationError, validators

from pipectl.manifest import limits
from pipectl.manifest.parsing.spelling import spelled
from pipectl.manifest.problems import ProblemLog, named
from pipectl.manifest.schema.definitions import MOST_TAGS, Schema, meaning
from pipectl.manifest.schema.misplaced import advice_for, kind_in, proper_places
from pipectl.model.arn import parse_arn
from pipectl.model.errors import closest, suggestion
from pipectl.model.kinds import KINDS, STAGES, Kind, Stage
from pipectl.model.paths import FieldPath, value_at
from pipectl.model.pipe import RESERVED_TAG_PREFIX
from pipectl.model.project import PROJECT_FILE
from pipectl.model.shapes import create_pipe_shape, folded


def validate(document: Any, schema: Schema, problems: ProblemLog) -> None:
    errors = islice(_Validator(schema).iter_errors(document), 4 * limits.PROBLEMS_IN_A_DOCUMENT)
    # A misspelt field goes first, so that the field which it stands for is not also called missing.
    for error in sorted(errors, key=lambda error: error.validator != "additionalProperties"):
        _explain(error, document, problems)


def _pattern(_: Any, pattern: str, text: Any, schema: Schema) -> Iterator[ValidationError]:
    """jsonschema's own lets a final line break through, and runs on text that is already too long."""
    checkable = isinstance(text, str) and len(text) <= schema.get("maxLength", len(text))
    if checkable and not re.fullmatch(pattern, text, re.ASCII):
        yield ValidationError("does not match")


def _format(_: Any, form: str, text: Any, schema: Schema) -> Iterator[ValidationError]:
    """Checks a tag's key or value. An error's cause holds the fix."""
    if form not in ("tag", "tag-key") or not isinstance(text, str):
        return
    reserved = [prefix for prefix in ("aws:", RESERVED_TAG_PREFIX) if text.lower().startswith(prefix)]
    if reserved and form == "tag-key":
        fix = "Choose another key."
        yield ValidationError(f"starts with {reserved[0]}, which is reserved", cause=ValueError(fix))
    elif not all(c in "_.:/=+-@" or unicodedata.category(c)[0] in "LNZ" for c in text):
        fix = "Use letters, digits, spaces and _.:/=+-@."
        yield ValidationError("has a character that an AWS tag cannot hold", cause=ValueError(fix))


_Validator = validators.extend(Draft7Validator, {"pattern": _pattern, "format": _format})  # type: ignore[no-untyped-call]

_TYPES = {
    "object": ("a mapping", "Indent its fields under it, each as `name: value`."),
    "array": ("a list", "Start each item with a dash, or put the items in [ ]."),
    "string": ("text", 'Put the text in quotes. Empty text is "".'),
    "integer": ("a whole number", "Write digits only, with no unit."),
    "boolean": ("true or false", "Write true or false. By YAML 1.2, yes, no, on and off are text."),
}
_FOUND = {dict: "a mapping", list: "a list", str: "text", bool: "true or false", type(None): "empty"}
_SAFE_TO_REPEAT = re.compile(r"[\w/.-]{1,40}|arn:[^@]{1,200}")


def _explain(error: ValidationError, document: Any, problems: ProblemLog) -> None:
    path: FieldPath = tuple(error.absolute_path)
    value: Any = error.instance
    schema: Any = error.schema
    keyword = str(error.validator)
    if keyword == "additionalProperties":
        for key in value:
            if key not in schema["properties"] and not problems.full:
                _explain_unknown((*path, key), schema, document, problems)
    elif keyword == "required":
        for name in schema["required"]:
            if name not in value:
                problems.error((*path, name), "missing-field", *_missing(path, name, schema))
    elif "propertyNames" in error.schema_path:
        code, fault, fix = _fault(keyword, value, schema, error)
        problems.error((*path, value), code, f"this key of {named(path)} {fault}", fix, key=True)
    else:
        code, fault, fix = _fault(keyword, value, schema, error)
        problems.error(path, code, f"{named(path)} {fault}", fix)


def _missing(path: FieldPath, name: str, schema: Any) -> tuple[str, str]:
    choices = schema["properties"][name].get("enum")
    fix = f"Add {name}: {' or '.join(choices)}." if choices else f"Add {name} to {named(path)}."
    if name == "roleArn":
        fix += f" Or set roles in {PROJECT_FILE}, and pipectl keeps a role for the pipe."
    return f"{named((*path, name))} is missing", fix


def _fault(keyword: str, value: Any, schema: Any, error: ValidationError) -> tuple[str, str, str]:
    """The code, what is wrong with the value, and the fix."""
    if keyword == "type":
        wanted, fix = _TYPES[schema["type"]]
        if schema.get("format") == "filter":
            wanted, fix = "a mapping or JSON text", "Write a pattern there, or remove the entry."
        return "wrong-type", f"must be {wanted}, and is {_FOUND.get(type(value), 'a number')}", fix
    if keyword == "enum":
        shown = value if _SAFE_TO_REPEAT.fullmatch(str(value)) else "this"
        choices = schema["enum"]
        fix = f"Write {choices[0]}." if len(choices) == 1 else suggestion(str(value), choices)
        return "invalid-value", f"cannot be {shown}", fix
    if keyword == "pattern":
        shown = f" ({value})" if value.startswith("arn:") and _SAFE_TO_REPEAT.fullmatch(value) else ""
        return "invalid-value", f"is not in a valid form{shown}", f"It must be {meaning(schema['pattern'])}."
    if keyword == "format":
        return "invalid-tag", error.message, str(error.cause)
    if keyword in ("minimum", "maximum"):
        span = f"from {schema['minimum']} to {schema['maximum']}" if "maximum" in schema else None
        return (
            "out-of-range",
            f"cannot be {value}",
            f"Use a number {span or 'of at least ' + str(schema[keyword])}.",
        )
    return _wrong_size(keyword, len(value), schema)


def _wrong_size(keyword: str, size: int, schema: Any) -> tuple[str, str, str]:
    bound = schema[keyword]
    if "properties" in schema:
        amount = "exactly" if "maxProperties" in schema else "at least"
        fix = f"Give {amount} one of {', '.join(schema['properties'])}."
        return ("conflicting-fields", f"has {size} fields", fix) if size else ("empty-value", "is empty", fix)
    if not size:
        return "empty-value", "is empty", "Give it a value, or remove it."
    unit = "characters" if keyword.endswith("Length") else "entries"
    if keyword.startswith("min"):
        return "too-short", f"is shorter than {bound} {unit}", f"Give at least {bound}."
    is_tags = keyword == "maxProperties" and bound == MOST_TAGS
    fix = "Remove some: pipectl needs 5 of AWS's 50 tags." if is_tags else f"Shorten it to {bound:,}."
    return "too-long", f"has {size:,} {unit}, and the limit is {bound:,}", fix


_FILTERS = "List the patterns under spec.filters."
_IN_PAYLOAD = "Put eventName, newImage and oldImage under payload."
_OTHER_NAMES = {
    "filtercriteria": _FILTERS,
    "desiredstate": "Write spec.state: running or stopped.",
    "labels": "Use metadata.tags.",
    "namespace": "Remove it. metadata.environments says where a pipe runs.",
    "variables": "Variables are under vars in the project file.",
    "eventname": _IN_PAYLOAD,
    "newimage": _IN_PAYLOAD,
    "oldimage": _IN_PAYLOAD,
}


def _explain_unknown(path: FieldPath, schema: Schema, document: Any, problems: ProblemLog) -> None:
    parent, key = path[:-1], str(path[-1])
    stage = next((stage for stage in STAGES if parent == ("spec", stage)), None)
    code, message = "unknown-field", f"{named(path)} is not a known field"
    if fix := _api_nesting(parent, stage, key, document, problems):
        code, message = "api-nesting", f"{named(path)} is how the API nests it, and a manifest is flatter"
    elif stage and (owners := [kind for kind in KINDS[stage] if spelled(key, kind.shape.members)]):
        if not parse_arn(str(document["spec"][stage].get("arn"))) and not kind_in(stage, document):
            # The ARN has an error of its own, and the field may well suit the one that was meant.
            problems.excuse(path)
        code, (message, fix) = "wrong-kind-field", _of_another_kind(stage, key, owners, document)
    elif parent == ("spec",) and folded(key) in ("spec", "metadata"):
        fix = "An override holds the fields of spec directly, and tags. It cannot change other metadata."
    elif folded(key) in _OTHER_NAMES:
        fix = _OTHER_NAMES[folded(key)]
    elif ":" in key:
        fix = "Put a space after the colon."
    elif advice := advice_for(key, parent, document):
        fix = advice
    elif match := closest(key, schema["properties"]):
        fix = f"Did you mean {match}?"
        _excuse_absence(parent, [match], document, problems)
    else:
        fix = f"Remove it, or use one of {', '.join(schema['properties'])}."
    problems.error(path, code, message, fix, key=True)
    if len(parent) <= 2 and document.get("kind") == "Pipe":
        for home in proper_places("tags" if folded(key) == "labels" else key, (), document):
            _excuse_absence(home[:-1], [str(home[-1])], document, problems)


def _api_nesting(
    parent: FieldPath, stage: Stage | None, key: str, document: Any, problems: ProblemLog
) -> str | None:
    if parent == ("spec",):
        stage = next((each for each in STAGES if folded(key) == f"{each}parameters"), None)
    elif stage and folded(key) == "filtercriteria":
        return _FILTERS
    elif not stage or not spelled(key, create_pipe_shape().members[f"{stage}Parameters"].members):
        return None
    if stage is None or folded(key) == "inputtemplate":
        return None
    names = [name for kind in KINDS[stage] for name in kind.shape.members]
    _excuse_absence(("spec", stage), names, document, problems)
    fix = f"Put the block's fields directly under {stage}, beside arn."
    return f"{fix} {_FILTERS}" if stage == "source" and parent == ("spec",) else fix


def _excuse_absence(parent: FieldPath, names: list[str], document: Any, problems: ProblemLog) -> None:
    for name in names:
        if value_at(document, (*parent, name)) is None:
            problems.excuse((*parent, name))


def _of_another_kind(stage: Stage, key: str, owners: list[Kind], document: Any) -> tuple[str, str]:
    belongs = f"{stage}.{key} belongs to the {stage} kind {' or '.join(kind.title for kind in owners)}"
    if kind := kind_in(stage, document):
        fix = advice_for(key, ("spec", stage), document) or f"Remove it, or correct {stage}.arn."
        return f"{belongs}, and this one's kind is {kind.title}", fix
    fix = f"Correct {stage}.arn, or add type: {owners[0].name} to send that kind's fields."
    return f"{belongs}, and the ARN is of no known kind", fix
