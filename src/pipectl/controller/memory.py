"""What the controller remembers of one account and region between passes. A restart forgets it safely."""

from collections.abc import Iterable
from dataclasses import replace

from pipectl.model.live import Live
from pipectl.model.pipe import Desired
from pipectl.plan import marks
from pipectl.plan.model import Plan
from pipectl.plan.world import Recollection, Setback, Sighting
from pipectl.reconcile.job import Outcome

_FIRST_RETRY = 30.0
_LONGEST_RETRY = 10 * 60.0  # a person who has fixed the cause should not wait long
# A pipe that git has deleted is remembered for this long, in case git asks for it again.
_SIGHTING_SECONDS = 3600


class Memory:
    def __init__(self) -> None:
        self._sightings: dict[str, Sighting] = {}
        self._reached: dict[str, object] = {}
        self._setbacks: dict[str, Setback] = {}
        self._batches: frozenset[str] = frozenset()

    def recall(self, owner: str, desired: Desired, live: Live, now: float) -> Recollection:
        """Notes which pipes are ours now, and returns what the planner cannot see."""
        wanted = {*desired.invalid, *(name for name, pipe in desired.pipes.items() if pipe.state != "absent")}
        self._sightings = {
            name: last
            for name, last in self._sightings.items()
            if name in wanted or not desired.complete or now - last.lasted_until < _SIGHTING_SECONDS
        }
        present = set(live.unreadable)
        for name, pipe in live.pipes.items():
            if marks.read_owner(pipe.tags) != owner:
                continue
            if pipe.summary.current_state != "DELETING":
                self._sightings[name] = Sighting(pipe, now, now)
                present.add(name)
            else:
                # Its tags are fresh, but its state no longer tells whether it was running.
                last = self._sightings.get(name, Sighting(pipe, now, now))
                self._sightings[name] = Sighting(replace(last.pipe, tags=pipe.tags), last.at, now)
        vanished = {name: last for name, last in self._sightings.items() if name not in present}
        return Recollection(vanished, self._reached, self._setbacks, self._batches)

    def note(self, plan: Plan) -> None:
        """Takes note of which pipes are in sync, and of the mass changes that are under way."""
        reached, setbacks = {}, {}
        for pipe in plan.pipes:
            is_synced, key = pipe.goal is None and pipe.status == "synced", pipe.desired_key
            if is_synced or self._reached.get(pipe.name) == key:
                reached[pipe.name] = key
            if pipe.name in self._setbacks and not is_synced:
                setbacks[pipe.name] = self._setbacks[pipe.name]
        self._reached, self._setbacks = reached, setbacks
        batches = {p.goal.history.batch for p in plan.unblocked if p.goal and p.action != "none"} - {""}
        is_paused = any(pipe.blocked and pipe.blocked.row.passes for pipe in plan.pipes)
        self._batches = self._batches | batches if batches or is_paused else frozenset()

    def record(self, outcomes: Iterable[Outcome], now: float) -> None:
        for outcome in outcomes:
            name, key = outcome.planned.name, outcome.planned.desired_key
            if outcome.result == "failed":
                last = self._setbacks.get(name)
                delay = (
                    min(_LONGEST_RETRY, 2 * last.delay) if last and last.desired_key == key else _FIRST_RETRY
                )
                self._setbacks[name] = Setback(key, outcome.message, delay, now + delay)
            elif outcome.result == "succeeded":
                self._setbacks.pop(name, None)
                self._reached[name] = None if outcome.planned.is_stop_alone else key
