"""The kinds of source, enrichment and target, their traits, and how an ARN tells them apart."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

from pipectl.model.arn import parse_arn
from pipectl.model.shapes import Shape, create_pipe_shape, manifest_spelling

# A manifest's `spec` less `state` and `lifecycle`, in the usual spelling, with variables and overrides
# applied. Filters and input templates are the text that AWS gets, and a time is `timestamp_text`.
# No field is None, and `type` is present only where the ARN cannot tell the kind.
Spec = Mapping[str, Any]
Stage = Literal["source", "enrichment", "target"]
STAGES: tuple[Stage, ...] = ("source", "enrichment", "target")


@dataclass(frozen=True, kw_only=True)
class SourceTraits:
    """How a kind of source behaves. The defaults promise nothing, and stand for a source of no known kind."""

    payload_field: str = ""
    is_queue: bool = False  # it gives each message to one reader, and then forgets it
    has_position: bool = False  # it keeps its records, and each reader has a place among them
    can_be_replayed: bool = False  # it has shards, which pipectl can read without taking anything
    starts_at_a_time: bool = False
    reports_lag: bool = False
    is_broker: bool = False  # Pipes signs in to it over a network
    dead_letters: Literal["source", "pipe"] | None = None  # whose setting names their queue
    retention: str = "as long as the broker's limits allow"
    fixed_retention: int | None = None  # seconds, where no setting changes it
    unmatched: str = "the pipe moves past the record"  # what becomes of one that no filter matches
    batch_size: int = 100  # what pipectl sends where a manifest names none
    read_actions: str = ""  # what the pipe's role needs, less the service's prefix
    tried_at_creation: str = ""  # the one of those whose refusal is known to end in CREATE_FAILED


@dataclass(frozen=True)
class Kind:
    stage: Stage
    name: str  # what `type:` holds in a manifest
    title: str
    service: str
    resource_prefix: str = ""
    block: str | None = None  # the API's parameter block
    batch_cap: int | None = None  # None where AWS documents no limit on the count
    traits: SourceTraits = SourceTraits()

    @property
    def shape(self) -> Shape:
        """The members that sit beside `arn` in a manifest."""
        if self.block is None:
            return Shape("structure")
        return create_pipe_shape().members[f"{self.stage}Parameters"].members[manifest_spelling(self.block)]

    def fits(self, service: str, resource: str) -> bool:
        return service == self.service and resource.startswith(self.resource_prefix)


# fmt: off
_SQS = SourceTraits(
    payload_field="body", is_queue=True, dead_letters="source", batch_size=10,
    retention="the queue's retention period (4 days by default, 14 at most)",
    unmatched="the message is deleted from the queue",
    read_actions="DeleteMessage GetQueueAttributes ReceiveMessage", tried_at_creation="ReceiveMessage",
)
_SHARDS = SourceTraits(
    has_position=True, can_be_replayed=True, dead_letters="pipe", tried_at_creation="GetRecords",
)
_KINESIS = replace(
    _SHARDS, payload_field="data", starts_at_a_time=True, reports_lag=True,
    retention="the stream's retention period (24 hours by default)",
    read_actions="DescribeStream DescribeStreamSummary GetRecords GetShardIterator ListShards",
)
_DYNAMODB = replace(
    _SHARDS, payload_field="dynamodb", retention="24 hours", fixed_retention=24 * 3600,
    read_actions="DescribeStream GetRecords GetShardIterator",
)
_MQ = SourceTraits(
    payload_field="data", is_queue=True, is_broker=True, unmatched="the message is acknowledged",
    read_actions="DescribeBroker",
)
_KAFKA = SourceTraits(
    payload_field="value", has_position=True, is_broker=True,
    retention="the topic's retention period (7 days by default)",
)
KINDS: Mapping[Stage, tuple[Kind, ...]] = {
    "source": (
        Kind("source", "sqs", "SQS queue", "sqs", "", "SqsQueueParameters", traits=_SQS),
        Kind("source", "kinesis", "Kinesis stream", "kinesis", "stream/", "KinesisStreamParameters",
             traits=_KINESIS),
        Kind("source", "dynamodb", "DynamoDB stream", "dynamodb", "table/", "DynamoDBStreamParameters",
             traits=_DYNAMODB),
        Kind("source", "activemq", "ActiveMQ broker", "mq", "broker:", "ActiveMQBrokerParameters",
             traits=_MQ),
        Kind("source", "rabbitmq", "RabbitMQ broker", "mq", "broker:", "RabbitMQBrokerParameters",
             traits=_MQ),
        Kind("source", "msk", "MSK topic", "kafka", "cluster/", "ManagedStreamingKafkaParameters",
             traits=replace(_KAFKA, read_actions="DescribeClusterV2")),
        Kind("source", "kafka", "self-managed Kafka topic", "smk", "", "SelfManagedKafkaParameters",
             traits=_KAFKA),
    ),
    "enrichment": (
        Kind("enrichment", "lambda", "Lambda function", "lambda", "function:"),
        Kind("enrichment", "stepfunctions", "state machine", "states", "stateMachine:"),
        Kind("enrichment", "apigateway", "API Gateway route", "execute-api", "", "HttpParameters", 1),
        Kind("enrichment", "apidestination", "API destination", "events", "api-destination/",
             "HttpParameters", 1),
    ),
    "target": (
        Kind("target", "sqs", "SQS queue", "sqs", "", "SqsQueueParameters", 10),
        Kind("target", "sns", "SNS topic", "sns", "", None, 10),
        Kind("target", "eventbus", "event bus", "events", "event-bus/", "EventBridgeEventBusParameters", 10),
        Kind("target", "kinesis", "Kinesis stream", "kinesis", "stream/", "KinesisStreamParameters", 500),
        Kind("target", "firehose", "Firehose stream", "firehose", "deliverystream/", None, 500),
        Kind("target", "logs", "log group", "logs", "log-group:", "CloudWatchLogsParameters", 10_000),
        Kind("target", "lambda", "Lambda function", "lambda", "function:", "LambdaFunctionParameters"),
        Kind("target", "stepfunctions", "state machine", "states", "stateMachine:",
             "StepFunctionStateMachineParameters"),
        Kind("target", "apidestination", "API destination", "events", "api-destination/",
             "HttpParameters", 1),
        Kind("target", "apigateway", "API Gateway route", "execute-api", "", "HttpParameters", 1),
        Kind("target", "ecs", "ECS cluster", "ecs", "cluster/", "EcsTaskParameters", 1),
        Kind("target", "batch", "Batch job queue", "batch", "job-queue/", "BatchJobParameters", 1),
        Kind("target", "redshift", "Redshift cluster", "redshift", "cluster:", "RedshiftDataParameters", 1),
        Kind("target", "redshiftserverless", "Redshift workgroup", "redshift-serverless", "workgroup/",
             "RedshiftDataParameters", 1),
        Kind("target", "sagemaker", "SageMaker pipeline", "sagemaker", "pipeline/",
             "SageMakerPipelineParameters", 1),
        Kind("target", "timestream", "Timestream table", "timestream", "database/", "TimestreamParameters"),
        Kind("target", "inspector", "Inspector template", "inspector", "", None, 1),
    ),
}
# fmt: on
SOURCE_KINDS = {kind.name: kind for kind in KINDS["source"]}


@lru_cache(maxsize=64)  # each step of the work on one pipe asks again
def kinds_for(stage: Stage, arn: str) -> tuple[Kind, ...]:
    """Every kind that the ARN could be: two for an MQ broker, none for a service that is new to us."""
    if arn.startswith("smk://"):
        service, resource = "smk", ""
    elif parsed := parse_arn(arn):
        service, resource = parsed.service, parsed.resource
    else:
        return ()
    return tuple(kind for kind in KINDS[stage] if kind.fits(service, resource))


def kind_of(stage: Stage, spec: Spec) -> Kind | None:
    """The kind of one stage of a spec. `type` counts only where the ARN cannot tell."""
    fields = spec.get(stage)
    if not fields:
        return None
    candidates = kinds_for(stage, fields["arn"])
    if len(candidates) == 1:
        return candidates[0]
    return next((kind for kind in candidates or KINDS[stage] if kind.name == fields.get("type")), None)


def source_traits(spec: Spec) -> SourceTraits:
    kind = kind_of("source", spec)
    return kind.traits if kind else SourceTraits()
