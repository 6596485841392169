"""Takes one pipe toward its goal: read, choose a step, write, and again until it has to wait."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from pipectl.aws.connection import Connection
from pipectl.aws.errors import AwsError
from pipectl.model.clock import Clock
from pipectl.model.credentials import scrubbed
from pipectl.model.live import LivePipe, Operation
from pipectl.model.pipe import Spec
from pipectl.plan.condition import has_read_nothing, never_ran, run_state
from pipectl.plan.gaps import replays_that_fill
from pipectl.plan.goal import Goal
from pipectl.plan.model import PlannedPipe
from pipectl.plan.positions import read_until
from pipectl.plan.reasons import try_doctor
from pipectl.plan.replacements import restoring_goal
from pipectl.plan.role_steps import RoleRequest
from pipectl.plan.roles import role_only_step
from pipectl.plan.steps import Finish, Progress, Step, Wait, WriteRequest, looks_like_role_trouble, next_step
from pipectl.reconcile.observer import Observer
from pipectl.reconcile.preparation import Preparation
from pipectl.reconcile.roles import RoleWork

# IAM takes some seconds to spread a new role. These add up to a little over a minute.
_ROLE_DELAYS: tuple[float, ...] = (2, 5, 10, 20, 30)
_ERROR_DELAYS = (0.2, 0.5, 1, 2, 5, 10, 20, 30)
_MOST_THROTTLES = 30


@dataclass(frozen=True)
class Write:
    """One call that changes something, whatever came of it."""

    planned: PlannedPipe
    call: WriteRequest | RoleRequest
    error: str | None
    is_first: bool = False


@dataclass(frozen=True)
class Outcome:
    planned: PlannedPipe
    result: str  # succeeded, failed, skipped or interrupted
    message: str = ""
    wrote: bool = False
    replays: tuple[str, ...] = ()  # the commands that fill the gaps which it leaves in a stream

    @property
    def is_news(self) -> bool:
        """An update of pipectl's own tags alone is routine, unless it failed."""
        return self.planned.action != "none" or self.result == "failed"


@dataclass(frozen=True)
class Tools:
    connection: Connection
    observer: Observer
    clock: Clock
    may_write: Callable[[], bool]
    on_write: Callable[[Write], None]


class Job:
    def __init__(self, planned: PlannedPipe, goal: Goal, tools: Tools) -> None:
        self.planned = planned
        self.goal = goal
        self.progress = Progress(predecessor=planned.predecessor)
        self.not_before = 0.0
        self.awaits_transition = False
        self.is_fallback = self.is_writing_to_pipes = False
        self.setback = ""  # why it is trying again
        self._tools = tools
        self._pipes = tools.connection.pipes
        self._live: LivePipe | None = None
        self._role_delays = list(_ROLE_DELAYS)
        self._error_delays = list(_ERROR_DELAYS)
        self._throttles = 0
        self._began = self._pipes.now()
        self._has_written = False
        self._preparation = Preparation(goal, tools.connection, tools.observer)
        self._role = goal.role and RoleWork(goal, goal.role, tools.observer.roles, tools.clock)
        self._failure_to_undo = ""

    @property
    def is_restoring(self) -> bool:
        """The new pipe of a replacement could not be created, and the old one is being put back."""
        return bool(self._failure_to_undo)

    @property
    def needs_other_services(self) -> bool:
        """Whether its next step may wait for IAM or for the checks of a replacement. A stop comes first."""
        stops_first = self.planned.ends and Operation.STOP not in self.progress.tried
        return bool(self._role or not self._preparation.is_done) and not (
            stops_first and self.goal.keeps_a_pipe
        )

    @property
    def how_to_finish(self) -> str:
        if not self._has_deleted_the_old_pipe() or self.progress.accepted(Operation.CREATE):
            return "Apply again to finish."
        return f"There is no pipe {self.goal.name} now. Apply again, with the same --approve, to create it."

    @property
    def verb(self) -> str:
        """What it is waiting for the pipe to do."""
        begun = [sent.operation for sent in self.progress.sent if sent.operation.starts_transition]
        return begun[-1].name.lower() if begun else "get its role" if self._role else "settle"

    def advance(self) -> Outcome | None:
        """None while there is more to do."""
        self.awaits_transition = False
        try:
            finish = self._take_steps()
        except AwsError as error:
            if error.throttled and self._throttles < _MOST_THROTTLES:
                # The pacer sets the wait. Until the next pass would be far too long for a stop.
                self._throttles += 1
                return self.advance()
            finish = self._after_error(error)
        if finish is None:
            return None
        if finish.may_pass and self._role_delays:
            self._pause(self._role_delays, finish.message)
            self.progress = replace(self.progress, sent=())
            return None
        return self._ended(finish)

    def _ended(self, finish: Finish) -> Outcome | None:
        """None if it goes on, to put the old pipe back."""
        result, message, old = finish.result, self._scrubbed(finish.message), self.progress.predecessor
        is_missing = self._is_missing()
        is_lost = result == "failed" and is_missing and self._has_deleted_the_old_pipe()
        if is_lost and old and not self.is_restoring:
            self._failure_to_undo = message.removesuffix(".")
            reached = min(read_until(old, self._pipes.now()), self.planned.behind_from)
            ran = run_state((self.progress.first or old).summary) == "running"
            self.goal = restoring_goal(self.goal, old, self._live, reached, ran=ran)
            self.progress, self._error_delays = Progress(predecessor=old), list(_ERROR_DELAYS)
            return None
        if self.is_restoring:
            undone = (
                f"There is no pipe {self.goal.name} now, and the old one could not be put back: {message}"
            )
            undone = "The old pipe was put back" if result == "succeeded" else undone
            result, message = "failed", f"{self._failure_to_undo}. {undone}"
        if result == "failed" and self.goal.keeps_a_pipe:
            message = f"{message.removesuffix('.')}. {try_doctor(self.goal.name)}"
        if self._preparation.has_backup and not is_missing and self._tools.may_write():
            # If this fails, a later plan finds the backup and deletes it.
            with suppress(AwsError):
                self._write(self._preparation.backup_deletion, self._pipes.wait_for_turn())
        where = self._tools.connection.environment.name
        old = self.progress.predecessor if self.goal.creates else self.progress.first
        filled = (
            replays_that_fill(self.planned, old, where, self._began, self._pipes.now())
            if result == "succeeded"
            else ()
        )
        return Outcome(self.planned, result, message, self._has_written, tuple(filled))

    def _is_missing(self) -> bool:
        """Whether there is no pipe that could run, as far as the last read and the last write tell."""
        if (live := self._live) is None or never_ran(live):
            return True
        return self.verb == "delete" and not live.summary.failed

    def _has_deleted_the_old_pipe(self) -> bool:
        old = self.progress.predecessor
        deleted = Operation.DELETE in self.progress.tried or self.is_restoring
        return deleted and old is not None and not has_read_nothing(old)

    def _take_steps(self) -> Finish | None:
        while self._tools.may_write():
            # Any wait for throttling comes before the read, so that the write follows it at once.
            ticket = self._pipes.wait_for_turn()
            step = self._next_step()
            if isinstance(step, Wait | Finish):
                self.awaits_transition = self._live is not None and self._live.summary.in_transition
                return step if isinstance(step, Finish) else None
            # Set before the last check, so that a job which overtakes this one sees either.
            self.is_writing_to_pipes = isinstance(step, WriteRequest)
            try:
                if not self._tools.may_write():
                    break
                if isinstance(step, RoleRequest):
                    self._write(step, ticket)
                    continue
                self._send(step, ticket)
            finally:
                self.is_writing_to_pipes = False
            if step.last:
                return Finish("succeeded")
            if step.operation.starts_transition:
                self.awaits_transition = True
                break
        return None

    def _next_step(self) -> Step | RoleRequest:
        if self.goal.after and not self.progress.tried and (obstacle := self._old_pipes_in_the_way()):
            return obstacle
        if self.goal.follows and not (self.progress.tried or self._tools.observer.read(self.goal.follows)):
            return Finish("skipped", f"{self.goal.follows}, which is to take over from it, is not there.")
        self._live = self._tools.observer.read(self.goal.name)
        if self.goal.has_backup and self.progress.predecessor is None:
            self.progress = replace(self.progress, predecessor=self._preparation.read_backup())
        if self.goal.intent == "role-only":
            step: Step = role_only_step(self.goal, self._live, self.progress, self._pipes.now())
        else:
            step = next_step(self.goal, self._live, self.progress, self._pipes.now())
        if self._role and self._role.is_due_before(step, self._live):
            role_step = self._role.next_step(self._live, self._pipes.now())
            self.not_before = self._role.ready_at or 0
            return role_step or self._next_step()
        if isinstance(step, WriteRequest) and self._live and self._is_preparing:
            # That takes several calls, so the pipe is read again before it is written to.
            return self._preparation.next_step(self._live) or self._next_step()
        return step

    @property
    def _is_preparing(self) -> bool:
        """A pipe that git stops is stopped before anything is prepared."""
        live = self._live
        stops_first = live and self.goal.state == "stopped" and live.summary.current_state == "RUNNING"
        is_stop_refused = Operation.STOP in self.progress.refused
        return bool(live and not self._preparation.is_done and (is_stop_refused or not stops_first))

    def _old_pipes_in_the_way(self) -> Step | None:
        for old in filter(None, map(self._tools.observer.read, self.goal.after)):
            if old.summary.source != self.goal.spec["source"]["arn"]:
                continue
            if old.summary.in_transition:
                return Wait()
            if old.summary.current_state != "STOPPED" and not never_ran(old):
                return Finish("skipped", f"{old.summary.name}, which it follows, has not stopped.")
        return None

    def _write(self, call: WriteRequest | RoleRequest, ticket: int) -> None:
        write, self._has_written = Write(self.planned, call, None, not self._has_written), True
        try:
            if isinstance(call, WriteRequest):
                self._pipes.write(call.operation, call.arguments, ticket)
            elif self._role:
                self._role.send(call)
        except AwsError as error:
            self._tools.on_write(replace(write, error=self._scrubbed(str(error))))
            raise
        self._tools.on_write(write)

    def _send(self, call: WriteRequest, ticket: int) -> None:
        if self._is_preparing:
            try:
                self._write(call, ticket)
                self._preparation.accepted(call)
            except AwsError as error:
                if error.temporary or error.ends_all_calls or not self._preparation.does_without_backup():
                    raise
            return
        try:
            self._write(call, ticket)
        except AwsError as error:
            if error.may_have_acted:
                self._note_attempt(call)
            if not call.optional or error.ends_all_calls or (error.temporary and self._error_delays):
                raise
            self.progress = replace(self.progress, refused=self.progress.refused | {call.operation})
            return
        self._note_attempt(call)
        self.progress = replace(
            self.progress, sent=(*self.progress.sent, call), last_sent_at=self._pipes.now()
        )
        if call.last and self._live:
            self._tools.observer.remember(
                replace(self._live, tags={**self._live.tags, **call.arguments["tags"]})
            )

    def _note_attempt(self, call: WriteRequest) -> None:
        before, old = self.progress, self.progress.predecessor
        deleted = self._live if call.operation == Operation.DELETE and self.goal.keeps_a_pipe else None
        # A create that failed knows no more than the pipe that it was made from.
        if deleted and not (old and never_ran(deleted) and not never_ran(old)):
            old = deleted
        tried = before.tried | {call.operation}
        self.progress = replace(before, first=before.first or self._live, tried=tried, predecessor=old)

    def _after_error(self, error: AwsError) -> Finish | None:
        if (error.temporary or error.code == "NotFoundException") and self._error_delays:
            self._pause(self._error_delays, str(error))
        elif (
            error.code == "ValidationException" and looks_like_role_trouble(str(error)) and self._role_delays
        ):
            self._pause(self._role_delays, str(error))
        else:
            return Finish("failed", self._preparation.refusal(str(error)))
        return None

    def _pause(self, delays: list[float], setback: str) -> None:
        self.not_before = self._tools.clock.monotonic() + delays.pop(0)
        self.setback = self._scrubbed(setback)

    def _scrubbed(self, text: str) -> str:
        return scrubbed(text, self._specs())

    def _specs(self) -> Iterable[Spec]:
        seen = (self._live, self.progress.first, self.progress.predecessor)
        return [self.goal.spec, *(pipe.spec for pipe in seen if pipe)]
