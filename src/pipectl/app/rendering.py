"""A project's pipes as they come out for each environment, for `pipectl render` and `pipectl iam`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pipectl.app.selecting import Chosen
from pipectl.app.validation import sound_pipes
from pipectl.app.workspace import Workspace
from pipectl.manifest.rendering.assembling import by_name
from pipectl.manifest.writing import dump_yaml, manifest_document
from pipectl.model.clock import Clock
from pipectl.model.credentials import MASK, masked, reveals
from pipectl.model.errors import PipectlError
from pipectl.model.paths import format_path
from pipectl.model.pipe import Desired, Pipe
from pipectl.model.problem import ProblemsError, errors_in


class RenderedPipe(NamedTuple):
    environment: str
    pipe: Pipe

    def masked(self) -> "RenderedPipe":
        """This very object, if it holds no credential."""
        pipe, spec = self.pipe, masked(self.pipe.spec)
        tags = {key: MASK if reveals(key, text, pipe.spec) else text for key, text in pipe.tags.items()}
        is_same = (spec, tags) == (pipe.spec, pipe.tags)
        return self if is_same else self._replace(pipe=replace(pipe, spec=spec, tags=tags))

    def as_json(self) -> dict[str, Any]:
        """`tags` and `state` are always there, so that a policy need not know their defaults."""
        pipe, document = self.pipe, self._document(literal=False)
        return {
            "environment": self.environment,
            "file": pipe.origin.file,
            "metadata": {"name": pipe.name, "tags": dict(pipe.tags)},
            "spec": {"state": pipe.state} | document["spec"],
            "references": {format_path(each.path): str(each.reference) for each in pipe.references},
        }

    def as_yaml(self) -> str:
        lines = [f"{self.pipe.origin.file}, in {self.environment}"]
        lines += (
            f"{format_path(each.path)} is {'a placeholder for ' * bool(each.unresolved)}{each.reference}"
            for each in self.pipe.references
        )
        comments = "".join(f"# {line if line.isprintable() else ascii(line)}\n" for line in lines)
        return comments + dump_yaml(self._document(literal=True))

    def _document(self, *, literal: bool) -> dict[str, Any]:
        pipe = self.pipe
        document = manifest_document(
            pipe.name, pipe.spec, state=pipe.state, tags=pipe.tags, lifecycle=pipe.lifecycle, literal=literal
        )
        lifecycle = document["spec"].get("lifecycle", {})
        if ignore := [format_path(by_name(path, pipe.spec)) for path in pipe.lifecycle.ignore]:
            lifecycle["ignore"] = ignore
        if pipe.silenced:
            document["spec"]["lifecycle"] = lifecycle | {"silence": sorted(pipe.silenced)}
        return document


def rendered_pipes(each: Sequence[Desired], names: Mapping[str, Collection[str]]) -> Iterator[RenderedPipe]:
    """`names` are by environment."""
    for desired in each:
        here = desired.environment.name
        pipes = (pipe for pipe in desired.pipes.values() if not names[here] or pipe.name in names[here])
        yield from (RenderedPipe(here, pipe) for pipe in pipes)


def chosen_pipes(workspace: Workspace, chosen: Chosen, clock: Clock, *, live: bool) -> list[Desired]:
    """As `sound_pipes`. With `live`, the account, the region and the references come from AWS."""
    environments, names = chosen.environments, chosen.all_names
    if not live:
        return sound_pipes(workspace, environments, names)
    # Imported here, since the offline commands must not wait for boto3.
    from pipectl.app.references import Resolver
    from pipectl.aws.connection import connect

    connections = [connect(environment, clock) for environment in environments]
    offline = sound_pipes(workspace, [connection.environment for connection in connections], names)
    each = [Resolver(c).resolved(desired) for c, desired in zip(connections, offline, strict=True)]
    invalid = (errors for d in each for name, errors in d.invalid.items() if not names or name in names)
    if errors := errors_in(error for errors in invalid for error in errors):
        raise ProblemsError(errors)
    failures = [
        f"{environment}/{pipe.name}: {field.reference} cannot be resolved: {field.unresolved}"
        for environment, pipe in rendered_pipes(each, {each.name: names for each in environments})
        for field in pipe.unresolved
        if pipe.state != "absent"
    ]
    if failures:
        raise PipectlError("\n".join(failures))
    return each
