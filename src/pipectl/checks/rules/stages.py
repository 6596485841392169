"""What can be a source, an enrichment or a target, and where it may be."""

from collections.abc import Iterator

from pipectl.checks.finding import Finding, Subject
from pipectl.model.arn import UNKNOWN_ACCOUNT, UNKNOWN_REGION, Arn, parse_arn
from pipectl.model.kinds import Stage
from pipectl.model.paths import format_path, value_at

_NO_ARN = Arn("", "", "", "", "")
_LOG_GROUP = ("logConfiguration", "cloudwatchLogsLogDestination", "logGroupArn")
_LOG_STREAM = ("logConfiguration", "firehoseLogDestination", "deliveryStreamArn")
_NOT_SOURCES = {
    "events": ("an event bus", "Have a rule on the bus send to an SQS queue, and read that queue."),
    "sns": ("an SNS topic", "Subscribe an SQS queue to the topic, and read that queue."),
    "s3": ("an S3 bucket", "Send the bucket's notifications to an SQS queue, and read that queue."),
    "dynamodb": (
        "a DynamoDB table",
        "Turn on the table's stream and use its ARN, which ends in /stream/LABEL.",
    ),
}
_NOT_TARGETS = {
    "dynamodb": (
        "a DynamoDB table",
        "Send to an Express state machine or a Lambda function that writes the item.",
    ),
    "s3": ("an S3 bucket", "Send to a Firehose stream that delivers to the bucket."),
}


def _arn_at(subject: Subject, *path: str) -> Arn:
    return parse_arn(value_at(subject.spec, path) or "") or _NO_ARN


def check_source(subject: Subject) -> Iterator[Finding]:
    arn = _arn_at(subject, "source", "arn")
    is_table = subject.is_a("source", "dynamodb") and "/stream/" not in arn.resource
    if is_table or not subject.kinds["source"]:
        others = (
            "Use an SQS queue, a Kinesis or DynamoDB stream, an MQ broker, an MSK cluster or smk://HOST:PORT."
        )
        what, fix = _NOT_SOURCES.get(arn.service, ("this kind of resource", others))
        yield Finding("source-unsupported", ("source", "arn"), f"a pipe cannot read from {what}", fix)


def check_enrichment(subject: Subject) -> Iterator[Finding]:
    if "enrichment" in subject.spec and not subject.kinds["enrichment"]:
        yield Finding(
            "enrichment-unsupported",
            ("enrichment", "arn"),
            "this kind of resource cannot be an enrichment",
            "Use a Lambda function, an Express state machine, an API Gateway route or an API destination.",
        )


def check_target(subject: Subject) -> Iterator[Finding]:
    arn, place = _arn_at(subject, "target", "arn"), ("target", "arn")
    if arn.service in _NOT_TARGETS:
        what, fix = _NOT_TARGETS[arn.service]
        yield Finding("target-unsupported", place, f"a pipe cannot send to {what}", fix)
    elif not subject.kinds["target"]:
        yield Finding(
            "target-unknown",
            place,
            "pipectl does not know this kind of target, so AWS may refuse it",
            "Check the ARN. If the kind is new, write the role's policy yourself and set source.batchSize.",
        )
    elif subject.is_a("target", "inspector"):
        yield Finding(
            "target-retired",
            place,
            "Amazon Inspector Classic ended on 2026-05-20, so no assessment can start",
            "Remove the pipe. Today's Amazon Inspector scans by itself, and is no target of Pipes.",
        )
    elif subject.is_a("target", "sns") and arn.resource.endswith(".fifo"):
        yield Finding(
            "target-unsupported",
            place,
            "a pipe cannot send to a FIFO topic",
            "Send to a standard topic or a FIFO queue, or to a Lambda function that publishes.",
        )
    elif subject.is_a("target", "sqs") and arn.resource.endswith(".fifo"):
        if subject.lacks("target", "messageGroupId"):
            yield Finding(
                "message-group-missing",
                place,
                "a FIFO queue needs a message group for each message",
                "Set target.messageGroupId to a constant, or to a path such as $.body.customerId.",
            )
    elif subject.is_a("target", "stepfunctions") and subject.lacks("target", "invocationType"):
        yield Finding(
            "invocation-type-missing",
            place,
            "AWS calls a state machine synchronously by default, which fails on a Standard one "
            "and in time stops the pipe",
            "Set target.invocationType to FIRE_AND_FORGET for a Standard state machine, "
            "or to REQUEST_RESPONSE for an Express one.",
        )


def check_timestream(subject: Subject) -> Iterator[Finding]:
    if not subject.is_a("target", "timestream"):
        return
    yield Finding(
        "target-closed",
        ("target", "arn"),
        "Timestream for LiveAnalytics has been closed to new customers since 2025-06-20",
        "If this account does not use it yet, send to another store through Firehose or a function.",
    )
    if subject.is_a("source", "msk", "kafka"):
        yield Finding(
            "timestream-source",
            ("target", "arn"),
            "a Timestream target cannot have a Kafka source",
            "Send to a Kinesis stream or an SQS queue, and from there to Timestream with a second pipe.",
        )
    elif subject.source.dead_letters == "pipe" and subject.lacks("source", "maximumRetryAttempts"):
        yield Finding(
            "timestream-source",
            ("source",),
            "a stream that feeds Timestream must say how often to retry",
            "Set source.maximumRetryAttempts.",
        )


def check_regions(subject: Subject) -> Iterator[Finding]:
    source, target = _arn_at(subject, "source", "arn").region, _arn_at(subject, "target", "arn").region
    home, whose = subject.environment.region, "the pipe"
    if not _is_known(home):
        home, whose = source, "the source"
    for stage, region in (("source", source), ("target", target)):
        if _differ(region, home):
            yield Finding(
                "cross-region",
                (stage, "arn"),
                f"the {stage} is in {region} and {whose} in {home}, and a pipe cannot cross regions",
                "Write ${region} in the ARN. A rule on an event bus can forward to another region.",
            )
    for path in (_LOG_GROUP, _LOG_STREAM, ("source", "deadLetterConfig", "arn"), ("kmsKeyIdentifier",)):
        if _differ(region := _arn_at(subject, *path).region, home):
            message = f"{format_path(path)} is in {region} and {whose} in {home}, so it is likely to fail"
            yield Finding("resource-elsewhere", path, message, "Write ${region} in the ARN.")


def check_accounts(subject: Subject) -> Iterator[Finding]:
    role_account = _arn_at(subject, "roleArn").account
    if _differ(role_account, subject.environment.account):
        yield Finding(
            "role-in-other-account",
            ("roleArn",),
            f"the role is in account {role_account} and the pipe in {subject.environment.account}",
            "Write ${account} in the ARN: IAM passes a role only within its own account.",
        )
    home = subject.environment.account if _is_known(subject.environment.account) else role_account
    if _differ(account := _arn_at(subject, *_LOG_GROUP).account, home):
        message = f"the log group is in account {account} and the pipe in {home}, so it is likely to fail"
        yield Finding("resource-elsewhere", _LOG_GROUP, message, "Write ${account} in the ARN.")
    bound: dict[Stage, tuple[str, ...]] = {"source": ("activemq", "rabbitmq"), "target": ("eventbus",)}
    for stage, names in bound.items():
        if subject.is_a(stage, *names) and _differ(account := _arn_at(subject, stage, "arn").account, home):
            what = "an MQ broker" if stage == "source" else "an event bus"
            yield Finding(
                "cross-account",
                (stage, "arn"),
                f"{what} must be in the pipe's own account, {home}, and this one is in {account}",
                "Use one in the pipe's account. A rule on a bus there can forward to another account.",
            )


def _is_known(place: str | None) -> bool:
    return place not in (None, "", UNKNOWN_ACCOUNT, UNKNOWN_REGION)


def _differ(one: str | None, other: str | None) -> bool:
    return one != other and _is_known(one) and _is_known(other)
