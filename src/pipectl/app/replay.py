"""Sends a span of a stream again, as its pipe would. The pipe itself is left alone."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

from pipectl.app.live_pipe import OpenPipe
from pipectl.app.replay_journal import Journal
from pipectl.app.sending import FAILURES_IN_A_ROW, Sender, UndeliveredError
from pipectl.app.workspace import Workspace
from pipectl.aws.errors import AwsError
from pipectl.aws.streams import SHARDS_AT_ONCE, Cursor, Entry, Shard, StreamReader
from pipectl.events.filters import Filters
from pipectl.events.journey import StageCall
from pipectl.events.json_values import EventError
from pipectl.events.masking import Mask
from pipectl.model.clock import format_duration, time_text
from pipectl.model.errors import PipectlError
from pipectl.model.kinds import source_traits
from pipectl.report.text import counted

_RETRY_SECONDS = (1, 2, 4)
_NO_CALL = StageCall("", {})
# Of the records that were read, and then of those to send. `leftOut` is by the enrichment.
_COUNTS = ("read", "dropped", "passedThen", "refused", "toSend", "delivered", "leftOut", "failed", "expired")
_Batch = list[tuple[Entry, StageCall]]


class ReplayRequest(NamedTuple):
    start: float
    end: float | None  # None is now, or where the run that this one goes on from ended
    dropped_by: tuple[str, ...] | None = None  # only what these filters drop
    rate: int | None = None
    discard: bool = False  # go past a record that fails


def filters_at(workspace: Workspace | None, ref: str, pipe: OpenPipe) -> tuple[str, ...]:
    """Those that the commit gives the pipe in its environment. Raises PipectlError."""
    if not (workspace and (tree := workspace.repository.tree_at(ref))):
        raise PipectlError(f"--dropped-by needs a checkout of the project that has the commit {ref}.")
    project, here = workspace.manifests.project(tree), pipe.connection.environment
    then = replace(project.environments_named([here.name])[0], account=here.account, region=here.region)
    if not (found := workspace.manifests.unchecked(tree, project, then).pipes.get(pipe.name)):
        raise PipectlError(f"{ref} has no valid manifest for {pipe.name}.")
    if not found.spec.get("filters"):
        raise PipectlError(f"{pipe.name} has no filters at {ref}. Name the commit that brought the bad ones.")
    return tuple(found.spec["filters"])


class Replay:
    """Call `count`, then `run`, and `close` in any case. Its methods raise PipectlError."""

    def __init__(self, pipe: OpenPipe, request: ReplayRequest, *, restart: bool) -> None:
        spec, then = pipe.live.spec, request.dropped_by
        if not source_traits(spec).can_be_replayed:
            raise PipectlError(
                f"Only a Kinesis or DynamoDB stream can be replayed, and {pipe.name} reads neither. "
                f"If it reads an SQS queue, `pipectl dlq redrive {pipe.typed}` sends its dead letters again."
            )
        self._pipe, self._request = pipe, request
        self._filters_then = Filters(then, pipe.compiled.format) if then else None
        self._sender = Sender(pipe, request.rate, discard=request.discard, sends_guesses=True)
        self._sender.prepare(f"pipectl trace {pipe.typed} --recent 24h --save-events FILE")
        self._reader = StreamReader(pipe.connection, spec)
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._shards: list[Shard] = []
        self._to_send: dict[str, tuple[int, int]] = {}  # by shard: how many, and the last one's sequence
        self._doubts: dict[str, str] = {}  # the first reason for a refusal, a guess and a failure
        self._failures = 0
        self._journal = Journal([pipe.live.summary.arn, spec["source"]["arn"], *request[:3]], restart=restart)
        self._start, self._end = request.start, self._journal.end or request.end or pipe.clock.now()
        self.counts = Counter(dict.fromkeys(_COUNTS, 0))
        self.error = ""  # why it stopped

    def close(self) -> None:
        self._journal.close()

    def count(self, on_progress: Callable[[str], None], *, allow_partial: bool) -> None:
        """Reads what is left of the span, and keeps no record."""
        retention, now = self._reader.retention(), self._pipe.clock.now()
        if self._start < now - retention:
            cut = f"The stream keeps records for {format_duration(retention)}, so those from before "
            cut += f"{time_text(now - retention)} are gone."
            if self._end < now - retention:
                raise PipectlError(f"{cut} Nothing of this span is left.")
            if not allow_partial:
                raise PipectlError(f"{cut} Pass --allow-partial to replay what is left.")
            self._start = now - retention
        self._shards = self._reader.shards()
        self._on_each_shard(lambda shard: self._count_shard(shard, on_progress), in_order=False)

    def announcement(self) -> Iterator[str]:
        counts, is_filtered = self.counts, self._filters_then is not None
        if self._journal.positions:
            yield "This goes on from an earlier run, and counts only what is left. --restart starts over."
        yield (
            f"From {time_text(self._start)} to {time_text(self._end)} there are "
            f"{counted(counts['read'], 'record')} in {counted(len(self._shards), 'shard')}. "
            f"Today's filters drop {counts['dropped']:,}."
            + f" That commit's filters passed {counts['passedThen']:,} of the rest, which are left out."
            * is_filtered
        )
        if is_filtered and counts["dropped"] and not counts["toSend"]:
            yield "All that the commit dropped is dropped today too. Has its revert been applied?"
        if counts["refused"]:
            yield f"{counts['refused']:,} would be refused, and are left out: {self._doubts['refused']}"
        if not counts["toSend"]:
            return
        rate = f", at up to {self._request.rate:,} a second" if self._request.rate else ""
        yield f"pipectl will send {counted(counts['toSend'], 'record')} {self._sender.route}{rate}."
        yield (
            f"It runs with your rights ({self._pipe.connection.caller}), and not the pipe's role. Records "
            "that have already arrived will arrive again. Each key's come in order, but after newer ones."
        )
        if guess := self._doubts.get("guess"):
            yield f"What is sent may differ from what AWS would send: {guess}"
        yield from self._sender.cautions()

    def run(self, progress: Callable[[int], None]) -> None:
        """It raises nothing: `counts` and `error` tell how it went."""
        self._journal.begin()
        try:
            self._on_each_shard(lambda shard: self._send_shard(shard, progress), in_order=True)
            self._journal.clear()
        except PipectlError as error:
            self.error = str(error)
        except KeyboardInterrupt:
            self.error = "Interrupted."

    @property
    def is_complete(self) -> bool:
        return not (self.error or any(self.counts[name] for name in ("refused", "failed", "expired")))

    def outcome(self) -> Iterator[str]:
        counts = self.counts
        yield f"Delivered {counts['delivered']:,} of {counted(counts['toSend'], 'record')}."
        others = {
            "leftOut": "were left out by the enrichment.",
            "refused": "more were not sent, since they would be refused.",
            "failed": f"failed, and were discarded. The first: {self._doubts.get('failed')}",
            "expired": "left the stream before their turn came.",
        }
        yield from (f"{counts[name]:,} {text}" for name, text in others.items() if counts[name])

    def as_json(self) -> dict[str, Any]:
        return {"from": time_text(self._start), "to": time_text(self._end), **self.counts}

    def _on_each_shard(self, work: Callable[[Shard], None], *, in_order: bool) -> None:
        """`in_order` makes a shard wait for its parents, which hold its keys' earlier records."""
        begun: dict[str, Future[None]] = {}

        def take_turn(shard: Shard) -> None:
            try:
                for parent in (begun[name] for name in shard.parents if in_order and name in begun):
                    parent.result()
                work(shard)
            except BaseException:
                self._stop.set()
                raise

        with ThreadPoolExecutor(SHARDS_AT_ONCE) as pool:
            try:
                for shard in self._shards:
                    begun[shard.id] = pool.submit(take_turn, shard)
                for each in begun.values():
                    each.result()
            except BaseException:
                self._stop.set()
                raise

    def _cursor(self, shard: Shard) -> Cursor:
        return Cursor(shard, self._start, self._end, self._journal.positions.get(shard.id))

    def _fate(self, entry: Entry) -> tuple[str, StageCall]:
        compiled = self._pipe.compiled
        try:
            if not compiled.passes(entry.record):
                return "dropped", _NO_CALL
            if self._filters_then and self._filters_then.passes(entry.record):
                return "passedThen", _NO_CALL
            call = compiled.first_call(entry.record)
        except EventError as error:
            call = replace(_NO_CALL, objections=(str(error),))
        return "refused" if call.objections else "toSend", call

    def _count_shard(self, shard: Shard, on_progress: Callable[[str], None]) -> None:
        cursor, compiled, total = self._cursor(shard), self._pipe.compiled, 0
        judged: set[tuple[str, ...]] = set()
        while not (cursor.is_done or self._stop.is_set()):
            counts: Counter[str] = Counter()
            for entry in self._reader.read(cursor):
                fate, call = self._fate(entry)
                counts[fate] += 1
                if fate == "refused" and fate not in self._doubts:
                    self._doubts[fate] = self._masked(call.objections[0], [(entry, call)])
                elif fate == "toSend":
                    total += 1
                    self._to_send[shard.id] = total, entry.sequence
                    if call.notes not in judged:
                        judged.add(call.notes)
                        for guess in compiled.guesses(compiled.trace(entry.record)):
                            self._doubts.setdefault("guess", guess)
            with self._lock:
                self.counts.update(counts, read=counts.total())
                on_progress(f"Counted {counted(self.counts['read'], 'record')}")

    def _send_shard(self, shard: Shard, progress: Callable[[int], None]) -> None:
        cursor, (left, last) = self._cursor(shard), self._to_send.get(shard.id, (0, 0))
        while left and not cursor.is_done and (cursor.after or 0) < last and not self._stop.is_set():
            judged = ((e, *self._fate(e)) for e in self._reader.read(cursor) if e.sequence <= last)
            batches = self._sender.batches((entry, call) for entry, fate, call in judged if fate == "toSend")
            left -= self._send_page(shard.id, batches, progress)
        with self._lock:
            self.counts["expired"] += 0 if self._stop.is_set() else left

    def _send_page(self, shard: str, batches: Iterator[_Batch], progress: Callable[[int], None]) -> int:
        """Returns how many records are done with. Some targets answer with success once they are gone."""
        confirmed, done = self._journal.positions.get(shard), Counter[str]()
        try:
            for batch in batches:
                for outcome, count, sequence in self._send_batch(batch):
                    done[outcome] += count
                    with self._lock:
                        # Only a later success shows that the fault was the record's own.
                        if outcome != "failed":
                            self._journal.note(self._end, shard, sequence)
                        progress(count)
                if self._stop.is_set():
                    break
        finally:
            try:
                if done:
                    self._sender.confirm_target()
            except PipectlError:
                done.clear()
                self._journal.note(self._end, shard, confirmed)
                raise
            finally:
                with self._lock:
                    self.counts.update(done)
        return done.total()

    def _send_batch(self, batch: _Batch, *, is_half: bool = False) -> Iterator[tuple[str, int, int]]:
        """Yields one of `_COUNTS`, what to add to it, and the sequence number that is done with.

        As a pipe does, it goes on from the first failure, so that a key's newest record arrives last.
        """
        waits = [] if is_half and batch[1:] else list(_RETRY_SECONDS)
        while batch and not self._stop.is_set():
            try:
                left_out = self._sender.send([e.record for e, _ in batch], [call for _, call in batch])
            except PipectlError as error:
                if isinstance(error, AwsError) and (error.denied or error.bad_credentials):
                    raise
                if isinstance(error, UndeliveredError) and (taken := error.taken) is not None and batch[1:]:
                    yield from [("delivered", taken, batch[taken - 1][0].sequence)] * bool(taken)
                    # Alone, so that the good records behind it are not repeated with each try.
                    yield from self._send_batch([batch[taken]])
                    batch = batch[taken + 1 :]
                elif waits:
                    self._pipe.clock.wait(self._stop, waits.pop(0))
                else:
                    yield from self._go_past(batch, error)
                    return
            else:
                self._failures = 0
                yield "delivered", len(batch) - left_out, batch[-1][0].sequence
                yield from [("leftOut", left_out, batch[-1][0].sequence)] * bool(left_out)
                return

    def _go_past(self, batch: _Batch, error: PipectlError) -> Iterator[tuple[str, int, int]]:
        why = self._masked(str(error), batch)
        if isinstance(error, AwsError) and error.temporary:
            raise PipectlError(why)
        if not self._request.discard:
            raise PipectlError(f"{why}\nIf the fault is in a few records, --discard goes past them.")
        if middle := len(batch) // 2:
            yield from self._send_batch(batch[:middle], is_half=True)
            yield from self._send_batch(batch[middle:], is_half=True)
            return
        self._failures += 1
        if self._failures >= FAILURES_IN_A_ROW:
            raise PipectlError(
                f"{self._failures} records failed in a row, so the cause is not in them. {why}"
            )
        self._doubts.setdefault("failed", why)
        yield "failed", 1, batch[0][0].sequence

    def _masked(self, text: str, batch: _Batch) -> str:
        return Mask(self._pipe.live.spec).text(text, [entry.record for entry, _ in batch])
