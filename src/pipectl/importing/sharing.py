"""Defaults and imported manifests: finding what all share, and fitting a manifest to those that apply."""

from collections.abc import Sequence
from typing import Any

from pipectl.manifest.expanding.overrides import entries
from pipectl.manifest.expanding.variables import PIPE_NAME
from pipectl.manifest.parsing.scalars import plain
from pipectl.manifest.schema.definitions import API_VERSION, NEVER_DEFAULTS
from pipectl.model.kinds import STAGES, kind_of
from pipectl.model.paths import FieldPath, value_at
from pipectl.model.references import STAGE_KINDS

Document = dict[str, Any]
_NAME = f"${{{PIPE_NAME}}}"
_PARTS: tuple[FieldPath, ...] = (("metadata", "tags"), ("spec",))


def shared_defaults(documents: Sequence[Document]) -> Document | None:
    """What every one of them says alike, or alike but for its own name."""
    first, shared = documents[0], {"apiVersion": API_VERSION, "kind": "Defaults"}
    for path, value in _settings(first) if documents[1:] else ():
        general = value.replace(first["metadata"]["name"], _NAME) if isinstance(value, str) else value
        for candidate in (value, general):
            if _may_be_default(path) and all(_says(each, path, candidate) for each in documents):
                shared = _with(shared, path, candidate)
                break
    return shared if len(shared) > 2 else None


def fitted(document: Document, inherited: Sequence[Document]) -> Document:
    """Less what each environment's Defaults already say, and with a null for what the pipe must not get."""
    original = document
    for path, value in {path: plain(v) for each in inherited for path, v in _settings(each)}.items():
        if value_at(original, path) is not None:
            if all(plain(value_at(each, path)) == value for each in inherited) and _says(
                original, path, value
            ):
                document = _without(document, path)
        elif _would_inherit(original, path):
            absent = next(
                path[:end] for end in range(2, len(path) + 1) if value_at(original, path[:end]) is None
            )
            document = _with(document, path if absent in _PARTS else absent, None)
    return document


def _settings(document: Document) -> list[tuple[FieldPath, Any]]:
    found = (entry for part in _PARTS for entry in entries(value_at(document, part) or {}, part))
    return [(path, value) for path, value in found if value != {}]


def _may_be_default(path: FieldPath) -> bool:
    if path[0] == "metadata":
        return True
    is_stage_field = path[1] in STAGES and path[2] in (*NEVER_DEFAULTS, "type")
    return not is_stage_field and path[1] not in (*NEVER_DEFAULTS, "lifecycle")


def _says(document: Document, path: FieldPath, default: Any) -> bool:
    value = default.replace(_NAME, document["metadata"]["name"]) if isinstance(default, str) else default
    # An override that removes or replaces the block around it is easier to follow beside the value.
    overrides = document.get("overrides", {}).values() if path[0] == "spec" else ()
    is_overridden = any(path[1] in patch and path[1] not in STAGES for patch in overrides)
    return bool(value_at(document, path) == value) and not is_overridden


def _would_inherit(document: Document, path: FieldPath) -> bool:
    stage = next((stage for stage in STAGES if path[:2] == ("spec", stage)), None)
    if stage is None:
        return path[:2] != ("spec", "lifecycle")
    if stage not in document["spec"] or path[2] == "type":
        return False
    fields = document["spec"][stage]
    # Variables in an ARN hold no colon, so its kind can be told as it is written.
    kind = kind_of(stage, {stage: {"type": _told_by(fields["arn"]), **fields}})
    return kind is None or path[2] in kind.shape.members


def _told_by(reference: str) -> str | None:
    return STAGE_KINDS.get(reference[2:].partition(":")[0])


def _with(root: Any, path: FieldPath, value: Any) -> Any:
    """Unlike `with_value`, it keeps a null."""
    return {**(root or {}), path[0]: _with((root or {}).get(path[0]), path[1:], value)} if path else value


def _without(root: Any, path: FieldPath) -> Any:
    inner = _without(root[path[0]], path[1:]) if path[1:] else {}
    return {
        key: inner if key == path[0] else member for key, member in root.items() if inner or key != path[0]
    }
