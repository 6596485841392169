"""Signs in to AWS for one environment."""

import os
import threading
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import boto3
import botocore.loaders
import botocore.session
from botocore import credentials
from botocore.config import Config
from botocore.exceptions import NoRegionError

from pipectl import __version__
from pipectl.aws.answers import refuse_foreign_answer
from pipectl.aws.errors import AwsError, translated
from pipectl.aws.pacing import CallQueue
from pipectl.aws.pipes import PipesApi, RequestListener
from pipectl.model.clock import Clock
from pipectl.model.project import Environment

DEFAULT_CONCURRENCY = 64

_CONFIG = Config(
    connect_timeout=5,
    read_timeout=30,
    retries={"mode": "standard"},
    user_agent_extra=f"pipectl/{__version__}",
)
# Sessions share one loader, which is not thread-safe.
_making_clients = threading.Lock()


@dataclass(eq=False)
class Connection:
    """Made by `connect`. Its environment's account and region are known."""

    _session: Any
    environment: Environment
    caller: str  # the ARN that AWS knows us by
    caller_name: str  # the user or session that pipectl started as, before any assumeRole
    pipes: PipesApi
    concurrency: int
    clock: Clock
    _clients: dict[tuple[str, str | None], Any] = field(default_factory=dict)

    def client(self, service: str, region: str | None = None) -> Any:
        """A boto3 client, for the modules of this package. Call it under `translated`."""
        if (service, region) not in self._clients:
            config = Config(max_pool_connections=self.concurrency, region_name=region)
            self._clients[service, region] = _client(self._session, service, config)
        return self._clients[service, region]

    def client_without_retries(self, service: str, timeout: int = 310) -> Any:
        """For a call that must not be repeated blindly. By default it waits as long as a pipe would."""
        once = {"total_max_attempts": 1}
        config = Config(read_timeout=timeout, retries=once, max_pool_connections=self.concurrency)
        return _client(self._session, service, config)

    def calls(self, most: int) -> CallQueue:
        """A queue that runs this many calls at once, or fewer where `concurrency` says so."""
        return CallQueue(min(most, self.concurrency), self.clock)


def connect(
    environment: Environment,
    clock: Clock,
    concurrency: int = DEFAULT_CONCURRENCY,
    on_request: RequestListener = lambda operation, outcome: None,
) -> Connection:
    """Checks that the credentials are for the pinned account, before any other call."""
    with translated():
        # boto3 reads only AWS_DEFAULT_REGION. The AWS CLI and the other SDKs put AWS_REGION first.
        session = new_session(environment.region or os.environ.get("AWS_REGION") or None)
        if not (region := session.region_name):
            raise NoRegionError
        identity = _identity(session, on_request)
        name = identity["Arn"].rpartition("/")[2].rpartition(":")[2]
        if environment.assume_role:
            session = new_session(region, _AssumedRole(session, environment, name))
            identity = _identity(session, on_request)
        # PipesApi retries by itself, because a write must not be repeated without a fresh read.
        config = Config(max_pool_connections=concurrency + 1, retries={"total_max_attempts": 1})
        client = _client(session, "pipes", config)
    if environment.account not in (None, identity["Account"]):
        raise AwsError(
            f"Environment {environment.name} is pinned to account {environment.account}, but these "
            f"credentials are for {identity['Account']}: switch AWS_PROFILE, or set assumeRole.",
            "WrongAccount",
        )
    resolved = replace(environment, account=identity["Account"], region=region)
    return Connection(
        session, resolved, identity["Arn"], name, PipesApi(client, clock, on_request), concurrency, clock
    )


def _identity(session: Any, on_request: RequestListener) -> Any:
    outcome = "failed"
    try:
        identity = _client(session, "sts", Config()).get_caller_identity()
        outcome = "succeeded"
    finally:
        on_request("GetCallerIdentity", outcome)
    return identity


class _AssumedRole(credentials.CredentialProvider):  # type: ignore[misc]
    METHOD = "assume-role"

    def __init__(self, source: Any, environment: Environment, caller_name: str) -> None:
        # CloudTrail shows the session's name, which may have up to 64 characters.
        arguments = {"RoleSessionName": f"pipectl-{caller_name}"[:64]}
        if environment.external_id:
            arguments["ExternalId"] = environment.external_id
        self._fetcher = credentials.AssumeRoleCredentialFetcher(
            lambda service, **keys: _client(source, service, Config(), **keys),
            source.get_credentials(),
            environment.assume_role,
            extra_args=arguments,
        )

    def load(self) -> Any:
        return credentials.DeferredRefreshableCredentials(self._fetcher.fetch_credentials, self.METHOD)


def new_session(region: str | None, role: _AssumedRole | None = None) -> Any:
    core = botocore.session.get_session()
    session = boto3.Session(botocore_session=core, region_name=region)
    session.events.register("before-parse", refuse_foreign_answer)
    if role:
        core.register_component("credential_provider", credentials.CredentialResolver([role]))
    core.register_component("data_loader", _loader())
    return session


@cache
def _loader() -> Any:
    # A loader of its own would cost each environment several MiB of service models.
    return botocore.loaders.Loader()


def _client(session: Any, service: str, config: Config, **keys: str) -> Any:
    # Finding credentials can be slow, so it happens outside the lock that all environments share.
    session.get_credentials()
    with _making_clients:
        try:
            # A copy, since botocore writes the settings that it finds into `retries`.
            return session.client(service, config=deepcopy(_CONFIG).merge(config), **keys)
        except ValueError as error:
            raise AwsError(f"The AWS settings cannot be used: {error}") from None
