"""Sends a pipe's dead letters on again. A letter is deleted only once nothing of it can be lost."""

from collections.abc import Callable
from dataclasses import replace

from pipectl.app.dead_letters import PipeLetters
from pipectl.app.sending import FAILURES_IN_A_ROW, Sender
from pipectl.aws.dead_letters import FASTEST_MOVE
from pipectl.aws.errors import AwsError
from pipectl.events.masking import Mask
from pipectl.events.records import Record
from pipectl.model.errors import PipectlError
from pipectl.report.dead_letters import source_queue_text
from pipectl.report.text import counted
from pipectl.status.dead_letters import DeadLetters, Letter, Redriven, SourceQueue

Progress = Callable[[int], None]  # given how many more are done


class Redrive:
    """`discard` lets go of events that today's filters drop, and of records that the stream has lost."""

    def __init__(self, letters: PipeLetters, rate: int, *, discard: bool) -> None:
        self.result = Redriven()
        self._letters, self._pipe, self._rate, self._discard = letters, letters.pipe, rate, discard


class QueueRedrive(Redrive):
    """By SQS's own task, which moves every message and can neither pick nor edit one."""

    _has_filters = False  # whether any pipe that would get a message has

    def prepare(self, limit: int, on_progress: Callable[[str], None]) -> DeadLetters:
        letters, queue, source = self._letters, self._letters.queue, self._pipe.live.summary.source
        if (move := queue.latest_move()) and move.is_running:
            raise PipectlError(f"SQS is moving these letters already, and has moved {move.moved:,}.")
        if harm := letters.harm_of_a_look():
            count = queue.queue.messages
            found = DeadLetters(queue.arn, count, remarks=(f"They were not read: {harm}",), unseen=count)
        else:
            found = letters.look(limit, on_progress, whole=True)
        records = {source: [event.record for letter in found.letters for event in letter.events]}
        # What was not read may be any queue's.
        records |= {arn: [] for arn in queue.source_queues() if arn != source and found.unseen}
        for record in found.others:
            records.setdefault(record["eventSourceARN"], []).append(record)
        pipes = list(self._pipe.connection.pipes.summaries())
        for arn, its in records.items():
            dropped = {each.name: self._dropped_by(each.name, its) for each in pipes if each.source == arn}
            self.result.queues.append(SourceQueue(arn, len(its), dropped))
        return found

    def size(self, found: DeadLetters) -> int:
        """Nothing, where none of the messages can be this pipe's."""
        mine = len(found.letters) + found.unseen
        return mine and mine + len(found.others)

    def refusal(self, found: DeadLetters) -> str:
        """A queue deletes what the filters drop, so a move can be the end of an event."""
        if found.pointers and self.size(found):
            return (
                f"The queue also holds {counted(found.pointers, 'letter')} of stream pipes, which SQS would "
                "take along and has no queue to return to. Redrive those pipes first."
            )
        if self._discard or not self.size(found):
            return ""
        for name, count in (pair for queue in self.result.queues for pair in queue.dropped.items()):
            if count is None:
                return (
                    f"The filters of {name} cannot be read, and it would delete what they drop. That takes "
                    "pipes:DescribePipe, and kms:Decrypt if it has a key. Grant them, or pass --discard."
                )
            if count:
                return (
                    f"Today's filters drop {count:,} of these messages, so the pipe {name} would delete them "
                    "undelivered. Widen the filters, or pass --discard."
                )
        if found.unseen and self._has_filters:
            return (
                f"SQS moves every message, and {found.unseen:,} were not read, so any of those that today's "
                "filters drop would be deleted undelivered. Raise --limit to read them all, "
                "or pass --discard."
            )
        return ""

    def announcement(self, found: DeadLetters) -> list[str]:
        queues = self.result.queues
        where = f"{len(queues)} queues, as it cannot move only this pipe's" if queues[1:] else queues[0].arn
        return [
            f"SQS will move {counted(self.size(found), 'message')} back to {where}, at up to "
            f"{min(self._rate, FASTEST_MOVE):,} a second. They get new ids, and arrive out of order.",
            *map(source_queue_text, queues if queues[1:] or len(queues[0].dropped) > 1 else ()),
            *[f"Of the {found.unseen:,} that were not read, any that the filters drop is deleted."]
            * bool(found.unseen and self._has_filters),
            *self._pipe.cautions("wait in its source"),
        ]

    def run(self, found: DeadLetters, progress: Progress) -> None:
        for move in self._letters.queue.move_back(min(self._rate, FASTEST_MOVE)):
            progress(move.moved - self.result.delivered)
            self.result.delivered = self.result.deleted = move.moved
        if move.status != "COMPLETED":
            self.result.error = f"SQS's task is {move.status}. {move.failure}"
        elif move.moved < len(found.letters) + len(found.others):
            self.result.error = "SQS moved fewer than were read. Run it again for any that are left."

    def _dropped_by(self, name: str, records: list[Record]) -> int | None:
        """None where the pipe's filters cannot be read."""
        try:
            live = self._pipe.live if name == self._pipe.name else self._pipe.connection.pipes.describe(name)
        except AwsError as error:
            if error.denied:
                return None
            raise
        if live is None:
            return 0  # deleted since it was listed
        reader = replace(self._pipe, live=live)
        self._has_filters |= bool(live.spec.get("filters"))
        return None if reader.hides_patterns else sum(not reader.compiled.passes(each) for each in records)


class StreamRedrive(Redrive):
    """Sends the records that each letter points to, and then deletes the letter."""

    def __init__(self, letters: PipeLetters, rate: int, *, discard: bool) -> None:
        super().__init__(letters, rate, discard=discard)
        self._sender = Sender(self._pipe, rate, discard=discard)
        self._failures = 0

    def prepare(self, limit: int, on_progress: Callable[[str], None]) -> DeadLetters:
        self._sender.prepare(f"pipectl dlq show {self._pipe.typed} --save-events FILE")
        return self._letters.look(limit, on_progress)

    def size(self, found: DeadLetters) -> int:
        return len(found.letters)

    def refusal(self, found: DeadLetters) -> str:
        return ""

    def announcement(self, found: DeadLetters) -> list[str]:
        kept = sum(bool(self._why_kept(letter)) for letter in found.letters)
        return [
            f"pipectl will send {counted(found.fates()['delivered'], 'event')} {self._sender.route}, "
            f"one at a time and at up to {self._rate:,} a second.",
            f"It runs with your rights ({self._pipe.connection.caller}), and not the pipe's role. The events "
            "arrive out of order, and any that got through before its batch failed arrives twice.",
            "A letter is deleted once its events are delivered."
            + f" It will keep {counted(kept, 'letter')}." * bool(kept),
            *self._sender.cautions(),
        ]

    def run(self, found: DeadLetters, progress: Progress) -> None:
        """Raises AwsError. `result` holds what was done, also after that or an interrupt."""
        waiting = {letter.id: letter for letter in found.letters}
        self.result.kept = dict.fromkeys(waiting, "It was not reached.")
        # Each is received again, since only the newest receipt can delete it, and another redrive may have.
        with self._letters.queue as queue:
            for message in queue.messages():
                if letter := waiting.pop(message["MessageId"], None):
                    if self._send_letter(letter):
                        queue.delete(letter.id)
                        del self.result.kept[letter.id]
                        self.result.deleted += 1
                    progress(1)
                if self.result.error or not waiting:
                    return

    def _why_kept(self, letter: Letter) -> str:
        """Whatever becomes of the events that can be sent."""
        if letter.unread:
            return letter.unread
        if stuck := next((event for event in letter.events if event.fate in ("refused", "guess")), None):
            verdict = "would be refused" if stuck.fate == "refused" else "rests on a guess about AWS"
            return f"An event {verdict}: {stuck.why}"
        if letter.gone and not self._discard:
            return "The stream no longer has some of its records. --discard deletes it all the same."
        # Its span may hold records that were filtered out at the time. Any others passed then.
        passing = sum(event.fate == "delivered" for event in letter.events)
        is_changed = self._pipe.live.summary.modified >= int(letter.sent_at)
        if not self._discard and (
            not passing or (is_changed and passing < min(letter.size, len(letter.events)))
        ):
            which = "some of" if passing else "all"
            return f"Today's filters drop {which} its records. --discard deletes it all the same."
        return ""

    def _send_letter(self, letter: Letter) -> bool:
        """Returns whether it can be deleted."""
        result, why, sent = self.result, self._why_kept(letter), 0
        for event in letter.events:
            result.dropped += event.fate == "dropped"
            if event.fate != "delivered" or result.error:
                continue
            try:
                is_delivered = not self._sender.send([event.record])
            except PipectlError as error:
                why = Mask(self._pipe.live.spec).text(str(error), [event.record])
                self._note_failure(error, why)
            else:
                self._failures, sent = 0, sent + is_delivered
                result.delivered += is_delivered
                result.dropped += not is_delivered
        if sent:
            try:
                self._sender.confirm_target()  # it may have gone since the last letter
            except PipectlError as error:
                why = result.error = str(error)
                result.delivered, sent = result.delivered - sent, 0
        if why:
            result.kept[letter.id] = why
            result.repeats += sent
        return not why

    def _note_failure(self, error: Exception, why: str) -> None:
        self._failures += 1
        if isinstance(error, AwsError) and (error.denied or error.ends_all_calls):
            self.result.error = why
        elif self._failures == FAILURES_IN_A_ROW:
            self.result.error = f"{self._failures} events failed in a row, so the cause is not fixed."
