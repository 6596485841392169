"""The CloudWatch metrics that AWS keeps of a pipe's source and its dead-letter queue, and moto does not."""

from collections.abc import Iterator
from typing import NamedTuple

from pipectl.sandbox.running.pollers import StreamPoller
from pipectl.sandbox.running.sources import PolledQueue, TableStream, backend


class _MetricSeries(NamedTuple):
    arn: str
    namespace: str
    name: str
    dimensions: tuple[tuple[str, str], ...]


class SourceMetrics:
    """One for all pipes, since they may share a source. Use it under `Services.held`."""

    def __init__(self) -> None:
        self._totals: dict[_MetricSeries, float] = {}
        self._gauges: dict[
            _MetricSeries, tuple[float, float]
        ] = {}  # the minute of the last point, and its value

    def publish(self, source: str, poller: StreamPoller | None, letters: str, now: float) -> None:
        if queue := PolledQueue.find(source):
            letters = queue.dead_letter_queue
            self._count(_of_queue(source, "NumberOfMessagesDeleted"), queue.deleted)
            self._gauge(_of_queue(source, "ApproximateAgeOfOldestMessage"), queue.oldest_age(now) // 1, now)
        if dead := PolledQueue.find(letters):
            self._gauge(_of_queue(letters, "ApproximateNumberOfMessagesVisible"), dead.size, now)
        if poller and poller.is_placed and poller.stream.exists():
            self._of_stream(source, poller, now)

    def _of_stream(self, arn: str, poller: StreamPoller, now: float) -> None:
        parts = arn.split("/")
        if isinstance(stream := poller.stream, TableStream):
            table = (("Operation", "GetRecords"), ("StreamLabel", parts[3]), ("TableName", parts[1]))
            self._count(_MetricSeries(arn, "AWS/DynamoDB", "ReturnedRecordsCount", table), stream.count())
        else:
            self._gauge(_iterator_age(arn), max(_ages(poller, now), default=0) // 1 * 1000, now)

    def _count(self, series: _MetricSeries, total: float) -> None:
        if (added := total - self._totals.get(series, 0)) > 0:
            _put(series, added)
        self._totals[series] = total

    def _gauge(self, series: _MetricSeries, value: float, now: float) -> None:
        """moto keeps every point, so a value that stays at zero gets only one."""
        minute, last = self._gauges.get(series, (0, 0))
        if value != last or (value and now // 60 != minute):
            _put(series, value)
            self._gauges[series] = now // 60, value


def note_iterator_age(arn: str, seconds: float) -> None:
    """Of a reader that is no pipe. The metric covers them all."""
    _put(_iterator_age(arn), seconds // 1 * 1000)


def _iterator_age(arn: str) -> _MetricSeries:
    named = (("StreamName", arn.split("/")[1]),)
    if consumer := arn.partition("/consumer/")[2].partition(":")[0]:
        return _MetricSeries(
            arn,
            "AWS/Kinesis",
            "SubscribeToShardEvent.MillisBehindLatest",
            (*named, ("ConsumerName", consumer)),
        )
    return _MetricSeries(arn, "AWS/Kinesis", "GetRecords.IteratorAgeMilliseconds", named)


def _ages(poller: StreamPoller, now: float) -> Iterator[float]:
    for shard in poller.stream.tips():
        if oldest := next(poller.unread(shard, now), None):
            yield now - oldest.arrived


def _of_queue(arn: str, name: str) -> _MetricSeries:
    return _MetricSeries(arn, "AWS/SQS", name, (("QueueName", arn.rpartition(":")[2]),))


def _put(series: _MetricSeries, value: float) -> None:
    _, _, _, region, account, _ = series.arn.split(":", 5)
    dimensions = [{"Name": name, "Value": text} for name, text in series.dimensions]
    data = [{"MetricName": series.name, "Value": value, "Dimensions": dimensions}]
    backend("cloudwatch", account, region).put_metric_data(series.namespace, data)
