"""Keeps credentials out of all that is shown of an event, be it real, from a test or made up."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Any

from pipectl.events.json_values import MISSING, EventError, as_text
from pipectl.events.jsonpath import dynamic_parameters, leaves, parse_json_path, select
from pipectl.events.patterns import Field, Mismatch, PatternError, compile_pattern
from pipectl.events.records import Record, RecordFormat, format_of
from pipectl.model.credentials import (
    MASK,
    credential_paths,
    credential_values,
    credentials_in,
    masked,
    without_credentials,
    without_values,
)
from pipectl.model.paths import FieldPath, value_at, with_value
from pipectl.model.pipe import Spec


class Mask:
    """Hides the credentials of some versions of a pipe and of its events, wherever a value repeats them."""

    def __init__(self, *specs: Spec, records: Sequence[Record] = (), answers: Sequence[Any] = ()) -> None:
        """`records` are from the last spec's source, and `answers` from its enrichment."""
        self._specs, self._records, self._answers = specs, records, answers

    def __call__(self, value: Any, path: FieldPath = ()) -> Any:
        """`path` is where an event has the value, since the names on the way may give it away."""
        in_place = reduce(lambda inner, step: {step: inner}, reversed(_names(path)), value)
        return self._hidden(value, _names(path), self._credentials | credentials_in(as_text(in_place)))

    def parameter(self, path: FieldPath, value: Any) -> Any:
        """For what a dynamic parameter found."""
        return MASK if value is not None and self._is_credential_at(path, value) else self(value)

    def describe(self, mismatch: Mismatch) -> str:
        return mismatch.describe(lambda value: self(value, mismatch.field.path))

    def readable(self, record: Record) -> Record:
        """With a JSON payload parsed, as a manifest's test may give it."""
        plain = self._opened(record)
        shown: Record = self._knowing([record])(plain)
        for name in self._format.encoded_fields if self._format.is_base64 else ():
            if name in record and not isinstance(plain[name], dict | list):
                shown[name] = record[name] if shown[name] == plain[name] else self._format.encode(shown[name])
        # With a receipt handle, whoever has the right to delete can do so unseen.
        return shown | {"receiptHandle": MASK} if "receiptHandle" in shown else shown

    def record(self, record: Record) -> Record:
        """In the source's own form. A payload that hides nothing stays as it was, byte for byte."""
        shown, plain = self.readable(record), self._opened(record)
        for name in self._format.encoded_fields:
            if isinstance(payload := shown.get(name), dict | list):
                shown[name] = record[name] if payload == plain[name] else self._format.encode(payload)
        return shown

    def payload(self, record: Record) -> Any:
        return self._knowing([record])(self._opened(record)).get(self._format.payload_field)

    def text(self, text: str, records: Sequence[Record] | None) -> str:
        """For an error or an answer, which may repeat the records that it is about."""
        return text and str(self._knowing(records or ())(text))

    def _knowing(self, records: Sequence[Record]) -> "Mask":
        mask = Mask(*self._specs, records=records)
        mask._of_specs, mask._filtered_paths = self._of_specs, self._filtered_paths
        return mask

    def _hidden(self, value: Any, path: tuple[str, ...], credentials: frozenset[str]) -> Any:
        if isinstance(value, dict):
            # A field keeps a name that is a plain word, even if that word is someone's password.
            return {
                name if name.isalpha() else self._hidden(name, (), credentials): self._hidden(
                    member, (*path, name), credentials
                )
                for name, member in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._hidden(item, path, credentials) for item in value]
        if as_text(value) in credentials or path in self._filtered_paths:
            return MASK
        return without_credentials(without_values(value, credentials)) if isinstance(value, str) else value

    @cached_property
    def _format(self) -> RecordFormat:
        return format_of(self._specs[-1])

    def _opened(self, record: Record) -> Record:
        return record | {n: self._decoded(record[n]) for n in self._format.encoded_fields if n in record}

    def _decoded(self, encoded: Any) -> Any:
        """Binary data, and JSON that is nested too deep, stay as they are."""
        try:
            payload = self._format.decode(encoded)
        except EventError:
            return encoded
        return encoded if payload is MISSING else payload

    @cached_property
    def _of_specs(self) -> frozenset[str]:
        return credential_values(self._specs)

    @cached_property
    def _credentials(self) -> frozenset[str]:
        opened = [self._opened(record) for record in self._records]
        events = [*opened, *self._answers]
        found = self._of_specs.union(
            self._sent_as_credentials(events), *(credentials_in(as_text(event)) for event in events)
        )
        # Base64 hides nothing, so a payload that has a credential inside is one too.
        return found | {
            as_text(record[name])
            for record, plain in zip(self._records, opened, strict=True)
            for name in (self._format.encoded_fields if found and self._format.is_base64 else ())
            if plain.get(name) != record.get(name) and self._hidden(plain[name], (), found) != plain[name]
        }

    def _sent_as_credentials(self, events: Sequence[Any]) -> Iterator[str]:
        """What a parameter such as `Authorization: $.body.t` takes from these events."""
        for spec in self._specs:
            dynamic = dynamic_parameters(spec, "enrichment") | dynamic_parameters(spec, "target")
            for path, written in dynamic.items():
                steps = parse_json_path(written)
                for value in (select(event, steps) for event in events if steps):
                    if value is not MISSING and self._is_credential_at(path, value):
                        yield from (
                            as_text(leaf) for _, leaf in leaves([value], ()) if leaf not in (None, "")
                        )

    def _is_credential_at(self, path: FieldPath, value: Any) -> bool:
        specs = (spec for spec in self._specs if value_at(spec, path))
        return any(path in credential_paths(with_value(spec, path, as_text(value))) for spec in specs)

    @cached_property
    def _filtered_paths(self) -> set[tuple[str, ...]]:
        """The fields whose filter holds a credential. An event may have it in other case, or in pieces."""
        return {
            field.path
            for spec in (self._specs if self._of_specs else ())
            for text, shown in zip(
                *(s.get("filters", ()) for s in (spec, masked(spec, *self._specs))), strict=True
            )
            if text != shown
            for field in _masked_fields(text, shown)
        }


class NoMask(Mask):
    """For someone who has asked to see the exact values."""

    def __call__(self, value: Any, path: FieldPath = ()) -> Any:
        return value

    def parameter(self, path: FieldPath, value: Any) -> Any:
        return value


def _names(path: FieldPath) -> tuple[str, ...]:
    return tuple(step for step in path if isinstance(step, str))


def _masked_fields(text: str, shown: str) -> Sequence[Field]:
    fields: Sequence[Field] = ()
    try:
        fields = compile_pattern(text).fields
        intact = {(field.path, repr(field.clauses)) for field in compile_pattern(shown).fields}
    except PatternError:
        return fields
    return [field for field in fields if (field.path, repr(field.clauses)) not in intact]
