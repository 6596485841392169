"""Reads the health of pipes: from their sources, their dead-letter queues and CloudWatch."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from math import inf

from pipectl.aws.account import Account, Readings
from pipectl.aws.connection import Connection
from pipectl.aws.errors import AwsError
from pipectl.aws.resources import Queue
from pipectl.aws.traffic import Metric, pipe_metric, read_metrics
from pipectl.iam.dependencies import Dependency, dependencies, resource_for
from pipectl.model.arn import parse_arn
from pipectl.model.kinds import source_traits
from pipectl.model.paths import value_at
from pipectl.model.pipe import Spec
from pipectl.status.health import Around, Health, Signal

_PIPE_METRICS: Mapping[Signal, tuple[str, ...]] = {
    "events": ("EventCount",),
    "executions": ("Invocations",),
    "failures": ("ExecutionFailed", "ExecutionPartiallyFailed", "ExecutionTimeout"),
    "throttles": ("ExecutionThrottled",),
}
_ITERATOR_AGE, _FAN_OUT_AGE = "GetRecords.IteratorAgeMilliseconds", "SubscribeToShardEvent.MillisBehindLatest"
_BEFORE_SECONDS = 30 * 60
# By the age of a moment, a period that CloudWatch still keeps and that gives few points.
_PERIODS = {24 * 3600: 60, 5 * 24 * 3600: 300, inf: 3600}
_READS_AT_ONCE = 16


def read_ends(account: Account, spec: Spec, now: float, *, queues: bool = True) -> tuple[Health, Readings]:
    """What the source and the dead-letter queue say. SQS bills for each call, and `queues` allows those."""
    ends = [each for each in dependencies(spec) if each.part in ("source", "dead-letter-queue")]
    is_replayable = source_traits(spec).can_be_replayed
    readings = account.read(
        each for each in ends if (queues if each.kind == "sqs" else each.part == "source" and is_replayable)
    )
    source = resource_for("source", readings.found)
    if isinstance(source, Queue) and source.dead_letter_queue:
        ends.append(Dependency("dead-letter-queue", "sqs", "SQS queue", source.dead_letter_queue))
        readings = account.read(ends)
    letters = resource_for("dead-letter-queue", readings.found)
    health = Health(
        now,
        source_gone=next(
            (fault.message for each, fault in readings.gone.items() if each.part == "source"), ""
        ),
        waiting=source.messages if isinstance(source, Queue) else None,
        retention=source.retention if source else None,
        dead_letter_queue=next((each.arn for each in ends if each.part == "dead-letter-queue"), ""),
        dead_letters=letters.messages if isinstance(letters, Queue) else None,
        unread=tuple(_unread(f"the {each.title} {each.arn}", e) for each, e in readings.failed.items()),
    )
    return health, readings


def read_all_ends(connection: Connection, specs: Mapping[str, Spec], now: float) -> dict[str, Health]:
    """By pipe. Each resource is read once. What cannot be read is in `unread`."""
    account = Account(connection)
    calls = connection.calls(_READS_AT_ONCE)
    found = calls.map(lambda spec: read_ends(account, spec, now)[0], specs.values())
    return dict(zip(specs, found, strict=True))


def with_series(
    connection: Connection,
    pipes: Mapping[str, tuple[Spec, Health]],
    signals: Collection[Signal],
    window: float,
    period: int = 60,
) -> dict[str, Health]:
    """Adds what CloudWatch has, which bills for each metric. Raises AwsError."""
    wanted = {
        name: {signal: metrics for signal in signals if (metrics := list(_metrics(signal, name, *pipe)))}
        for name, pipe in pipes.items()
    }
    asked = [metric for each in wanted.values() for metrics in each.values() for metric in metrics]
    now = max((health.read_at for _, health in pipes.values()), default=0)
    found = read_metrics(connection, asked, now, window, period)

    def added(metrics: list[Metric]) -> dict[float, float]:
        sums: Counter[float] = Counter()
        for metric in metrics:
            unit = 1000 if metric.name in (_ITERATOR_AGE, _FAN_OUT_AGE) else 1
            sums.update({at: value / unit for at, value in found.get(metric, {}).items()})
        return dict(sums)

    return {
        name: replace(health, period=period, series={s: added(each) for s, each in wanted[name].items()})
        for name, (_, health) in pipes.items()
    }


def deliveries_around(
    connection: Connection, specs: Mapping[str, Spec], moments: Mapping[str, float], now: float
) -> dict[str, Around]:
    """What each pipe did in the half hour before its moment, and has done since."""
    ends, found = read_all_ends(connection, specs, now), dict[str, Around]()
    periods = {name: next(p for age, p in _PERIODS.items() if now - moments[name] < age) for name in specs}
    for period in set(periods.values()):
        pipes = {name: (specs[name], ends[name]) for name in specs if periods[name] == period}
        before = max(period, _BEFORE_SECONDS)
        # Further back still, so that a dead-letter queue's depth is known where that begins.
        window = now - min(moments[name] for name in pipes) + 2 * before + period
        try:
            read = with_series(connection, pipes, ("executions", "failures", "dead-letters"), window, period)
        except AwsError as error:
            why = _unread("CloudWatch", error)
            read = {name: replace(ends[name], unread=(*ends[name].unread, why)) for name in pipes}
        found |= {name: _with_depth(health).around(moments[name], before) for name, health in read.items()}
    return found


def _with_depth(health: Health) -> Health:
    """Adds a dead-letter queue's depth as it is now, since SQS can take 15 minutes to show it."""
    if health.dead_letters is None or "dead-letters" not in health.series:
        return health
    depths = {**health.series["dead-letters"], health.read_at: health.dead_letters}
    return replace(health, series={**health.series, "dead-letters": depths})


def _unread(what: str, error: AwsError) -> str:
    right = " It needs cloudwatch:GetMetricData." if error.denied and what == "CloudWatch" else ""
    return f"Could not read {what}.{right} {error}"


def _metrics(signal: Signal, name: str, spec: Spec, health: Health) -> Iterator[Metric]:
    yield from (pipe_metric(name, metric) for metric in _PIPE_METRICS.get(signal, ()))
    arn = parse_arn(
        health.dead_letter_queue if signal == "dead-letters" else value_at(spec, ("source", "arn")) or ""
    )
    if arn is None:
        return
    queue, parts = (("QueueName", arn.resource),), [*arn.resource.split("/"), "", "", ""]
    match signal, arn.service:
        case "source", "sqs":
            # A pipe deletes each message that it delivers or filters out, and no other.
            yield Metric("AWS/SQS", "NumberOfMessagesDeleted", queue)
        case "source", "kinesis":
            yield Metric("AWS/Kinesis", "IncomingRecords", (("StreamName", parts[1]),))
        case "source", "dynamodb":
            stream = (("Operation", "GetRecords"), ("StreamLabel", parts[3]), ("TableName", parts[1]))
            yield Metric("AWS/DynamoDB", "ReturnedRecordsCount", stream)
        case "age", "sqs" if health.waiting != 0:
            yield Metric("AWS/SQS", "ApproximateAgeOfOldestMessage", queue, "Maximum")
        case "age", "kinesis" if parts[2] != "consumer":
            yield Metric("AWS/Kinesis", _ITERATOR_AGE, (("StreamName", parts[1]),), "Maximum")
        case "age", "kinesis":
            consumer = (("StreamName", parts[1]), ("ConsumerName", parts[3].partition(":")[0]))
            yield Metric("AWS/Kinesis", _FAN_OUT_AGE, consumer, "Maximum")
        case "dead-letters", "sqs":
            yield Metric("AWS/SQS", "ApproximateNumberOfMessagesVisible", queue, "Maximum")
        case "dead-letters", "sns":
            yield Metric("AWS/SNS", "NumberOfMessagesPublished", (("TopicName", arn.resource),))
