"""AWS, made up, behind boto3's session. Pipes is the sandbox's own API, called with no HTTP."""

import json
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cache, partial
from math import inf
from types import SimpleNamespace

import jmespath
from botocore.exceptions import ClientError, ReadTimeoutError
from greenlet import getcurrent

from pipectl.sandbox.calls import Call
from pipectl.sandbox.errors import ApiError
from pipectl.sandbox.faults import Faults as SandboxFaults
from pipectl.sandbox.pipes_api import PipesService
from pipectl.sandbox.states import Store
from simulation.project import ACCOUNT, PARAMETER, arn_of, name_in
from simulation.traffic import ENVIRONMENTS, Traffic

CALLER = f"arn:aws:iam::{ACCOUNT}:user/deployer"
LONGEST_ANSWER = 2.0  # seconds between a call's effect and its answer, short of a hang
_HANG_SECONDS = 90  # three tries of botocore's
_TIMES = ("CreationTime", "LastModifiedTime", "StartingPositionTimestamp")


class Faults:
    """Which services misbehave, and until when."""

    def __init__(self, scheduler):
        self.spells = []  # service, mode, start and end
        self.writes_until_crash = None
        self.metric_delay = 60
        self._scheduler = scheduler

    def begin(self, service, mode, seconds):
        self.spells.append([service, mode, self._scheduler.now, self._scheduler.now + seconds])

    def on(self, service):
        """Of two faults that overlap, the earlier one is in force."""
        now = self._scheduler.now
        return next((mode for name, mode, _, end in self.spells if name == service and now < end), None)

    def has_cut_off(self, service, seconds):
        """Whether one fault has kept the service from answering for this long."""
        now = self._scheduler.now
        spells = (each[1:] for each in self.spells if each[0] == service and now - seconds < each[3])
        mode, began, end = next(spells, (None, 0, 0))
        return mode in ("fails", "hangs") and began < now - seconds and now < end

    def since(self, moment, services=None, mode=None):
        """Whether any such fault has been in force since then."""
        return any(
            end > moment and (services is None or name in services) and mode in (None, its_mode)
            for name, its_mode, _, end in self.spells
        )

    def end(self):
        self.writes_until_crash, self.metric_delay = None, 60
        for spell in self.spells:
            spell[3] = min(spell[3], self._scheduler.now)


class Iam:
    """Two roles that may do anything, one that may not send, and those that pipectl keeps."""

    def __init__(self):
        trust = {"Statement": [_allow("sts:AssumeRole") | {"Principal": {"Service": "pipes.amazonaws.com"}}]}
        reading = [
            "sqs:ReceiveMessage",
            "sqs:DeleteMessage",
            "sqs:GetQueueAttributes",
            "kinesis:*",
            "dynamodb:*",
        ]
        self.roles, self.policies = {}, {}
        for name, actions in (("role1", "*"), ("role2", "*"), ("weak", reading)):
            self.roles[name] = {"RoleName": name, "Arn": f"arn:aws:iam::{ACCOUNT}:role/{name}"}
            self.roles[name]["AssumeRolePolicyDocument"] = trust
            self.policies[name] = {"Statement": [_allow(actions) | {"Resource": "*"}]}

    def allows(self, role, resource):
        name = role.rpartition("/")[2]
        if "/pipectl/" not in role:
            return name != "weak" or name_in(resource).startswith(("queue", "stream", "table"))
        statements = self.policies.get(name, {}).get("Statement", ())
        scopes = set(re.findall(r"arn:[^'\"]+", str([each["Resource"] for each in statements])))
        return any(fnmatchcase(resource, arn) for arn in scopes)

    def serve(self, operation, arguments):
        name = arguments.get("RoleName")
        if operation == "CreateRole":
            if name in self.roles:
                raise ApiError("EntityAlreadyExists", f"{name} exists.")
            arn = f"arn:aws:iam::{ACCOUNT}:role{arguments['Path']}{name}"
            self.roles[name] = arguments | {"Arn": arn}
            self.serve("PutRolePermissionsBoundary", arguments)
            trust = {"RoleName": name, "PolicyDocument": arguments["AssumeRolePolicyDocument"]}
            return self.serve("UpdateAssumeRolePolicy", trust)
        if name and name not in (
            self.policies if operation.endswith("tRolePolicy") and "Get" in operation else self.roles
        ):
            raise ApiError("NoSuchEntity", f"{name} cannot be found.")
        return self._answer(operation, name, arguments) or {}

    def _answer(self, operation, name, arguments):
        match operation:
            case "PutRolePermissionsBoundary":
                boundary = {"PermissionsBoundaryArn": arguments["PermissionsBoundary"]}
                self.roles[name] = self.roles[name] | {"PermissionsBoundary": boundary}
            case "UpdateAssumeRolePolicy":
                trust = json.loads(arguments["PolicyDocument"])
                self.roles[name] = self.roles[name] | {"AssumeRolePolicyDocument": trust}
            case "PutRolePolicy":
                self.policies[name] = json.loads(arguments["PolicyDocument"])
            case "DeleteRolePolicy":
                self.policies.pop(name, None)
            case "DeleteRole":
                del self.roles[name]
        anything = {"Statement": [_allow("*") | {"Resource": "*"}]}
        return {
            "GetRole": {"Role": self.roles.get(name)},
            "GetRolePolicy": {"PolicyDocument": self.policies.get(name)},
            "ListRolePolicies": {"PolicyNames": ["pipectl"] * (name in self.policies)},
            "ListAttachedRolePolicies": {"AttachedPolicies": []},
            "ListRoles": {"Roles": [role for role in self.roles.values() if "/pipectl/" in role["Arn"]]},
            "GetPolicy": {"Policy": {"DefaultVersionId": "v1"}},
            "GetPolicyVersion": {"PolicyVersion": {"Document": anything}},
        }.get(operation)


def _allow(actions):
    return {"Effect": "Allow", "Action": actions}


class Aws:
    def __init__(self, scheduler, settings, faults, judge):
        self.iam = Iam()
        self.failing_transitions = SandboxFaults()
        self.store = Store(settings, self.failing_transitions)
        self.traffic = self.store.data_plane = Traffic(self, settings, judge)
        self.missing = {(where, "unbuilt"): -inf for where in ENVIRONMENTS.values()}  # queues, and since when
        self.parameter = "out1"
        self.mappings = {}  # the queues that a Lambda function reads, and since when
        self.calls = Counter()
        self.answered_at = defaultdict(lambda: -inf)  # when each service last gave an answer
        self.on_crash = lambda process: None
        self._pipes = PipesService(self.store, settings, self.failing_transitions)
        self._scheduler, self._faults, self._judge = scheduler, faults, judge

    def exists(self, where, queue):
        return (where, queue) not in self.missing

    def console(self, region, operation, **arguments):
        """A person's call to Pipes, which no fault touches. Raises ApiError."""
        self.store.advance(self._scheduler.now)
        return serve_pipes(self._pipes, self._scheduler.now, region, operation, arguments)

    def call(self, service, region, operation, **arguments):
        """One call of pipectl's, from the running task."""
        process, random = getcurrent().process, self._scheduler.random
        is_write = not operation.startswith(("Get", "List", "Describe"))
        process.sleep(random.uniform(0.005, 0.03))
        self.calls[service] += 1
        fault = self._faults.on(service)
        if fault == "hangs":
            process.sleep(_HANG_SECONDS)
            raise ReadTimeoutError(endpoint_url="")
        try:
            if fault in ("fails", "denies") or (fault in ("flakes", "throttles") and random.random() < 0.4):
                code = {"denies": "AccessDeniedException", "throttles": "ThrottlingException"}
                raise ApiError(code.get(fault, "InternalException"), "A fault was drawn.")
            answer = self._serve(process, service, region, operation, arguments, is_write)
        except ApiError as error:
            raise client_error(error, operation) from None
        self.answered_at[service] = self._scheduler.now
        if is_write:
            self._count_towards_a_crash(process)
        if random.random() < 0.02:
            process.sleep(random.uniform(0, LONGEST_ANSWER))
        if is_write and fault == "loses-answers" and random.random() < 0.6:
            raise ReadTimeoutError(endpoint_url="")
        return _with_status(answer) | answer

    def _count_towards_a_crash(self, process):
        if self._faults.writes_until_crash is not None:
            self._faults.writes_until_crash -= 1
            if self._faults.writes_until_crash <= 0:
                self._faults.writes_until_crash = None
                self.on_crash(process)
                process.sleep(0)

    def _serve(self, process, service, region, operation, arguments, is_write):
        where = ENVIRONMENTS[region]
        if service not in ("pipes", "iam"):
            return self._side_service(where, region, operation, arguments)
        serve = partial(self.console, region, operation, **arguments)
        if service == "iam":
            serve = partial(self.iam.serve, operation, arguments)
        if not is_write:
            return serve()
        self._scheduler.stir()
        self.store.advance(self._scheduler.now)
        with self._judge.watching(process, where, operation, arguments):
            return serve()

    def _side_service(self, where, region, operation, arguments):
        match operation:
            case "GetCallerIdentity":
                return {"Account": ACCOUNT, "Arn": CALLER}
            case "GetParameters":
                value = arn_of(self.parameter, region)
                return {"Parameters": [{"Name": PARAMETER, "Type": "String", "Value": value}]}
            case "GetQueueUrl" | "GetQueueAttributes":
                return self._queue(
                    where, region, arguments.get("QueueName") or arguments["QueueUrl"].split("/")[-1]
                )
            case "DescribeTable":
                stream = arn_of(arguments["TableName"], region)
                return {"Table": {"LatestStreamArn": stream, "StreamSpecification": {"StreamEnabled": True}}}
            case "DescribeStreamSummary":
                return {
                    "StreamDescriptionSummary": {
                        "StreamStatus": "ACTIVE",
                        "RetentionPeriodHours": 24,
                        "StreamCreationTimestamp": datetime.fromtimestamp(0, UTC),
                    }
                }
            case "GetResourcePolicy":
                return {}
            case "ListEventSourceMappings":
                function = f"arn:aws:lambda:{region}:{ACCOUNT}:function:consumer"
                mapping = {"FunctionArn": function, "State": "Enabled"}
                return {
                    "EventSourceMappings": [
                        mapping
                        | {
                            "EventSourceArn": arn_of(q, region),
                            "LastModified": datetime.fromtimestamp(at, UTC),
                        }
                        for q, at in self.mappings.items()
                    ]
                }
            case "GetMetricData":
                return {
                    "MetricDataResults": [
                        self._series(where, q, arguments) for q in arguments["MetricDataQueries"]
                    ]
                }
        raise NotImplementedError(operation)

    def _queue(self, where, region, name):
        if not self.exists(where, name):
            raise ApiError("QueueDoesNotExist", "The specified queue does not exist.")
        attributes = {"ApproximateNumberOfMessages": self.traffic.dead_letters.get((where, name), 0)}
        if name.startswith("queue"):
            attributes["RedrivePolicy"] = json.dumps({"deadLetterTargetArn": arn_of(f"dead-{name}", region)})
        return {"QueueUrl": name, "Attributes": attributes}

    def visible(self, where, metric, subject):
        newest = self._scheduler.now - self._faults.metric_delay
        return {
            at: n for at, n in self.traffic.metrics.get((where, metric, subject), {}).items() if at <= newest
        }

    def _series(self, where, query, arguments):
        stat, start = query["MetricStat"], arguments["StartTime"].timestamp()
        periods, metric = defaultdict(list), stat["Metric"]
        for at, value in self.visible(where, metric["MetricName"], metric["Dimensions"][0]["Value"]).items():
            if start <= at < arguments["EndTime"].timestamp():
                periods[at - (at - start) % stat["Period"]].append(value)
        return {
            "Id": query["Id"],
            "Timestamps": [datetime.fromtimestamp(at, UTC) for at in periods],
            "Values": list(map(sum if stat["Stat"] == "Sum" else max, periods.values())),
        }


def client_error(error, operation):
    said = {"Error": {"Code": error.code, "Message": error.message}}
    return ClientError(said | {"ResponseMetadata": {"HTTPStatusCode": error.status}}, operation)


def serve_pipes(api, now, region, operation, arguments):
    name = arguments.get("Name") or arguments.get("resourceArn", "").partition(":pipe/")[2] or None
    call = Call(operation, name, ACCOUNT, region, "testing", CALLER, _plain(arguments), now)
    return _with_status(_parsed(api.serve(call, now)))


def _with_status(answer):
    status = 204 if answer is None else 200
    return (answer or {}) | {"ResponseMetadata": {"HTTPHeaders": {}, "HTTPStatusCode": status}}


def _plain(value):
    """A request as it would be after the wire."""
    if isinstance(value, datetime):
        return value.timestamp()
    if isinstance(value, dict):
        return {key: _plain(_time(each) if key in _TIMES else each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


def _time(value):
    return datetime.fromisoformat(value) if isinstance(value, str) else value


def _parsed(value):
    """An answer as botocore would give it."""
    if isinstance(value, dict):
        return {k: datetime.fromtimestamp(v, UTC) if k in _TIMES else _parsed(v) for k, v in value.items()}
    return [_parsed(each) for each in value] if isinstance(value, list) else value


@cache
def _operation(method):
    return method.title().replace("_", "")


class Client:
    def __init__(self, call):
        self._call = call
        self.meta = SimpleNamespace(endpoint_url="", events=SimpleNamespace(register=lambda *_: None))

    def __getattr__(self, method):
        return partial(self._call, _operation(method))

    def get_paginator(self, method):
        return SimpleNamespace(paginate=partial(Pages, getattr(self, method)))


class Pages:
    def __init__(self, call, **arguments):
        self._call, self._arguments = call, arguments

    def __iter__(self):
        yield (page := self._call(**self._arguments))
        while "NextToken" in page:
            yield (page := self._call(**self._arguments, NextToken=page["NextToken"]))

    def search(self, path):
        return [found for page in self for found in jmespath.search(path, page)]


class BotocoreSession:
    """Ignores every setting. A real one would take 6 ms for each connection."""

    def __getattr__(self, name):
        return lambda *arguments, **keywords: self


class Session:
    """As much of boto3's as pipectl uses."""

    def __init__(self, aws, botocore_session, region_name):
        self._aws, self.region_name, self.events = aws, region_name, botocore_session

    def get_credentials(self):
        return None

    def client(self, service, config):
        return Client(partial(self._aws.call, service, config.region_name or self.region_name))
