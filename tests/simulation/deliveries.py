"""The part of the judge that hears of events which were skipped, repeated or given up on."""

from math import inf

from simulation.project import BACKUP
from simulation.promises import Promise
from simulation.traffic import passing

FACT_AGE = 6 * 60  # how old a reading of another resource may be
_LONGEST_REPLAY = 75 * 60 + 5 * 60  # with a margin for the events being minutes apart


class Deliveries:
    def __init__(self, world, judge):
        self._world, self._judge = world, judge

    def placed(self, reader):
        """A pipe has begun to read a stream. Did it go on from where the one before it got to?"""
        write, setup = reader.creation, reader.setup
        if write is None or reader.key[1].endswith(BACKUP):
            return
        others = [each for each in reader.source.readers if each is not reader and each.reached is not None]
        others = [each for each in others if each.creation and not each.key[1].endswith(BACKUP)]
        namesakes = [each for each in others if each.key == reader.key]
        old_names = (each for each in others if self._hands_over(each, reader))
        earlier = namesakes or sorted(old_names, key=lambda each: each.reached)
        if not earlier or not passing(setup.kinds) or (namesakes and not write.could_know):
            return
        old, times = earlier[-1], reader.source.times
        if not namesakes and self._judge.pasts[old.key].touched_at > 0:
            return
        how = self._how_it_follows(old, reader)
        past = self._judge.pasts[reader.key]
        said = {code for at, code in past.said if at >= write.at - 300}
        wish = write.process.commits[-1].project.wanted.get(reader.key)
        was_told = any(at >= old.ran_until - 300 and code == "backlog-left" for at, code in past.said)
        if old.ended_by == "replacement" and wish and wish.source != setup.source and was_told:
            return  # It is put back, and the plan of its move said what that does to its old source.
        if reader.cursor > old.reached and write.approved.isdisjoint({"position-lost", "starts-at-latest"}):
            is_behind = times[old.reached] < min(write.at, old.ran_until) - 15 * 60
            if not (is_behind and not self._lag_could_be_read(write, old)):
                cause = f"skipped events {how}" + ", when it was far behind" * (
                    is_behind and setup.position == "AT_TIMESTAMP"
                )
                self._judge.breach(
                    Promise.NO_LOSS, cause, reader.key, f"events {old.reached} to {reader.cursor - 1}"
                )
        if reader.cursor < old.reached - 1 and write.process.is_alive:
            is_short = (
                "position-resumed" in said
                and times[old.reached - 1] - times[reader.cursor] <= _LONGEST_REPLAY
            )
            if not is_short and write.approved.isdisjoint(
                {"position-replayed", "position-resumed", "long-replay"}
            ):
                self._judge.breach(
                    Promise.NO_REPLAY,
                    f"repeated events {how}",
                    reader.key,
                    f"events {reader.cursor} to {old.reached - 1}",
                )

    def _hands_over(self, old, new):
        """A pipe that git has stopped or removed, whose stream and target a new one takes."""
        wish = new.creation.version.project.wanted.get(old.key)
        is_leaving = wish is None or wish.state != "running"
        is_kept = not old.is_gone and self._judge.is_ours(old.key) and not old.is_running
        return (
            is_leaving
            and is_kept
            and old.creation.at < new.creation.at - 1
            and old.setup.target == new.setup.target
        )

    def _how_it_follows(self, old, new):
        if old.key != new.key:
            is_removed = old.key not in new.creation.process.commits[-1].project.wanted
            return "in a rename" if is_removed else "after the pipe that git stopped"
        if old.ended_by == "replacement":
            return "in a replacement"
        who = "a person" if old.ended_by == "person" else "git"
        return f"after a delete by {who}, under the {new.creation.process.role}"

    def _lag_could_be_read(self, write, old):
        is_steady = self._judge.metrics_changed_at < 0 and not self._judge.was_denied(write, "cloudwatch")
        return is_steady and old.source.name.startswith("stream")

    def skipped(self, reader, events, write):
        if write and write.process and not write.may_gap and passing(reader.setup.kinds):
            heals = self._judge.pasts[reader.key].changed_at < write.at
            cause = f"missed events in {'a heal' if heals else 'an update'}"
            self._judge.breach(Promise.NO_LOSS, cause, reader.key, f"events {events[0]} to {events[-1]}")

    def discarded(self, reader, events):
        """A pipe with few retries and no dead-letter queue has given up on these."""
        write, missing = (
            reader.creation,
            self._world.aws.missing.get((reader.key[0], reader.setup.target), inf),
        )
        is_as_created = write and write is reader.last_write and self._judge.pasts[reader.key].touched_at < 0
        is_known = (
            is_as_created and reader.setup.letters == "none" and missing < write.process.born - FACT_AGE
        )
        is_excused = "cannot-deliver" in self._judge.approvals.of(reader.key) or self._world.faults.since(
            0, ["sqs"], "denies"
        )
        if is_known and not is_excused:
            self._judge.breach(
                Promise.NO_LOSS, "started a pipe that discards all it reads", reader.key, f"event {events[0]}"
            )

    def lacks_permission(self, reader):
        is_by_hand = self._judge.pasts[reader.key].touched_at > 0
        if reader.setup.role == "managed" and reader.is_running and not is_by_hand:
            self._judge.breach(Promise.NO_LOSS, "left a running pipe without a permission", reader.key)
