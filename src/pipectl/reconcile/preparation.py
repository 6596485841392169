"""What comes before the first write of a replacement: the checks of its create, and a backup pipe."""

from pipectl.aws.account import reasons_create_would_fail
from pipectl.aws.connection import Connection
from pipectl.model.live import LivePipe, Operation
from pipectl.model.pipe import backup_name
from pipectl.plan.condition import never_ran
from pipectl.plan.goal import Goal, with_live_values
from pipectl.plan.marks import read_owner
from pipectl.plan.replacements import backup_step, values_only_on
from pipectl.plan.steps import CATCH_UP_SECONDS, Finish, Step, Wait, WriteRequest
from pipectl.reconcile.observer import Observer


class Preparation:
    def __init__(self, goal: Goal, connection: Connection, observer: Observer) -> None:
        self.is_done = goal.intent != "replace"
        self.has_backup = goal.has_backup
        self.backup_deletion = WriteRequest(Operation.DELETE, {"Name": backup_name(goal.name)})
        self._goal, self._connection, self._observer = goal, connection, observer
        self._is_checked = False
        self._values: list[str] = []
        self._accepted: dict[Operation, float] = {}  # the writes to the backup, and when

    def next_step(self, old: LivePipe) -> Step | None:
        """None once `old` may be deleted."""
        goal = self._goal
        if not self._is_checked and not never_ran(old):
            spec = with_live_values(goal.spec, old.spec, goal.ignore)
            if faults := reasons_create_would_fail(self._connection, goal.name, spec):
                return Finish(
                    "failed", f"Nothing was deleted, as the new pipe would fail. {' '.join(faults)}"
                )
        self._is_checked, self._values = True, values_only_on(goal, old)
        # If this process dies after the delete, only the backup says where to start, and what a revert is.
        backup = self.read_backup()
        self.has_backup |= backup is not None  # The answer to its create may have been lost.
        step = None if never_ran(old) else backup_step(goal, old, backup)
        self.is_done = step is None
        if not isinstance(step, WriteRequest) or step.operation not in self._accepted:
            return step
        if self._connection.pipes.now() - self._accepted[step.operation] < CATCH_UP_SECONDS:
            return Wait()
        return Finish("failed", self.refusal("It does not read back with them."))

    def read_backup(self) -> LivePipe | None:
        backup = self._observer.read(backup_name(self._goal.name))
        return backup if backup and read_owner(backup.tags) == self._goal.owner else None

    def accepted(self, write: WriteRequest) -> None:
        self.has_backup, self._accepted[write.operation] = True, self._connection.pipes.now()

    def does_without_backup(self) -> bool:
        """Whether to go on when AWS refuses one. The old pipe's metrics can tell its position too."""
        is_spared = self._is_checked and not (self.is_done or self._values)
        self.is_done |= is_spared
        return is_spared

    def refusal(self, cause: str) -> str:
        """`cause`, with what it means for the replacement if it is the backup that failed."""
        if self.is_done or not self._values:
            return cause
        return (
            f"Nothing was deleted. Only the live pipe has {', '.join(self._values)}, and the backup pipe "
            f"{backup_name(self._goal.name)} could not keep that. {cause.removesuffix('.')}. "
            "Allow that pipe, or put the values in git."
        )
