"""A dead-letter queue in SQS: looking at its messages, deleting them, and moving them back."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Self

from pipectl.aws.connection import Connection
from pipectl.aws.errors import AwsError, translated
from pipectl.aws.resources import Queue

Message = dict[str, Any]  # as ReceiveMessage gives it

FASTEST_MOVE = 500  # messages a second
_BATCH = 10  # the most that SQS takes in a call
# After a kill, the letters that were in hand are back this soon.
_HIDDEN_SECONDS = 30
# In a long read, letters that were seen come back. This many answers of nothing else end it.
_ANSWERS_WITH_NOTHING_NEW = 20
_MOVE_POLL_SECONDS = 2
_LOOKS_FOR_A_TASK, _MOST_STARTS = 5, 3


class MoveTask(NamedTuple):
    status: str  # RUNNING, COMPLETED, CANCELLING, CANCELLED or FAILED
    moved: int
    failure: str
    started: int  # milliseconds since 1970

    @property
    def is_running(self) -> bool:
        return self.status in ("RUNNING", "CANCELLING")


class DeadLetterQueue:
    """SQS has no peek, so a letter is hidden while it is in hand. Leaving a `with` block puts each back."""

    def __init__(self, connection: Connection, arn: str, queue: Queue) -> None:
        self.arn, self.queue = arn, queue
        self._connection, self._sqs = connection, connection.client("sqs")
        self._in_hand: dict[str, str] = {}  # receipt handles, by message id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        handles, self._in_hand = list(self._in_hand.values()), {}
        # Any that cannot be put back returns by itself.
        with suppress(AwsError), translated():
            for start in range(0, len(handles), _BATCH):
                entries = [
                    {"Id": str(place), "ReceiptHandle": handle, "VisibilityTimeout": 0}
                    for place, handle in enumerate(handles[start : start + _BATCH])
                ]
                self._sqs.change_message_visibility_batch(QueueUrl=self.queue.url, Entries=entries)

    def messages(self) -> Iterator[Message]:
        """Each that can be received, once."""
        seen: set[str] = set()
        fruitless = 0
        while fruitless < _ANSWERS_WITH_NOTHING_NEW and (received := self._receive()):
            self._in_hand |= {message["MessageId"]: message["ReceiptHandle"] for message in received}
            new = {message["MessageId"]: message for message in received if message["MessageId"] not in seen}
            fruitless = 0 if new else fruitless + 1
            seen |= new.keys()
            yield from new.values()

    def delete(self, message_id: str) -> None:
        with translated():
            self._sqs.delete_message(QueueUrl=self.queue.url, ReceiptHandle=self._in_hand[message_id])
        del self._in_hand[message_id]

    def source_queues(self) -> list[str]:
        """The ARNs of the queues whose dead letters it takes, which share its account and region."""
        with translated():
            pages = self._sqs.get_paginator("list_dead_letter_source_queues").paginate(
                QueueUrl=self.queue.url
            )
            names = [url.rpartition("/")[2] for url in pages.search("queueUrls[]") if url]
        return [f"{self.arn.rpartition(':')[0]}:{name}" for name in names]

    def move_back(self, per_second: int) -> Iterator[MoveTask]:
        """Has SQS return each message to the queue that it came from. Yields the task until it has ended."""
        move = self._start_move(per_second)
        yield move
        while move.is_running:
            self._connection.clock.sleep(_MOVE_POLL_SECONDS)
            move = self.latest_move() or move._replace(status="no longer listed")
            yield move

    def _start_move(self, per_second: int) -> MoveTask:
        """The call is not idempotent, so after a lost answer the list of tasks says if it took effect."""
        before, sqs = self.latest_move(), self._connection.client_without_retries("sqs", timeout=30)
        for _ in range(_MOST_STARTS):
            failure = AwsError("SQS took the task and does not list it. It may be moving the letters.")
            try:
                with translated():
                    sqs.start_message_move_task(SourceArn=self.arn, MaxNumberOfMessagesPerSecond=per_second)
            except AwsError as error:
                if error.denied:
                    raise
                failure = error
            for _ in range(_LOOKS_FOR_A_TASK):
                if (move := self.latest_move()) and not (before and before.started == move.started):
                    return move
                self._connection.clock.sleep(_MOVE_POLL_SECONDS)
            if not failure.temporary:
                break
        raise failure

    def latest_move(self) -> MoveTask | None:
        with translated():
            tasks = self._sqs.list_message_move_tasks(SourceArn=self.arn).get("Results", ())
        for task in tasks:
            moved = task.get("ApproximateNumberOfMessagesMoved", 0)
            return MoveTask(
                task["Status"], moved, task.get("FailureReason", ""), task.get("StartedTimestamp", 0)
            )
        return None

    def _receive(self) -> list[Message]:
        with translated():
            # Without a wait, SQS asks only some of its servers, and an empty answer means nothing.
            answer = self._sqs.receive_message(
                QueueUrl=self.queue.url,
                MaxNumberOfMessages=_BATCH,
                VisibilityTimeout=_HIDDEN_SECONDS,
                WaitTimeSeconds=1,
                AttributeNames=["All"],
                MessageAttributeNames=["All"],
            )
        return list(answer.get("Messages", ()))
