"""Reads the settings of what pipes depend on. `iam.own` lists the permissions that these calls need."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pipectl.aws.connection import Connection
from pipectl.aws.errors import AwsError, translated
from pipectl.iam.dependencies import Resource
from pipectl.iam.policy import Policy, unqualified
from pipectl.model.arn import Arn, parse_arn
from pipectl.model.kinds import SOURCE_KINDS
from pipectl.model.paths import value_at

_MISSING_CODES = ("NotFound", "DoesNotExist", "NonExistent", "NoSuchEntity", "NoSuchBucket")
_SIGN_IN_METHODS = {
    "iam": ("Sasl", "Iam", "Enabled"),
    "scram": ("Sasl", "Scram", "Enabled"),
    "tls": ("Tls", "Enabled"),
    "none": ("Unauthenticated", "Enabled"),
}


@dataclass(frozen=True)
class Queue(Resource):
    url: str = ""
    messages: int = 0  # with those in flight
    dead_letter_queue: str = ""  # by its redrive policy


def _name(arn: Arn, separator: str = "/") -> str:
    return arn.resource.partition(separator)[2].partition(separator)[0]


def _text(arn: Arn) -> str:
    return ":".join(("arn", *arn))


def _policy(text: str | None) -> Policy | None:
    return json.loads(text) if text else None


def _state(state: str | None, *bad: str) -> str:
    return f"is in the state {state}" if state in bad else ""


def _queue(client: Any, arn: Arn) -> Resource:
    read = partial(client.get_queue_attributes, AttributeNames=["All"])
    url = f"{client.meta.endpoint_url.rstrip('/')}/{arn.account}/{arn.resource}"
    # AWS does not promise that form of URL, so only GetQueueUrl may say that the queue is missing.
    if (answer := unless_missing(lambda: read(QueueUrl=url))) is None:
        answer = read(QueueUrl=(url := client.get_queue_url(QueueName=arn.resource)["QueueUrl"]))
    queue = answer.get("Attributes", {})
    in_flight = int(queue.get("ApproximateNumberOfMessagesNotVisible", 0))
    return Queue(
        url=url,
        messages=int(queue.get("ApproximateNumberOfMessages", 0)) + in_flight,
        dead_letter_queue=json.loads(queue.get("RedrivePolicy") or "{}").get("deadLetterTargetArn", ""),
        retention=int(queue.get("MessageRetentionPeriod", 0)) or None,
        key=queue.get("KmsMasterKeyId"),
        policy=_policy(queue.get("Policy")),
        timeout=int(queue["VisibilityTimeout"]) if "VisibilityTimeout" in queue else None,
        has_redrive_policy=bool(queue.get("RedrivePolicy")),
        deduplicates_by_content=queue.get("ContentBasedDeduplication") == "true",
    )


def _topic(client: Any, arn: Arn) -> Resource:
    topic = client.get_topic_attributes(TopicArn=_text(arn))["Attributes"]
    return Resource(key=topic.get("KmsMasterKeyId"), policy=_policy(topic.get("Policy")))


def _table(client: Any, arn: Arn) -> Resource:
    table = client.describe_table(TableName=_name(arn))["Table"]
    stream = table.get("StreamSpecification", {})
    return Resource(
        key=value_at(table, ("SSEDescription", "KMSMasterKeyArn")),
        retention=SOURCE_KINDS["dynamodb"].traits.fixed_retention,
        latest_stream=table.get("LatestStreamArn") if stream.get("StreamEnabled") else None,
        stream_view=stream.get("StreamViewType"),
    )


def _stream(client: Any, arn: Arn) -> Resource:
    if "/consumer/" in arn.resource:
        client.describe_stream_consumer(ConsumerARN=_text(arn))
    stream = client.describe_stream_summary(StreamARN=_text(arn).partition("/consumer/")[0])[
        "StreamDescriptionSummary"
    ]
    return Resource(
        unusable=_state(stream["StreamStatus"], "DELETING"),
        key=stream.get("KeyId") if stream.get("EncryptionType") == "KMS" else None,
        retention=stream["RetentionPeriodHours"] * 3600,
        created=stream["StreamCreationTimestamp"].timestamp(),
    )


def _broker(client: Any, arn: Arn) -> Resource:
    broker = client.describe_broker(BrokerId=arn.resource.rpartition(":")[2])
    return Resource(
        unusable=_state(broker.get("BrokerState"), "CREATION_FAILED", "DELETION_IN_PROGRESS"),
        key=value_at(broker, ("EncryptionOptions", "KmsKeyId")),
        engine=broker.get("EngineType", "").lower(),
    )


def _kafka_cluster(client: Any, arn: Arn) -> Resource:
    cluster = client.describe_cluster_v2(ClusterArn=_text(arn))["ClusterInfo"]
    settings = cluster.get("Provisioned") or cluster.get("Serverless") or {}
    offered = settings.get("ClientAuthentication", {})
    methods = {method for method, path in _SIGN_IN_METHODS.items() if value_at(offered, path)}
    return Resource(
        unusable=_state(cluster.get("State"), "DELETING", "FAILED"),
        key=value_at(settings, ("EncryptionInfo", "EncryptionAtRest", "DataVolumeKMSKeyId")),
        sign_in_methods=frozenset(methods or ["iam" if cluster.get("Serverless") else "none"]),
    )


def _function(client: Any, arn: Arn) -> Resource:
    function = client.get_function_configuration(FunctionName=_text(arn))
    limit = client.get_function_concurrency(FunctionName=_name(arn, ":")).get("ReservedConcurrentExecutions")
    throttled = "has a reserved concurrency of 0, which refuses every call" if limit == 0 else ""
    return Resource(
        unusable=throttled or _state(function.get("State"), "Failed", "Deleting"),
        timeout=function.get("Timeout"),
    )


def _state_machine(client: Any, arn: Arn) -> Resource:
    named = _text(arn)
    whole, qualifier = unqualified(named)
    if qualifier and not qualifier.isdigit():
        # DescribeStateMachine takes a version, but no alias.
        client.describe_state_machine_alias(stateMachineAliasArn=named)
        named = whole
    # The definition may be encrypted, and we may not decrypt it.
    machine = client.describe_state_machine(stateMachineArn=named, includedData="METADATA_ONLY")
    return Resource(
        unusable=_state(machine.get("status"), "DELETING"),
        key=value_at(machine, ("encryptionConfiguration", "kmsKeyId")),
        is_express=machine.get("type") == "EXPRESS",
    )


def _bus(client: Any, arn: Arn) -> Resource:
    bus = client.describe_event_bus(Name=arn.resource.partition("/")[2])
    return Resource(key=bus.get("KmsKeyIdentifier"), policy=_policy(bus.get("Policy")))


def _api_destination(client: Any, arn: Arn) -> Resource | None:
    destination = client.describe_api_destination(Name=_name(arn))
    # One that is created again under its name gets another id at the end of its ARN.
    if not f"{destination['ApiDestinationArn']}/".startswith(f"{_text(arn)}/"):
        return None
    stars = destination.get("InvocationEndpoint", "").count("*")
    return Resource(unusable=_state(destination.get("ApiDestinationState"), "INACTIVE"), path_stars=stars)


def _log_group(client: Any, arn: Arn) -> Resource:
    # Only this call can be allowed for one group, so it is the one that tells of a missing group.
    client.describe_log_streams(logGroupName=_name(arn, ":"), limit=1)
    return log_group_settings(client, _name(arn, ":"))


def log_group_settings(client: Any, name: str) -> Resource:
    pages = client.get_paginator("describe_log_groups").paginate(logGroupNamePrefix=name)
    group: Any = next((each for each in pages.search("logGroups[]") if each["logGroupName"] == name), {})
    return Resource(key=group.get("kmsKeyId"), log_class=group.get("logGroupClass"))


def _firehose(client: Any, arn: Arn) -> Resource:
    stream = client.describe_delivery_stream(DeliveryStreamName=_name(arn))["DeliveryStreamDescription"]
    encryption = stream.get("DeliveryStreamEncryptionConfiguration", {})
    resource = Resource(
        unusable=_state(stream["DeliveryStreamStatus"], "CREATING_FAILED", "DELETING", "DELETING_FAILED"),
        key=encryption.get("KeyARN") if encryption.get("Status") != "DISABLED" else None,
    )
    if stream.get("DeliveryStreamType", "DirectPut") != "DirectPut":
        return replace(resource, unusable="reads from a source of its own, so it refuses records sent to it")
    return resource


def _ecs_cluster(client: Any, arn: Arn) -> Resource | None:
    clusters = client.describe_clusters(clusters=[_text(arn)])["clusters"]
    return Resource() if any(cluster["status"] != "INACTIVE" for cluster in clusters) else None


def _task_definition(client: Any, arn: Arn) -> Resource | None:
    try:
        task = client.describe_task_definition(taskDefinition=_name(arn))["taskDefinition"]
    except client.exceptions.ClientException as error:
        # ECS has no code of its own for a missing definition.
        if "Unable to describe task definition" in str(error):
            return None
        raise
    return Resource(
        arn=task["taskDefinitionArn"],
        unusable=_state(task.get("status"), "INACTIVE", "DELETE_IN_PROGRESS"),
        task_roles={field: task[field] for field in ("executionRoleArn", "taskRoleArn") if task.get(field)},
        containers=frozenset(container["name"] for container in task.get("containerDefinitions", ())),
        launch_types=frozenset(task.get("compatibilities", ())),
        network_mode=task.get("networkMode"),
    )


def _job_queue(client: Any, arn: Arn) -> Resource | None:
    for queue in client.describe_job_queues(jobQueues=[_text(arn)])["jobQueues"]:
        if queue.get("schedulingPolicyArn"):
            return Resource(unusable="is a fair-share queue, and a pipe cannot give the share that it needs")
        return Resource(unusable=_state(queue.get("state"), "DISABLED"))
    return None


def _job_definition(client: Any, arn: Arn) -> Resource | None:
    name, _, revision = _name(arn).partition(":")
    pages = client.get_paginator("describe_job_definitions").paginate(jobDefinitionName=name, status="ACTIVE")
    active = pages.search("jobDefinitions[].revision")
    return Resource() if any(revision in ("", str(number)) for number in active) else None


def _redshift_cluster(client: Any, arn: Arn) -> Resource:
    [cluster] = client.describe_clusters(ClusterIdentifier=_name(arn, ":"))["Clusters"]
    return Resource(unusable=_state(cluster.get("ClusterStatus"), "paused", "deleting"))


def _secret(client: Any, arn: Arn) -> Resource:
    secret = client.describe_secret(SecretId=_text(arn))
    unusable = "is scheduled for deletion" if secret.get("DeletedDate") else ""
    return Resource(arn=secret["ARN"], unusable=unusable, key=secret.get("KmsKeyId"))


def _key(client: Any, arn: Arn) -> Resource:
    key = client.describe_key(KeyId=_text(arn))["KeyMetadata"]
    if key.get("KeyManager") == "AWS":
        return Resource(arn=key["Arn"], aws_managed=True)
    bad = ("Disabled", "PendingDeletion", "PendingImport", "PendingReplicaDeletion", "Unavailable")
    policy = client.get_key_policy(KeyId=key["Arn"], PolicyName="default")["Policy"]
    return Resource(arn=key["Arn"], unusable=_state(key["KeyState"], *bad), policy=_policy(policy))


# By a dependency's kind: the client, and a call that gives the settings or else is true if it exists.
_READS: Mapping[str, tuple[str, Callable[[Any, Arn], Any]]] = {
    "activemq": ("mq", _broker),
    "apidestination": ("events", _api_destination),
    "batch": ("batch", _job_queue),
    "bucket": ("s3", lambda c, arn: c.get_bucket_location(Bucket=arn.resource)),
    "dynamodb": ("dynamodb", _table),
    "ecs": ("ecs", _ecs_cluster),
    "eventbus": ("events", _bus),
    "firehose": ("firehose", _firehose),
    "job-definition": ("batch", _job_definition),
    "key": ("kms", _key),
    "kinesis": ("kinesis", _stream),
    "lambda": ("lambda", _function),
    "logs": ("logs", _log_group),
    "msk": ("kafka", _kafka_cluster),
    "rabbitmq": ("mq", _broker),
    "redshift": ("redshift", _redshift_cluster),
    "sagemaker": ("sagemaker", lambda c, arn: c.describe_pipeline(PipelineName=_name(arn))),
    "secret": ("secretsmanager", _secret),
    "security-group": ("ec2", lambda c, arn: c.describe_security_groups(GroupIds=[_name(arn)])),
    "sns": ("sns", _topic),
    "sqs": ("sqs", _queue),
    "stepfunctions": ("stepfunctions", _state_machine),
    "subnet": ("ec2", lambda c, arn: c.describe_subnets(SubnetIds=[_name(arn)])),
    "task-definition": ("ecs", _task_definition),
}
READABLE_KINDS = frozenset(_READS)


def _key_grants(client: Any, arn: str, principal: str) -> Policy:
    pages = client.get_paginator("list_grants").paginate(KeyId=arn, GranteePrincipal=principal)
    granted = [f"kms:{operation}" for operation in pages.search("Grants[].Operations[]")]
    return {"Statement": [{"Effect": "Allow", "Principal": {"AWS": principal}, "Action": granted}]}


# What these let a principal do takes a call of its own, which is made only where nothing else allows it.
_GRANTS: Mapping[str, Callable[[Any, str, str], Policy | None]] = {
    "key": _key_grants,
    "kinesis": lambda c, arn, _: _policy(c.get_resource_policy(ResourceARN=arn).get("Policy")),
    "dynamodb": lambda c, arn, _: _policy(c.get_resource_policy(ResourceArn=arn).get("Policy")),
    "lambda": lambda c, arn, _: _policy(c.get_policy(FunctionName=arn).get("Policy")),
    "secret": lambda c, arn, _: _policy(c.get_resource_policy(SecretId=arn).get("ResourcePolicy")),
}
KINDS_WITH_SEPARATE_GRANTS = frozenset(_GRANTS)


def read_resource(connection: Connection, kind: str, text: str) -> Resource | None:
    """None where it does not exist. Most calls go by name, so the ARN must be of the connected account."""
    service, call = _READS[kind]
    arn = parse_arn(text)
    answer = arn and unless_missing(lambda: call(connection.client(service, arn.region or None), arn))
    return answer if isinstance(answer, Resource) else Resource() if answer else None


def functions_by_source(connection: Connection, sources: Collection[str]) -> dict[str, dict[str, float]]:
    """The Lambda functions that read each, with the time at which their mapping last changed."""
    only = {} if len(sources) > 1 else {"EventSourceArn": next(iter(sources))}
    found: dict[str, dict[str, float]] = defaultdict(dict)
    with translated():
        pages = connection.client("lambda").get_paginator("list_event_source_mappings").paginate(**only)
        for each in pages.search("EventSourceMappings[]"):
            if each["State"] not in ("Disabled", "Disabling", "Deleting"):
                name = each["FunctionArn"].partition(":function:")[2]
                found[each.get("EventSourceArn", "")][name] = each["LastModified"].timestamp()
    return found


def read_grants(connection: Connection, kind: str, arn: str, principal: str) -> Policy | None:
    """The resource's policy or, for a key, the principal's grants in the form of one."""
    service, region = _READS[kind][0], arn.split(":")[3]
    policy: Policy | None = unless_missing(
        lambda: _GRANTS[kind](connection.client(service, region), arn, principal)
    )
    return policy


def unless_missing(call: Callable[[], Any]) -> Any:
    try:
        with translated():
            return call()
    except AwsError as error:
        # SQS can give its code for a missing queue to a caller who may not see the queue.
        if any(word in error.code for word in _MISSING_CODES) and "do not have access" not in str(error):
            return None
        raise
