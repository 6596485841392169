"""Time and threads, made up. One task runs at a time, and only the seed decides which."""

import heapq
import itertools
from math import inf

from greenlet import GreenletExit, getcurrent, greenlet

from pipectl.model.clock import Clock

START = 1_800_000_000.0
# A loop that rests for this long has nothing urgent to do.
_REST_SECONDS = 3


class Task(greenlet):
    __slots__ = ("alarm", "process")


class Scheduler:
    def __init__(self, random):
        self.random = random
        self.now = self.last_activity = START
        self.errors = []
        self._alarms, self._serial = [], itertools.count()
        self._parked, self._resting, self._tasks = {}, {}, {}
        self._main = getcurrent()

    def spawn(self, process, work):
        def run():
            try:
                work()
            except Exception as error:
                self.errors.append(error)
            finally:
                del self._tasks[task]

        task = Task(run, self._main)
        task.process, self._tasks[task] = process, None
        self._set_alarm(task, self.now)

    def block(self, is_over, seconds, *, resting=False, changed=None):
        """Parks the calling task until `is_over()`, or for `seconds`.

        A resting loop oversleeps while the world is quiet, or most of the run would go into idle passes.
        With the condition `changed`, `is_over` is not asked until that has been notified.
        """
        task = getcurrent()
        if not task.process.is_alive:
            raise GreenletExit
        due = self.now + max(0.0, seconds)
        if resting:
            self._resting[task], due = due, max(due, 2 * self.now - self.last_activity)
        self._set_alarm(task, due)
        if changed:
            waiting = vars(changed).setdefault("tasks", {})
            waiting[task] = is_over
            changed.notify = changed.notify_all = lambda: self._parked.update(waiting)
        elif is_over:
            self._parked[task] = is_over
        self._main.switch()
        if changed:
            del waiting[task]

    def stir(self):
        """Something has happened, so the loops that overslept wake when they asked to."""
        self.last_activity = self.now
        for task, due in self._resting.items():
            self._set_alarm(task, max(due, self.now))
        self._resting = {}

    def run(self, seconds, until=None):
        end = self.now + seconds
        self._wake()
        while self._alarms and self._alarms[0][0] <= end:
            due, _, serial, task = heapq.heappop(self._alarms)
            if task.alarm != serial or not task.process.is_alive:
                continue
            self.now, task.alarm = max(self.now, due), None
            self._parked.pop(task, None)
            self._resting.pop(task, None)
            task.switch()
            self._wake()
            if until and until():
                return
        self.now = end

    def close(self):
        for task in list(self._tasks):
            task.process.is_alive = False
        for task in list(self._tasks):
            task.throw()

    def _wake(self):
        for task in [task for task, is_over in self._parked.items() if is_over()]:
            del self._parked[task]
            self._resting.pop(task, None)
            self._set_alarm(task, self.now)

    def _set_alarm(self, task, due):
        task.alarm = next(self._serial)
        if due < inf:
            heapq.heappush(self._alarms, (due, self.random.random(), task.alarm, task))


class Process(Clock):
    """One run of pipectl, and its clock. Once it is killed, none of its tasks runs again."""

    def __init__(self, scheduler, role):
        self.role = role
        self.is_alive, self.was_killed = True, False
        self.born = scheduler.now
        self.commits = []  # those that it has worked from, the newest last
        self.hotfix, self.is_saved_plan = None, False  # what a laptop was told to do
        self._scheduler = scheduler

    def now(self):
        return self._scheduler.now

    monotonic = now

    def sleep(self, seconds):
        # A float this large cannot count smaller steps, and a loop that sleeps must get somewhere.
        self._scheduler.block(None, max(seconds, 1e-5))

    def wait(self, event, seconds):
        if not event.is_set():
            self._scheduler.block(event.is_set, seconds, resting=seconds >= _REST_SECONDS)
        return event.is_set()

    def start(self, work, name):
        self._scheduler.spawn(self, work)

    def join(self, futures, seconds=None):
        left = [future for future in futures if not future.done()]

        def are_done():
            while left and left[-1].done():
                left.pop()
            return not left

        if left:
            self._scheduler.block(are_done, inf if seconds is None else seconds)

    def wait_for(self, changed, is_so, seconds=None):
        end = inf if seconds is None else self.now() + seconds
        while not is_so() and self.now() < end:
            self._scheduler.block(is_so, max(end - self.now(), 1e-5), changed=changed)
        return bool(is_so())
