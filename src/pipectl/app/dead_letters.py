"""Looks at a pipe's dead letters. It consumes nothing."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pipectl.app.health import read_ends
from pipectl.app.live_pipe import OpenPipe
from pipectl.aws.account import Account
from pipectl.aws.dead_letters import DeadLetterQueue, Message
from pipectl.aws.errors import AwsError
from pipectl.aws.resources import Queue
from pipectl.aws.streams import Pointer, StreamReader
from pipectl.events.envelopes import from_sqs_export, origin
from pipectl.events.json_values import EventError, compact
from pipectl.events.masking import Mask
from pipectl.events.records import Record
from pipectl.iam.dependencies import resource_for
from pipectl.model.errors import PipectlError
from pipectl.model.kinds import kind_of
from pipectl.report.text import counted
from pipectl.status.dead_letters import DeadEvent, DeadLetters, Letter

# A letter can point to 10,000 records, and all that are fetched stay in memory.
_MOST_BYTES = 64 * 2**20
_SOURCE_ATTRIBUTE = "DeadLetterQueueSourceArn"


class PipeLetters:
    """Raises PipectlError where the pipe has no dead-letter queue that can be read."""

    def __init__(self, pipe: OpenPipe) -> None:
        self.pipe, spec = pipe, pipe.live.spec
        kind = kind_of("source", spec)
        if kind is None or kind.name not in ("sqs", "kinesis", "dynamodb"):
            raise PipectlError("Only a pipe that reads SQS, Kinesis or DynamoDB has dead letters.")
        self.is_of_queue = kind.name == "sqs"
        health, readings = read_ends(Account(pipe.connection), spec, pipe.clock.now())
        self._retention = kind.traits.fixed_retention or health.retention
        arn, queue = health.dead_letter_queue, resource_for("dead-letter-queue", readings.found)
        if isinstance(queue, Queue):
            self.queue = DeadLetterQueue(pipe.connection, arn, queue)
        elif ":sns:" in arn:
            raise PipectlError(
                f"Its dead letters go to the topic {arn}, which keeps none. See its subscribers."
            )
        elif health.unread or (self.is_of_queue and health.source_gone):
            raise PipectlError(" ".join(health.unread) or f"Its source {health.source_gone}.")
        elif arn:
            raise PipectlError(f"Its dead-letter queue {arn} does not exist in this account.")
        else:
            fix = (
                "Give its source queue a redrive policy"
                if self.is_of_queue
                else "Set source.deadLetterConfig"
            )
            raise PipectlError(f"{pipe.name} has no dead-letter queue. {fix}.")

    def harm_of_a_look(self) -> str:
        """Empty where receiving a letter and putting it back changes nothing that matters."""
        arn = self.queue.arn
        if onward := self.queue.queue.dead_letter_queue:
            return f"{arn} has a redrive policy of its own, so a look could move its letters to {onward}."
        readers = [each.name for each in self.pipe.connection.pipes.summaries() if each.source == arn]
        return (
            f"The pipe {readers[0]} reads {arn}, and a look would hide its messages from it."
            if readers
            else ""
        )

    def look(self, limit: int, on_progress: Callable[[str], None], *, whole: bool = False) -> DeadLetters:
        """With `whole`, the messages that are not this pipe's are kept too, and count towards the limit."""
        if harm := self.harm_of_a_look():
            raise PipectlError(f"{harm} pipectl does not read it.")
        mine: list[Message] = []
        kept: list[Message] = []
        others = 0
        with self.queue:
            for message in self.queue.messages():
                if self._is_mine(message):
                    mine.append(message)
                    on_progress(f"Read {counted(len(mine), 'letter')}")
                elif whole:
                    kept.append(message)
                else:
                    others += 1
                if len(mine) + len(kept) == limit:
                    break
        letters = list(map(self._of_queue, mine) if self.is_of_queue else self._of_stream(mine, on_progress))
        unseen = max(0, self.queue.queue.messages - len(mine) - len(kept) - others)
        remarks = tuple(self._remarks(unseen, len(mine) + len(kept) == limit, others))
        ordered = tuple(sorted(letters, key=lambda letter: letter.sent_at))
        records = tuple(_as_returned(message, queue) for message in kept if (queue := _came_from(message)))
        count, pointers = self.queue.queue.messages, len(kept) - len(records)
        return DeadLetters(self.queue.arn, count, ordered, remarks, unseen, records, pointers)

    def judged(self, record: Record, expires_at: float | None) -> DeadEvent:
        """As far as can be told without calling the enrichment."""
        compiled, hide = self.pipe.compiled, Mask(self.pipe.live.spec)
        try:
            trace = compiled.trace(record)
        except EventError as error:
            return DeadEvent(record, expires_at, "refused", str(error))
        if trace.objections:
            return DeadEvent(record, expires_at, "refused", trace.objections[0])
        if guesses := compiled.guesses(trace):
            return DeadEvent(record, expires_at, "guess", guesses[0])
        if trace.dropped:
            return DeadEvent(
                record, expires_at, "dropped", hide.text("; ".join(trace.why_dropped()), [record])
            )
        return DeadEvent(record, expires_at, "delivered")

    def _is_mine(self, message: Message) -> bool:
        source, pointer = self.pipe.live.spec["source"]["arn"], Pointer.parse(message["Body"])
        if self.is_of_queue:
            return _came_from(message) == source if _came_from(message) else pointer is None
        # Whoever can write to the queue could otherwise have any stream read with the caller's rights.
        return (
            pointer is not None
            and pointer.pipe == self.pipe.live.summary.arn
            and _holder(pointer.stream) == _holder(source)
        )

    def _of_queue(self, message: Message) -> Letter:
        sent_at, retention = _sent_at(message), self.queue.queue.retention
        # A standard queue's letter keeps the time of its first sending, and expires by that.
        expires_at = sent_at + retention if retention and not self.queue.arn.endswith(".fifo") else None
        record = _as_returned(message, self.pipe.live.spec["source"]["arn"])
        return Letter(message["MessageId"], sent_at, events=(self.judged(record, expires_at),))

    def _of_stream(self, messages: Sequence[Message], on_progress: Callable[[str], None]) -> Iterator[Letter]:
        reader = StreamReader(self.pipe.connection, self.pipe.live.spec)
        pointers = [(pointer, m) for m in messages if (pointer := Pointer.parse(m["Body"]))]
        pointers.sort(key=lambda pair: (pair[0].stream, pair[0].shard, pair[0].span[0]))
        size, halted = 0, ""
        for done, (pointer, message) in enumerate(pointers):
            on_progress(f"Fetching the records of letter {done + 1:,} of {len(pointers):,}")
            letter = Letter(
                message["MessageId"], _sent_at(message), pointer.condition, size=pointer.size, unread=halted
            )
            try:
                fetched = None if halted else reader.fetch(pointer)
            except AwsError as error:
                # Every other letter would meet the same, and a shard at its limit is the pipe's to use.
                halted = (
                    str(error) if error.denied or error.ends_all_calls or "Exceeded" in error.code else ""
                )
                letter, fetched = replace(letter, unread=str(error)), None
            if fetched:
                keeps = self._retention
                events = [self.judged(record, keeps and at + keeps) for _, at, record in fetched.records]
                letter = replace(letter, events=tuple(events), gone=fetched.gone)
                size += sum(len(compact(entry.record)) for entry in fetched.records)
            if size > _MOST_BYTES:
                halted = (
                    f"One run fetches {_MOST_BYTES >> 20} MiB of records. Redrive those, and run it again."
                )
            yield letter

    def _remarks(self, unseen: int, is_at_limit: bool, others: int) -> Iterator[str]:
        if others:
            yield f"Left alone, as not this pipe's dead letters: {counted(others, 'message')}."
        if unseen:
            if is_at_limit:
                why = "--limit raises the number."
            elif self.queue.arn.endswith(".fifo"):
                why = "A FIFO queue shows only the first few of each group."
            else:
                why = "Another reader may have them in hand, as a redrive does for 30 s after it is killed."
            yield f"Not read: about {counted(unseen, 'message')}. {why}"
        if self.pipe.hides_patterns:
            yield "Its KMS key may hide filters or templates from you, so each event's fate may be wrong."


def _came_from(message: Message) -> str:
    """The ARN of a queue. Empty for a message that was sent straight to the dead-letter queue."""
    return str(message.get("Attributes", {}).get(_SOURCE_ATTRIBUTE, ""))


def _as_returned(message: Message, queue: str) -> Record:
    """The record that a pipe gets once SQS has moved the message back, but for its new id and times."""
    record = (
        from_sqs_export(json.loads(json.dumps(message, default=lambda data: b64encode(data).decode()))) or {}
    )
    attributes = record.get("attributes", {}) | {"ApproximateReceiveCount": "1"}
    attributes.pop(_SOURCE_ATTRIBUTE, None)
    lists: Record = {"stringListValues": [], "binaryListValues": []}
    own = {name: lists | each for name, each in record.get("messageAttributes", {}).items()}
    return record | {"attributes": attributes, "messageAttributes": own} | origin({"source": {"arn": queue}})


def _holder(stream: str) -> str:
    """The Kinesis stream, or the table: its earlier stream can be read for a day after it is replaced."""
    return "/".join(stream.split("/")[:2])


def _sent_at(message: Message) -> float:
    return int(message.get("Attributes", {}).get("SentTimestamp", 0)) / 1000
