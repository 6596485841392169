"""Hold, release and disown. The first two work with no checkout, on the account of the AWS settings."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeVar, cast

from structlog.typing import FilteringBoundLogger

from pipectl.app.environment import LiveEnvironment, Results, choose_live, closing_on_interrupt, in_each
from pipectl.app.readers import Git
from pipectl.app.workspace import Workspace, environments_to_write
from pipectl.aws.connection import DEFAULT_CONCURRENCY
from pipectl.aws.pacing import CallQueue
from pipectl.git.checkout import published_ref
from pipectl.model.clock import Clock, time_text
from pipectl.model.errors import PipectlError
from pipectl.model.live import LivePipe
from pipectl.model.pipe import BACKUP_SUFFIX
from pipectl.model.problem import ProblemsError
from pipectl.model.project import Environment
from pipectl.model.selection import Selection
from pipectl.model.tree import FileTree
from pipectl.plan import marks, reasons
from pipectl.plan.condition import stopped_outside
from pipectl.plan.consequences import what_starting_does
from pipectl.plan.model import PlannedPipe
from pipectl.plan.world import Request
from pipectl.reconcile.audit import log_request
from pipectl.reconcile.manual import ManualWriter, belongs_to, has_hotfix

_Result = TypeVar("_Result")


class PipeMessage(NamedTuple):
    environment: Environment
    pipe: str
    text: str  # what happened, in words that follow the pipe's name


class ReleasePreview(NamedTuple):
    pipe: str
    environment: Environment
    ref: str  # what was taken for git
    change: PlannedPipe | None  # what git will do to the pipe once it is released
    start: str  # what starting it will skip or replay


class Incident:
    """A glob or a tag chooses among the project's own live pipes and, for a release, the held ones."""

    def __init__(
        self,
        workspace: Workspace | None,
        environments: Sequence[str],
        selection: Selection,
        action: str,
        clock: Clock,
        log: FilteringBoundLogger,
    ) -> None:
        self.workspace, self._selection, self._action, self._log = workspace, selection, action, log
        connecting = in_each(
            environments_to_write(workspace, environments), lambda e: LiveEnvironment(e, clock), clock
        )
        self._calls = CallQueue(DEFAULT_CONCURRENCY, clock)
        self._unreached = connecting.failures
        chosen = choose_live(connecting.values, selection, self._is_eligible)
        self.pipes = [(w, n) for w in connecting.values for n in sorted(chosen.names[w.environment.name])]

    def hold(self, reason: str, seconds: float | None, *, stop: bool) -> Results[PipeMessage]:
        def act(writer: ManualWriter, where: LiveEnvironment) -> str:
            writer.read()  # AWS's answer tells its time
            until = None if seconds is None else where.now() + seconds
            hold, earlier = writer.hold(marks.Hold(reason, where.connection.caller_name, until), stop=stop)
            ending = "it is released" if hold.until is None else time_text(hold.until)
            pipe = reasons.typed(writer.name, where.environment.name) if self.workspace else writer.name
            before = f"Before, it was {earlier}\n" if earlier else ""
            cut = "The reason was too long for a tag, so its end was cut.\n" * hold.is_cut
            if earlier and not hold.states(reason):
                cut = "That hold keeps its reason, and yours is not recorded.\n"
            undo = "To end both holds" if earlier else "To undo this"
            back = f"{undo}: {reasons.release_command(pipe, start=stop)}"
            return f"is {'stopped, and ' * stop}held until {ending}.\n{cut}{before}{back}"

        return self._tell(act)

    def preview_release(self, *, start: bool) -> list[ReleasePreview]:
        def read(writer: ManualWriter, where: LiveEnvironment) -> tuple[LiveEnvironment, LivePipe]:
            return where, writer.read()

        previews, pipes = [], self._for_each(read).values
        for where, group in groupby(pipes, key=lambda pair: pair[0]):
            live = {pipe.summary.name: pipe for _, pipe in group}
            held = {name for name, pipe in live.items() if marks.HOLD in pipe.tags and not self._spares(pipe)}
            ref, changes = self._gits_changes(where, held)
            previews += [
                ReleasePreview(
                    name,
                    where.environment,
                    ref,
                    changes.get(name),
                    what_starting_does(pipe, where.environment.name) * start,
                )
                for name, pipe in live.items()
            ]
        return previews

    def release(self, *, start: bool) -> Results[PipeMessage]:
        def act(writer: ManualWriter, where: LiveEnvironment) -> str:
            # Only a name starts a pipe that git has stopped or removed.
            is_named = writer.name in self._selection.names
            applied = None if is_named else marks.read_applied(writer.read().tags)
            starts = start and (applied is None or applied.state == "running")
            before = writer.release(start=starts, spare_hotfix=not is_named)
            released = "is released" if marks.HOLD in before.tags else "had no hold"
            if self._spares(before):
                released = "keeps its hotfix's hold, which only a release by name ends"
            if starts:
                effect = what_starting_does(before, where.environment.name)
                return f"{released}, and is running. {effect}".strip()
            return f"{released}." + " It stays stopped: --start starts it." * stopped_outside(before)

        return self._tell(act)

    def disown(self) -> Results[PipeMessage]:
        def act(writer: ManualWriter, _: LiveEnvironment) -> str:
            state = writer.disown().summary.current_state
            return f"is no longer pipectl's, and is still {state}. Git must have no manifest for it."

        return self._tell(act)

    def _gits_changes(self, where: LiveEnvironment, held: set[str]) -> tuple[str, dict[str, PlannedPipe]]:
        """By what is published and not by the working tree, which may well hold the hotfix."""
        if (workspace := self.workspace) is None or workspace.fault or not held:
            return "", {}
        ref, tree, project = "this folder", cast(FileTree, workspace.tree), workspace.project
        if workspace.commit and (
            published := workspace.repository.tree_at(branch := published_ref(workspace.root))
        ):
            with suppress(ProblemsError):
                project = workspace.manifests.project(published)
                ref, tree = branch, published
        if (settings := project.environments.get(where.environment.name)) is None:
            return ref, {}
        settings = replace(settings, account=where.environment.account, region=where.environment.region)
        desired, live = where.observe(lambda _: workspace.manifests.desired(tree, project, settings), held)
        released = {
            name: replace(pipe, tags={key: value for key, value in pipe.tags.items() if key != marks.HOLD})
            for name, pipe in live.pipes.items()
            if name in held
        }
        live = replace(live, pipes={**live.pipes, **released})
        git = Git(workspace.manifests, tree, project, repository=workspace.repository)
        request = Request(frozenset(held & desired.pipes.keys()), unattended=True)
        plans = [where.plan(where.world(git, desired, live), request)] if request.names else []
        if removed := held - request.names:
            # With no name, a pipe that git lacks is seen to be removed.
            only = replace(live, pipes={name: released[name] for name in removed & released.keys()})
            world = where.world(git, replace(desired, pipes={}), only, about=removed)
            plans.append(where.plan(world, Request(unattended=True)))
        changed = (pipe for plan in plans for pipe in plan.pipes if pipe.goal and pipe.action != "none")
        return ref, {pipe.name: pipe for pipe in changed}

    def _spares(self, pipe: LivePipe) -> bool:
        return has_hotfix(pipe) and pipe.summary.name not in self._selection.names

    def _owner(self, where: LiveEnvironment) -> str | None:
        workspace = self.workspace
        return marks.owner_value(workspace.project.owner, where.environment.name) if workspace else None

    def _is_eligible(self, where: LiveEnvironment, pipe: LivePipe) -> bool:
        is_ours = belongs_to(pipe, self._owner(where)) and not pipe.summary.name.endswith(BACKUP_SUFFIX)
        is_held = self._action != "release" or marks.HOLD in pipe.tags
        return pipe.summary.name in self._selection.names or (is_ours and is_held)

    def _tell(self, act: Callable[[ManualWriter, LiveEnvironment], str]) -> Results[PipeMessage]:
        return self._for_each(
            lambda writer, where: PipeMessage(where.environment, writer.name, act(writer, where))
        )

    def _for_each(self, act: Callable[[ManualWriter, LiveEnvironment], _Result]) -> Results[_Result]:
        """All at once, since a stop takes a while. One pipe's failure keeps no other from its turn."""

        def work(where: LiveEnvironment, name: str) -> _Result | PipectlError:
            log = self._log.bind(pipe=name, action=self._action, environment=where.environment.name)
            writer = ManualWriter(
                where.connection.pipes, where.clock, name, self._owner(where), partial(log_request, log)
            )
            try:
                return act(writer, where)
            except PipectlError as error:
                return error

        results = Results[_Result]([], dict(self._unreached))
        with closing_on_interrupt():
            for (where, _), result in zip(
                self.pipes, self._calls.map(lambda pair: work(*pair), self.pipes), strict=True
            ):
                if isinstance(result, PipectlError):
                    earlier = results.failures.get(where.environment.name, "")
                    results.failures[where.environment.name] = f"{earlier}\n{result}".lstrip()
                else:
                    results.values.append(result)
        return results.or_raise()
