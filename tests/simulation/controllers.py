"""The real controller, as Kubernetes would run it: restarted after a crash, and now and then two at once."""

import sys
import threading
from math import inf

from prometheus_client import CollectorRegistry

from pipectl.app.manifests import Manifests
from pipectl.controller.environment import Context
from pipectl.controller.health import HealthMonitor
from pipectl.controller.loop import Controller
from pipectl.controller.metrics import Metrics
from simulation.repository import Remote
from simulation.scheduler import Process

INTERVAL = 15
_RESTART_SECONDS = 10
# A lease has no fencing, so a leader that has lost it may go on for a moment.
_OVERLAP_SECONDS = 4


class Log:
    """In place of structlog's logger. The judge reads it as an operator would."""

    def __init__(self, world, bound):
        self._world, self._bound = world, bound

    def bind(self, **fields):
        return Log(self._world, self._bound | fields)

    def info(self, event, **fields):
        fields = self._bound | fields
        self._world.record(" ".join([event, *(f"{k}={v}" for k, v in fields.items() if k != "commit")]))
        self._world.judge.logged(event, fields)

    warning = error = info

    def exception(self, event, **fields):
        self._world.scheduler.errors.append(sys.exception())


class Controllers:
    def __init__(self, world):
        self.process = self.leader = self.health = None
        self.since = inf  # when the leader began
        self._world = world

    def start(self, delay=0):
        if self.leader:
            return
        world = self._world
        process = self.process = Process(world.scheduler, "controller")
        process.leads_until, self.since = inf, world.now + delay
        context = Context(
            Manifests(),
            process,
            Log(world, {}),
            Metrics(CollectorRegistry()),
            may_write=lambda: world.now < process.leads_until,
        )
        leader = self.leader = Controller(Remote(world, process), context, INTERVAL)
        process.start(lambda: (process.sleep(delay), leader.run()), "controller")
        if "health" in world.uses:
            health = self.health = HealthMonitor(leader.status, context)
            process.start(lambda: health.run(threading.Event()), "health")

    def stop(self):
        if self.leader:
            self.process.is_alive, self.leader, self.since = False, None, inf

    def kill(self, process):
        process.is_alive, process.was_killed = False, True
        self._world.judge.duties.disturbed(stops_too=True)
        if process is self.process:
            self.stop()
            self.start(_RESTART_SECONDS)

    def fail_over(self):
        if old := self.leader and self.process:
            old.leads_until, self.leader = self._world.now + _OVERLAP_SECONDS, None
            old.start(lambda: (old.sleep(2 * _OVERLAP_SECONDS), setattr(old, "is_alive", False)), "end")
        self.start()

    def wake(self):
        """As a webhook does."""
        if self.leader:
            self.leader.wake()
