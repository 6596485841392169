"""Holds filters and paths to the schema of a source's records, and says what cannot work and why."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pipectl.events.json_values import compact, is_number, shortened
from pipectl.events.patterns import Clause, Field, Pattern
from pipectl.events.records import FORMATS, RecordFormat
from pipectl.events.schemas import DYNAMODB_LACKS, PLAIN_TYPES, SQS_FIFO, DeadEnd, JsonType, Schema, follow
from pipectl.model.errors import closest
from pipectl.model.paths import format_path

_PAYLOAD_NAMES = ("body", "data", "value", "payload")
_TYPE_NAMES = {"string": "text", "number": "a number", "boolean": "true or false"}
_ADD_THE_TYPE = "Follow each attribute's name with its type, as in status: {S: [PAID]}, and a map's with M."

FlawKind = Literal["unknown_field", "hidden_field", "missing_type", "object", "numeric_text", "value"]


@dataclass(frozen=True)
class Flaw:
    """A condition of a filter that does not do what it says, for any record of the source."""

    kind: FlawKind
    path: tuple[str, ...]  # the field's, as far as the step at fault
    cause: str
    fix: str
    effect: Literal["never", "always", "partly"]  # when it holds; `partly` if only some entries are dead
    certain: bool
    dotted_name: str = ""  # the condition is sound if an attribute has this name, dots and all


class Visible(NamedTuple):
    """The plain values that a filter can meet at one path."""

    types: frozenset[JsonType]  # empty if it never meets one
    values: tuple[object, ...]  # if there are any, it meets no other
    may_be_absent: bool  # whether `exists: false` can hold
    certain: bool


def visible_at(path: tuple[str, ...], record_format: RecordFormat) -> Visible:
    if path[0] in record_format.hidden:
        # AWS's list of hidden fields is known to be wrong about one of DynamoDB's.
        return Visible(frozenset(), (), True, record_format.payload_field != "dynamodb")
    found = follow(record_format.schema, path, as_filter=True)
    if isinstance(found, DeadEnd):
        return Visible(frozenset(), (), True, found.parent.certain and not _dotted_name(path, record_format))
    types = found.types & PLAIN_TYPES
    certain = found.certain and bool(types or not _dotted_name(path, record_format))
    return Visible(types, found.values, found.optional or not types, certain)


def why_never_matches(pattern: Pattern, record_format: RecordFormat) -> list[str]:
    """The causes, if it is certain that no record of the source can match. Otherwise it is empty."""
    causes: list[str] = []
    for fields in pattern.alternatives:
        fatal = [f.cause for f in _flaws(fields, record_format) if f.certain and f.effect == "never"]
        if not fatal:
            return []
        causes += fatal
    return list(dict.fromkeys(causes))


def filter_flaws(pattern: Pattern, record_format: RecordFormat) -> list[Flaw]:
    return list(dict.fromkeys(f for fields in pattern.alternatives for f in _flaws(fields, record_format)))


def find_clash(
    paths: Collection[tuple[str, ...]], record_format: RecordFormat
) -> tuple[tuple[str, ...], str] | None:
    """One of the paths, and the cause, if no record with one value for each field has a value at them all."""
    types: dict[tuple[str, ...], str] = {}
    for path in paths:
        for parent in (path[:length] for length in range(1, len(path)) if path[:length] in paths):
            return path, f"{'.'.join(parent)} cannot be a plain value and also hold {'.'.join(path)}"
        is_attribute = path[0] == "dynamodb" and visible_at(path, record_format).types
        # From the item on, names and types take turns. A list's items may differ in type.
        for index in range(3, len(path), 2) if is_attribute else ():
            if (other := types.setdefault(path[:index], path[index])) != path[index]:
                return path, f"{'.'.join(path[:index])} has one type, not both {other} and {path[index]}"
            if path[index] == "L":
                break
    return None


def names_json_text(clause: Clause) -> bool:
    """A payload with this very text would count as JSON, and so never be compared with it."""
    is_text = clause.operator == "equals" and isinstance(clause.operand, str)
    return is_text and isinstance(FORMATS["sqs"].decode(clause.operand), dict | list)


def explain_dead_end(
    steps: Sequence[str | int], end: DeadEnd, record_format: RecordFormat
) -> tuple[str, str]:
    """The part of a path that records lack, and what to write instead."""
    name, parent, above = str(steps[end.depth]), end.parent, format_path(tuple(steps[: end.depth]))
    lacking = format_path(tuple(steps[: end.depth + 1]))
    if spelled := next((each for each in parent.members if each.lower() == name.lower()), None):
        return lacking, f"Write {spelled}: letter case counts."
    if parent.items:
        return lacking, f"{above} is a list. Write {above}[0] for its first item, or {above}[*] for all."
    if parent.named:
        return lacking, f"{above} is an object, so name one of its members."
    if not parent.members:
        return lacking, f"{above} is a plain value, so end the path there."
    if above == "attributes" and name in SQS_FIFO.members[above].members:
        return lacking, f"Only a FIFO queue's messages have {name}."
    if homes := list(_homes(name, record_format.schema)):
        return lacking, f"From the top of the record, that field's path is {homes[0]}."
    return lacking, _advice(name, above, parent, record_format)


def _advice(name: str, above: str, parent: Schema, record_format: RecordFormat) -> str:
    payload = record_format.payload_field
    close = closest(name, sorted(parent.members.keys() - record_format.hidden))
    if name == "$":
        return "A filter mirrors the record, so leave out the $."
    if payload == "dynamodb" and above in ("", payload):
        advice = f"An item's attributes are under dynamodb.NewImage, as in dynamodb.NewImage.{name}.S."
    elif not above and name.lower() in _PAYLOAD_NAMES:
        return f"This source puts the payload under {payload}."
    elif not above:
        advice = f"The payload's own fields are under {payload}, as in {payload}.{name}."
    elif "S" in parent.members:
        return f"After an attribute's name comes its type: {_listed(parent.members)}."
    elif above == "attributes":
        advice = f"A sender's own attributes are at messageAttributes.{name}.stringValue."
    else:
        advice = f"{above} has {_listed(parent.members, 'and')}."
    return f"{advice} Or did you mean {close}?" if close else advice


def _homes(name: str, schema: Schema) -> Iterator[str]:
    """Where a field of this name is, for one that is looked for a level too high or too low."""
    for top, member in schema.members.items():
        if top.lower() == name.lower() and not member.is_anything:
            yield top
        if top != "userIdentity":
            yield from (f"{top}.{each}" for each in member.members if each == name and each != "type")


def _flaws(fields: Sequence[Field], record_format: RecordFormat) -> Iterator[Flaw]:
    for field in fields:
        visible = visible_at(field.path, record_format)
        if not visible.types:
            yield _no_value(field, visible, record_format)
        elif dead := [clause for clause in field.clauses if not _can_hold(clause, visible)]:
            yield _wrong_value(field, dead, visible)
        elif field.path == ("body",) and all(map(names_json_text, field.clauses)):
            cause = "a body that is JSON is parsed before it is filtered, and this compares it with text"
            fix = "Write the body's fields as a mapping, as in body: {status: [PAID]}."
            yield Flaw("value", field.path, cause, fix, "never", certain=True)
    if record_format.payload_field == "dynamodb":
        yield from _missing_images(fields)
    needed = dict.fromkeys(f.path for f in fields if not any(clause.wants_absence for clause in f.clauses))
    if clash := find_clash(needed, record_format):
        path, cause = clash
        # Kafka and MQ skip the conditions on a payload that has another form, so some records may pass.
        certain = record_format.on_mismatch == "drop" or path[0] not in record_format.encoded_fields
        fix = "Remove one of the two, or make them alternatives with $or."
        yield Flaw("value", path, cause, fix, "never", certain)


def _no_value(field: Field, visible: Visible, record_format: RecordFormat) -> Flaw:
    path, name = field.path, ".".join(field.path)
    found = follow(record_format.schema, path, as_filter=True)
    kind: FlawKind
    if path[0] in record_format.hidden:
        kind, path, fix = "hidden_field", path[:1], f"Remove {path[0]} from the filter."
        cause = f"{path[0]} is {'' if visible.certain else 'listed by AWS as '}added after filtering"
    elif path[0] == "dynamodb" and (found.depth if isinstance(found, DeadEnd) else len(path)) > 2:
        kind, fix = "missing_type", _ADD_THE_TYPE
        cause = f"DynamoDB wraps each value in its type and {name} leaves a type out"
        if isinstance(found, DeadEnd) and (found.depth == len(path) - 1 or not found.parent.members):
            lacking, fix = explain_dead_end(path, found, record_format)
            cause = f"DynamoDB wraps each value in its type, and its records have no {lacking}"
    elif isinstance(found, DeadEnd):
        lacking, fix = explain_dead_end(path, found, record_format)
        kind, path, cause = (
            "unknown_field",
            path[: found.depth + 1],
            f"this source's records have no {lacking}",
        )
    else:
        kind, cause = "object", f"{name} is an object, and a filter compares only plain values"
        fix = f"Name a value inside it, as in {'.'.join((name, *_way_to_a_value(found)))}."
    effect: Literal["never", "always"] = "always" if any(c.wants_absence for c in field.clauses) else "never"
    return Flaw(kind, path, cause, fix, effect, visible.certain, _dotted_name(field.path, record_format))


def _way_to_a_value(schema: Schema) -> Iterator[str]:
    while not schema.types & PLAIN_TYPES:
        if schema.items:
            schema = schema.items
        else:
            name, schema = ("NAME", schema.named) if schema.named else next(iter(schema.members.items()))
            yield name


def _dotted_name(path: tuple[str, ...], record_format: RecordFormat) -> str:
    """A filter cannot tell `a: {b: ...}` from the name `a.b`, and an attribute's name may have dots."""
    for start in range(1, len(path) - 1):
        parent = follow(record_format.schema, path[:start], as_filter=True)
        if isinstance(parent, DeadEnd):
            break
        for end in range(start + 2, len(path) + 1) if parent.named else ():
            found = follow(parent, ("NAME", *path[end:]), as_filter=True)
            if isinstance(found, Schema) and found.types & PLAIN_TYPES:
                return ".".join(path[start:end])
            if isinstance(found, DeadEnd) and found.depth > 2:
                return ".".join(path[start:end])  # a map, in which another name may have dots
    return ""


def _can_hold(clause: Clause, visible: Visible) -> bool:
    if clause.wants_absence:
        return visible.may_be_absent
    if visible.values:
        return any(map(clause.accepts, visible.values))
    return clause.operator in ("exists", "anything-but") or _type_wanted(clause) in visible.types


def _type_wanted(clause: Clause) -> JsonType:
    if clause.operator == "numeric" or is_number(clause.operand):
        return "number"
    if clause.operator != "equals" or isinstance(clause.operand, str):
        return "string"
    return "null" if clause.operand is None else "boolean"


def _wrong_value(field: Field, dead: Sequence[Clause], visible: Visible) -> Flaw:
    name, first = ".".join(field.path), dead[0]
    kind: FlawKind = "value"
    if first.wants_absence:
        cause, fix = f"every record has {name}", "Remove exists: false."
    elif visible.values:
        written = shortened(", ".join(compact(clause.written) for clause in dead))
        cause = f"{name} is always {_listed(map(str, visible.values))}, and the filter asks for {written}"
        close = closest(str(first.operand), map(str, visible.values))
        fix = f"Did you mean {close}?" if close else "Use one of those values."
    elif _type_wanted(first) == "number" and "string" in visible.types:
        kind, cause = "numeric_text", f"{name} is always text, which no number and no numeric range matches"
        fix = 'List the values in quotes, as in ["100"], or use prefix. Compare ranges in an enrichment.'
    else:
        types = _listed(text for each, text in _TYPE_NAMES.items() if each in visible.types)
        cause = f"{name} is always {types}, and the filter asks for another type"
        fix = f"Write the value {'in' if 'string' in visible.types else 'without'} quotes."
        if first.operand is None:
            fix = "To match a field that is not there, write {exists: false}."
    effect: Literal["never", "partly"] = "never" if len(dead) == len(field.clauses) else "partly"
    return Flaw(kind, field.path, cause, fix, effect, visible.certain)


def _missing_images(fields: Sequence[Field]) -> Iterator[Flaw]:
    """Conditions on an image that the changes which the filter asks for never have."""
    clauses = [clause for field in fields if field.path == ("eventName",) for clause in field.clauses]
    changes = [name for name in ("INSERT", "MODIFY", "REMOVE") if any(c.accepts(name) for c in clauses)]
    needed = [field for field in fields if not any(clause.wants_absence for clause in field.clauses)]
    blockers = [next((f for f in needed if f.path[:2] == DYNAMODB_LACKS.get(name)), None) for name in changes]
    for name, field in zip(changes, blockers, strict=True) if all(blockers) else ():
        if field:
            cause = f"a record whose eventName is {name} has no {field.path[1]}"
            fix = "An INSERT has only a NewImage, a REMOVE only an OldImage, and both have Keys."
            yield Flaw("value", field.path[:2], cause, fix, "never", certain=True)


def _listed(names: Iterable[str], last: str = "or") -> str:
    *most, final = names
    return f"{', '.join(most)} {last} {final}" if most else final
