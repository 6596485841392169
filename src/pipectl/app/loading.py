"""Loads the manifests on a second core, for a command that keeps the first busy reading AWS."""

import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection

from pipectl.app.workspace import Workspace
from pipectl.model.pipe import Desired
from pipectl.model.project import Environment

Load = Callable[[Environment], Desired]


def loader(workspace: Workspace | None, names: Collection[str]) -> Load:
    """Gives an environment's manifests, checked for a plan of `names`, or of all. Any thread may call it."""
    if workspace is None:
        return lambda environment: Desired(environment, {})
    return partial(workspace.to_plan, names=names)


@contextmanager
def loader_on_second_core(workspace: Workspace | None, names: Collection[str]) -> Iterator[Load]:
    """The same, in a child process where that can be.

    Only a fork will do: a new interpreter would import from the current folder, which may be under review.
    """
    here = loader(workspace, names)
    forked = _fork(workspace, here) if workspace else None
    if forked is None:
        yield here
        return
    child, channel = forked
    lock = threading.Lock()

    def in_child(environment: Environment) -> Desired:
        with lock, suppress(EOFError, OSError):
            channel.send(environment)
            desired: Desired = channel.recv()
            return desired
        # The child has ended. If a fault ended it, the same one is raised here.
        return here(environment)

    try:
        yield in_child
    finally:
        child.kill()
        child.join()


def _fork(workspace: Workspace, load: Load) -> tuple[multiprocessing.process.BaseProcess, Connection] | None:
    """None where a fork is not safe, or the system has no room for one."""
    if sys.platform != "linux" or threading.active_count() > 1:
        return None
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=_serve, args=(workspace, load, theirs, ours))
    with theirs, suppress(OSError):
        child.start()
        return child, ours
    return None


def _serve(workspace: Workspace, load: Load, channel: Connection, parents_end: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # With this closed, the channel ends when the parent does, however that dies.
    parents_end.close()
    with suppress(Exception):
        # Parsing needs no account, so it need not wait for STS.
        workspace.manifests.parsed(workspace.tree, workspace.project.paths, workspace.project.exclude)
        while True:
            channel.send(load(channel.recv()))
