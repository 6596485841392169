"""Reasons about all the records that filters could meet, from the patterns alone.

It considers records with one value for each field. An array matches if any element does, so with arrays
any two lists of values would overlap.

One alternative of a pattern is a box: for each path, the values that it allows, as bits. A claim about
every record is made only if a search of the boxes finds no exception. A claim that some record exists is
made only with one that the real matcher has confirmed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

from pipectl.events.conformity import Visible, find_clash, names_json_text, visible_at
from pipectl.events.filters import Filters
from pipectl.events.json_values import MISSING, EventError, compact
from pipectl.events.operators import Clause
from pipectl.events.patterns import Alternative, Field
from pipectl.events.records import Record, RecordFormat
from pipectl.events.schemas import DYNAMODB_LACKS
from pipectl.events.value_classes import Budget, TooComplexError, representatives

# For the values, and again for each search. An everyday change takes a few hundred steps.
_MOST_STEPS = 200_000
_MOST_UNLISTED = 8
# The controller plans a blocked pipe again in every pass. An entry is a few small records.
_REMEMBERED = 2048

Path = tuple[str, ...]
Box = dict[Path, int]
Shapes = dict[str, bool | None]  # for each encoded field: whether it is JSON, or None if it is not even text

_ABSENT = 1  # the first bit of every path
_EVENT_NAME = ("eventName",)
_TEXT_PAYLOAD = Visible(frozenset({"string"}), (), may_be_absent=False, certain=True)
_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", type(None): "null"}


@dataclass(frozen=True)
class Search:
    """The answer to "is there such a record?". With no example and no proof, it is undecided."""

    example: Record | None = None  # with its payload decoded, and only the fields that the filters read
    proved_none: bool = False


@dataclass(frozen=True)
class Comparison:
    lost: Search = Search()  # passes before and not after
    gained: Search = Search()
    kept: Search = Search()  # passes before with no part of its filter ignored, and passes after


@lru_cache(maxsize=_REMEMBERED)
def compare_filters(
    record_format: RecordFormat, before: tuple[str, ...], after: tuple[str, ...]
) -> Comparison:
    """Raises PatternError."""
    old, new = Filters(before, record_format), Filters(after, record_format)
    try:
        space = _Space(record_format, [old, new])
    except TooComplexError:
        return Comparison()
    return Comparison(space.only_in(old, new), space.only_in(new, old), space.in_both(old, new))


def encoded(example: Record, record_format: RecordFormat) -> Record:
    """The example as the source would deliver it."""
    encode = record_format.encode
    return example | {name: encode(example[name]) for name in record_format.encoded_fields if name in example}


class _Values:
    """What one path can hold: a bit for each class of values."""

    def __init__(
        self, path: Path, fields: Sequence[Field], record_format: RecordFormat, budget: Budget
    ) -> None:
        is_text_payload = len(path) == 1 and path[0] in record_format.encoded_fields
        visible = _TEXT_PAYLOAD if is_text_payload else visible_at(path, record_format)
        clauses = {_spelling(clause): clause for field in fields for clause in field.clauses}
        found, complete = representatives(list(clauses.values()), budget)
        self._examples = [MISSING, *{_identity(each): each for each in (*visible.values, *found)}.values()]
        self._bits = {_identity(value): 1 << index for index, value in enumerate(self._examples)}
        unlisted = [name for name, c in clauses.items() if c.operator not in ("equals", "exists")]
        budget.spend(len(self._examples) * (1 + sum(_cost(clauses[name]) for name in unlisted)))
        # Where a class may have been missed, each way of answering the clauses gets a bit with no example.
        if not complete and len(unlisted) > _MOST_UNLISTED:
            raise TooComplexError
        unknown = [] if complete else list(product((False, True), repeat=len(unlisted)))
        self._all = (1 << len(self._examples) + len(unknown)) - 1
        accepted = {name: self._accepted_by(clause) for name, clause in clauses.items()}
        for index, answers in enumerate(unknown, len(self._examples)):
            for name, answer in zip(unlisted, answers, strict=True):
                accepted[name] |= answer << index
        # An example keeps to what records are thought to hold. A proof relies only on what is certain.
        self._likely = self._where(lambda value: _is_seen(value, visible))
        self.possible = self._all if not visible.certain else self._likely
        if visible.types and not visible.values:
            self.possible |= self._all >> len(self._examples) << len(self._examples)
        for clause in clauses.values() if is_text_payload else ():
            if names_json_text(clause):
                self.possible &= ~self._accepted_by(clause)
        self.allowed_by = dict.fromkeys(fields, 0)
        for field in fields:
            for clause in field.clauses:
                self.allowed_by[field] |= accepted[_spelling(clause)] & self.possible

    def equal_to(self, value: Any) -> int:
        return self._bits[_identity(value)]

    def example(self, allowed: int) -> Any:
        """The first that is allowed, or MISSING if there is none."""
        allowed &= self._likely
        return self._examples[(allowed & -allowed).bit_length() - 1] if allowed else MISSING

    def _accepted_by(self, clause: Clause) -> int:
        if clause.operator == "equals":
            return self.equal_to(clause.operand)
        if clause.operator == "exists":
            return self._all & ~_ABSENT if clause.operand else _ABSENT
        return self._where(lambda value: value is not MISSING and clause.accepts(value))

    def _where(self, holds: Callable[[Any], bool]) -> int:
        return sum(1 << index for index, value in enumerate(self._examples) if holds(value))


def _spelling(clause: Clause) -> str:
    return compact(clause.written)


def _cost(clause: Clause) -> int:
    """The steps that it takes to try one value."""
    if clause.operator == "anything-but" and isinstance(clause.operand, dict):
        return len(_spelling(clause)) // 4
    return 20 if clause.operator == "cidr" else 1


def _identity(value: Any) -> tuple[bool, Any]:
    return type(value) is bool, value  # to Python, True equals 1


def _is_seen(value: Any, visible: Visible) -> bool:
    if value is MISSING:
        return visible.may_be_absent
    return _TYPES[type(value)] in visible.types and (not visible.values or value in visible.values)


class _Space:
    """Every record of one kind of source, as far as some filters can tell them apart."""

    def __init__(self, record_format: RecordFormat, sides: Sequence[Filters]) -> None:
        self._format, self._budget = record_format, Budget(_MOST_STEPS)
        by_path: dict[Path, list[Field]] = defaultdict(list)
        for pattern in (pattern for side in sides for pattern in side.patterns):
            for field in pattern.fields:
                by_path[field.path].append(field)
        self._values = {
            path: _Values(path, fields, record_format, self._budget) for path, fields in by_path.items()
        }
        read = [name for name in record_format.encoded_fields if any(path[0] == name for path in by_path)]
        forms = (True, False, None) if record_format.is_base64 else (True, False)
        self._shapes = [dict(zip(read, each, strict=True)) for each in product(forms, repeat=len(read))]

    def only_in(self, first: Filters, second: Filters) -> Search:
        def boxes(shapes: Shapes) -> Iterator[Box]:
            others = self._boxes(_applied(second, shapes))
            for box in self._boxes(_applied(first, shapes)):
                yield from self._outside(box, others)

        return self._search(boxes, lambda record: first.passes(record) and not second.passes(record))

    def in_both(self, first: Filters, second: Filters) -> Search:
        def boxes(shapes: Shapes) -> Iterator[Box]:
            others = self._boxes(_applied(second, shapes))
            for box in self._boxes(_chosen(first, shapes)):
                for other in others:
                    self._budget.spend(len(box) + len(other))
                    both = box | {path: bits & box.get(path, bits) for path, bits in other.items()}
                    if all(both.values()):
                        yield both

        return self._search(boxes, lambda record: first.passes(record) and second.passes(record))

    def _search(
        self, boxes: Callable[[Shapes], Iterator[Box]], is_wanted: Callable[[Record], bool]
    ) -> Search:
        self._budget, proved = Budget(_MOST_STEPS), True
        try:
            for shapes in self._shapes:
                for box in boxes(shapes):
                    if (settled := self._settled(box)) is None:
                        continue
                    for example in self._examples(settled, shapes):
                        with suppress(EventError):
                            if is_wanted(encoded(example, self._format)):
                                return Search(example)
                    proved = False
        except TooComplexError:
            proved = False
        return Search(proved_none=proved)

    def _boxes(self, alternatives: Iterable[Alternative]) -> list[Box]:
        boxes = [{f.path: self._values[f.path].allowed_by[f] for f in fields} for fields in alternatives]
        self._budget.spend(sum(map(len, boxes)))
        return [box for box in boxes if all(box.values())]

    def _outside(self, whole: Box, others: list[Box]) -> Iterator[Box]:
        """The parts of a box that are in none of the others."""
        pending = [(whole, others)]
        while pending:
            box, others = pending.pop()
            self._budget.spend(len(box) + sum(map(len, others)))
            overlapping = [o for o in others if all(self._allowed(box, p) & bits for p, bits in o.items())]
            if not overlapping:
                yield box
                continue
            # Cutting along the box that leaves the fewest parts keeps the search small.
            cuts = min((self._cuts(box, other) for other in overlapping), key=len)
            self._budget.spend(len(box) * len(cuts))
            parts = []
            for path, bits in cuts:
                allowed = self._allowed(box, path)
                parts.append((box | {path: allowed & ~bits}, overlapping))
                box = box | {path: allowed & bits}
            pending += reversed(parts)

    def _cuts(self, box: Box, other: Box) -> list[tuple[Path, int]]:
        return [(path, bits) for path, bits in other.items() if self._allowed(box, path) & ~bits]

    def _allowed(self, box: Box, path: Path) -> int:
        return box.get(path) or self._values[path].possible

    def _settled(self, box: Box) -> Box | None:
        """The box less what no one record can have together. None if that leaves nothing."""
        needed = dict.fromkeys(path for path, bits in box.items() if not bits & _ABSENT)
        self._budget.spend(sum(len(path) ** 2 for path in needed))
        if find_clash(needed, self._format):
            return None
        if self._format.payload_field != "dynamodb" or _EVENT_NAME not in self._values:
            return box
        names = self._allowed(box, _EVENT_NAME)
        for name, lacking in DYNAMODB_LACKS.items():
            if any(path[:2] == lacking for path in needed):
                names &= ~self._values[_EVENT_NAME].equal_to(name)
        return box | {_EVENT_NAME: names} if names else None

    def _examples(self, box: Box, shapes: Shapes) -> Iterator[Record]:
        """A field with another value is a clearer example than a missing one, so it is tried first."""
        for choice in (self._settled({path: bits & ~_ABSENT or bits for path, bits in box.items()}), box):
            if choice is not None:
                self._budget.spend(10 * sum(map(len, self._values)))
                yield self._example(choice, shapes)

    def _example(self, box: Box, shapes: Shapes) -> Record:
        example: Record = {
            name: {} if is_json else "text" for name, is_json in shapes.items() if is_json is not None
        }
        for path, values in self._values.items():
            value = values.example(self._allowed(box, path))
            if value is not MISSING and shapes.get(path[0], len(path) > 1) == (len(path) > 1):
                parent = example
                for step in path[:-1]:
                    parent = parent.setdefault(step, {})
                parent[path[-1]] = value
        return example


def _applied(filters: Filters, shapes: Shapes) -> list[Alternative]:
    """A pipe with no filter has one alternative, which asks for nothing."""
    patterns = filters.applied_to(shapes)
    return [fields for pattern in patterns for fields in pattern.alternatives] if patterns else [()]


def _chosen(filters: Filters, shapes: Shapes) -> list[Alternative]:
    """Without those that Kafka and MQ apply only in part, because the payload has another form."""
    written = {fields for pattern in filters.patterns for fields in pattern.alternatives}
    return [fields for fields in _applied(filters, shapes) if fields in written or not written]
