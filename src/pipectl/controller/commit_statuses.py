"""Marks each commit on GitHub or GitLab with how far it has got in each environment."""

import queue
import threading
from math import inf

from structlog.typing import FilteringBoundLogger

from pipectl.controller.events import PassResult
from pipectl.forge.client import ForgeError
from pipectl.forge.statuses import CommitStatuses, Status
from pipectl.model.clock import time_text
from pipectl.plan.model import ROLLOUT_HALTED, ROLLOUT_WAITING
from pipectl.report.text import counted
from pipectl.status.model import EnvironmentStatus


class CommitMarker:
    """Sends on a thread of its own, so that a slow GitHub or GitLab delays no pass."""

    def __init__(self, statuses: CommitStatuses, log: FilteringBoundLogger) -> None:
        self._statuses = statuses
        self._log = log
        self._newest: dict[str, tuple[str, Status, str, str]] = {}
        self._due: queue.Queue[str] = queue.Queue()
        threading.Thread(target=self._send, name="commit-statuses", daemon=True).start()

    def record(self, result: PassResult) -> None:
        name, commit = result.status.environment.name, result.revision.commit
        self._newest[name] = (commit, *_mark(result.status, commit), result.revision.ref)
        self._due.put(name)

    def flush(self) -> None:
        self._due.join()

    def _send(self) -> None:
        while True:
            name = self._due.get()
            commit, mark, description, ref = self._newest[name]
            try:
                self._statuses.set(commit, name, mark, description, ref)
            except ForgeError as error:  # The next pass asks for it again.
                self._log.warning("commit status not set", environment=name, error=str(error))
            finally:
                self._due.task_done()


def _mark(status: EnvironmentStatus, commit: str) -> tuple[Status, str]:
    """Counts only, since more people can read a repository than may see its account's errors."""
    # What happens to a pipe after its commit was applied is for the alerts to tell.
    if status.applied_commit == commit:
        return "applied", ""
    left = status.left_of_commit()
    if status.error:
        return "failed", "the controller cannot finish a pass"
    if errors := status.errors():
        return "failed", f"{counted(len(errors), 'error')} in the manifests"
    if left["failed"]:
        return "failed", counted(left["failed"], "pipe")
    blockers = [p.planned.blocked for p in status.pipes if p.planned.blocked and p.planned.cause != "drift"]
    # Those that pass in a moment are counted as pending already.
    waiting = [each for each in blockers if each.status == "pending" and not each.row.passes]
    if halted := [each for each in blockers if each.code == ROLLOUT_HALTED]:
        return "failed", f"{counted(len(halted), 'pipe')} halted. {_gist(halted[0].message)}"
    if left["pending"] or status.busy:
        return "pending", ""
    if waiting and len(waiting) >= left["blocked"]:
        last = max(waiting, key=lambda each: each.until or inf)
        end = f" until {time_text(last.until)}" * bool(last.until)
        # Only a rollout's reason is known to name no resource.
        why = _gist(last.message) if last.code == ROLLOUT_WAITING else f"{last.row.title}."
        return "pending", f"{counted(len(waiting), 'pipe')} waiting{end}. {why}"
    return "blocked", f"{counted(left['blocked'] - len(waiting), 'pipe')} waiting for a person"


def _gist(message: str) -> str:
    """The first sentence of a rollout's reason. The rest may quote AWS."""
    return message.partition(". ")[0].removesuffix(".") + "."
