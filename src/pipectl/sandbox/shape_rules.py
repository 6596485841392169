"""Refusals that follow from the API's shapes alone. As AWS's do, they repeat the value that was sent."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from pipectl.model.shapes import Shape, manifest_spelling
from pipectl.sandbox.calls import Json
from pipectl.sandbox.errors import invalid

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "structure": (dict,),
    "map": (dict,),
    "list": (list,),
    "string": (str,),
    "integer": (int,),
    "boolean": (bool,),
    "timestamp": (int, float),
}
# The model's pattern for a header takes exponential time to refuse a value. The second one means the same.
_SLOW_HEADER = r"[ \t]*[\x20-\x7E]+([ \t]+[\x20-\x7E]+)*[ \t]*"
_QUICK_HEADER = r"\t*[\x20-\x7E][\t\x20-\x7E]*"


def check_value(value: Any, shape: Shape, *, update: bool = False) -> None:
    if notes := list(_notes(value, shape, update)):
        raise invalid(f"[{', '.join(notes)}]")


def _notes(value: Any, shape: Shape, update: bool) -> Iterator[str]:
    if type(value) not in _PYTHON_TYPES[shape.type]:
        yield f"instance type ({type(value).__name__}) does not match the allowed type ({shape.type})"
    elif shape.type == "structure":
        yield from _structure_notes(value, shape, update)
    elif shape.type == "string":
        yield from _string_notes(value, shape)
    elif shape.type == "integer":
        if shape.minimum is not None and value < shape.minimum:
            yield _out_of_range("lower", "minimum", shape.minimum, value)
        if shape.maximum is not None and value > shape.maximum:
            yield _out_of_range("greater", "maximum", shape.maximum, value)
    elif shape.item:
        yield from _size_notes("object" if shape.key else "array", len(value), shape)
        for element in value:
            if shape.key:
                yield from _notes(element, shape.key, update)
            yield from _notes(value[element] if shape.key else element, shape.item, update)


def _structure_notes(value: Json, shape: Shape, update: bool) -> Iterator[str]:
    for name, member_value in value.items():
        member = shape.members.get(manifest_spelling(name)) if name else None
        if not member or member.api_name != name or (update and member.create_only):
            yield f"object instance has properties which are not allowed by the schema: {json.dumps([name])}"
        else:
            yield from _notes(member_value, member, update)
    missing = [
        member.api_name
        for member in shape.members.values()
        if member.required
        and member.api_name not in value
        and not (update and (member.create_only or member.api_name == "Target"))
    ]
    if missing:
        yield f"object has missing required properties ({json.dumps(missing)})"
    if shape.union and len(value) != 1:
        yield f"instance failed to match exactly one schema (matched {len(value)})"


def _string_notes(value: str, shape: Shape) -> Iterator[str]:
    if shape.enum and value not in shape.enum:
        yield f'instance value ("{value}") not found in enum (possible values: {json.dumps(shape.enum)})'
    elif sizes := list(_size_notes(f'string "{value}"', len(value), shape)):
        yield from sizes
    elif shape.pattern and not _compiled(shape.pattern).fullmatch(value):
        yield f'ECMA 262 regex "{shape.pattern}" does not match input string "{value}"'


def _out_of_range(side: str, bound: str, limit: int, value: int) -> str:
    return f"numeric instance is {side} than the required {bound} ({bound}: {limit}, found: {value})"


def _size_notes(what: str, size: int, shape: Shape) -> Iterator[str]:
    if shape.minimum is not None and size < shape.minimum:
        yield f"{what} is too short (length: {size}, required minimum: {shape.minimum})"
    if shape.maximum is not None and size > shape.maximum:
        yield f"{what} is too long (length: {size}, maximum allowed: {shape.maximum})"


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace(_SLOW_HEADER, _QUICK_HEADER), re.ASCII)
