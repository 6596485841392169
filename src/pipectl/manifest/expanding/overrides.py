"""An environment's override, applied to the spec and the tags as a JSON merge patch (RFC 7386)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pipectl.manifest.expanding.identity import ExpansionContext, applies
from pipectl.manifest.parsing.scalars import BLANK, is_null
from pipectl.manifest.problems import ProblemLog, named
from pipectl.model.errors import suggestion
from pipectl.model.paths import FieldPath, format_path, value_at
from pipectl.model.project import PROJECT_FILE


def override_for(manifest: dict[str, Any], context: ExpansionContext, problems: ProblemLog) -> dict[str, Any]:
    """This environment's override, in the shape of a manifest: with `spec`, `metadata.tags` or both."""
    overrides = manifest.get("overrides")
    if not isinstance(overrides, dict):
        return {}
    for name, patch in overrides.items():
        path = ("overrides", name)
        if name not in context.environments:
            _unknown_environment(name, path, context, problems)
        elif not isinstance(patch, dict) and not is_null(patch):
            fix = "Indent the fields of spec that differ under it."
            problems.error(path, "wrong-type", f"{named(path)} must be a mapping", fix)
        elif applies(manifest.get("metadata"), replace(context, environment=name)) is False:
            message = f"{named(path)} has no effect, because the pipe does not run there"
            fix = f"Add {name} to metadata.environments, or remove the override."
            problems.remark("warning", path, "unused-override", message, fix)
    if not isinstance(patch := overrides.get(context.environment), dict):
        return {}
    spec, metadata = dict(patch), {}
    if "tags" in spec:
        metadata = {"tags": spec.pop("tags")}
    elif isinstance(spec.get("metadata"), dict) and list(spec["metadata"]) == ["tags"]:
        metadata = spec.pop("metadata")
    return {part: fields for part, fields in (("metadata", metadata), ("spec", spec)) if fields}


def patched(base: Any, patch: Any, inherited: Any, path: FieldPath, problems: ProblemLog) -> Any:
    """A null for a field that the Defaults have (`inherited`) stays, to keep that default out."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(base) if isinstance(base, dict) else {}
    if path[-1] == "inputTemplate" and isinstance(base, dict):
        _check_template_merge(base, patch, path, problems)
    for key, change in patch.items():
        here, default = (*path, key), value_at(inherited, (key,))
        if change is BLANK:
            fix = "Give it a value, or write null to remove the field in this environment."
            problems.error(here, "empty-value", f"{named(here)} has no value", fix, key=True)
        elif change is not None or default is not None:
            merged[key] = patched(merged.get(key), change, default, here, problems)
        elif key in merged:
            del merged[key]
        else:
            message = f"{named(here)} removes a field that the spec does not have"
            problems.remark("warning", here, "unused-override", message, "Check its spelling, or delete it.")
    return merged


def _check_template_merge(
    base: dict[str, Any], patch: dict[str, Any], path: FieldPath, problems: ProblemLog
) -> None:
    """A patch that only changes values, or that has a null, was written to be merged. Others may not be."""
    before, after = dict(entries(base)), dict(entries(patch))
    touched = {key[:length] for key in after for length in range(len(key) + 1)}
    kept = [
        key
        for key in before
        if key not in touched and not any(key[:length] in after for length in range(1, len(key)))
    ]
    only_changes = all(key in before and before[key] != value for key, value in after.items())
    if kept and not only_changes and None not in after.values():
        names = ", ".join(map(format_path, kept[:5])) + (" and more" if kept[5:] else "")
        message = f"{named(path)} is merged into the spec's template, so the payload here also has {names}"
        fix = "Set each key that must go to null, or repeat each that stays. Text replaces a template whole."
        problems.remark("warning", path, "override-merges-template", message, fix)


def entries(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Each value that a patch replaces whole, with the way to it."""
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield from entries(member, (*path, key))
    else:
        yield path, value


def check_environments(names: Any, path: FieldPath, context: ExpansionContext, problems: ProblemLog) -> None:
    if isinstance(names, str) and "${" in names:
        message = f"{named(path)} cannot be a variable, since variables depend on the environment"
        problems.error(path, "wrong-type", message, "List the environments by name.")
    for index, name in enumerate(names) if isinstance(names, list) else ():
        if isinstance(name, str) and name not in context.environments:
            _unknown_environment(name, (*path, index), context, problems)


def _unknown_environment(name: str, path: FieldPath, context: ExpansionContext, problems: ProblemLog) -> None:
    if not problems.full:
        message = f"{PROJECT_FILE} has no environment {name[:100]}"
        problems.error(path, "unknown-environment", message, suggestion(name, context.environments), key=True)
