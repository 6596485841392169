"""One pipe as AWS has it, for the commands that look at its events."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pipectl.app.workspace import Workspace, chosen_environments
from pipectl.aws.connection import Connection, connect
from pipectl.events.envelopes import iso_time
from pipectl.events.journey import CompiledPipe
from pipectl.model.clock import Clock
from pipectl.model.errors import PipectlError, no_such_pipe
from pipectl.model.live import LivePipe
from pipectl.model.pipe import Pipe, WholeFile
from pipectl.plan import marks
from pipectl.plan.condition import may_hide_patterns
from pipectl.plan.reasons import typed


@dataclass(frozen=True)
class OpenPipe:
    connection: Connection
    clock: Clock
    live: LivePipe
    in_project: bool

    @property
    def name(self) -> str:
        return self.live.summary.name

    @property
    def typed(self) -> str:
        """As a command line names it."""
        return typed(self.name, self.connection.environment.name) if self.in_project else self.name

    @cached_property
    def compiled(self) -> CompiledPipe:
        """Raises PipectlError."""
        pipe = Pipe(self.name, self.live.spec, WholeFile(""))
        return CompiledPipe(pipe, self.connection.environment, lambda: iso_time(self.clock.now()))

    @property
    def hides_patterns(self) -> bool:
        """Whether it may have filters or templates that its key keeps from us."""
        applied = marks.read_applied(self.live.tags)
        return may_hide_patterns(self.live) and (applied is None or applied.has_patterns)

    def cautions(self, while_stopped: str) -> list[str]:
        """For someone about to send it events. `while_stopped` is what they then do."""
        hold, state = marks.read_hold(self.live.tags, self.clock.now()), self.live.summary.current_state
        stopped = f"The pipe is {state}. The events will {while_stopped}."
        return [f"The pipe is {hold}"] * bool(hold) + [stopped] * (state != "RUNNING")


def open_pipe(workspace: Workspace | None, environments: Sequence[str], name: str, clock: Clock) -> OpenPipe:
    chosen = chosen_environments(workspace, environments)
    if len(chosen) > 1:
        raise PipectlError(f"Choose one environment with --env: {', '.join(each.name for each in chosen)}.")
    connection = connect(chosen[0], clock)
    if (live := connection.pipes.describe(name)) is None:
        raise no_such_pipe(name, (summary.name for summary in connection.pipes.summaries()))
    return OpenPipe(connection, clock, live, workspace is not None)
