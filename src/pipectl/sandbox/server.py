"""The sandbox as tests and commands hold it: start it, watch its calls, and make trouble."""

import math
import os
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from email.utils import formatdate
from typing import TYPE_CHECKING, Self

from pipectl.model.clock import Clock
from pipectl.model.errors import PipectlError
from pipectl.sandbox import protocol
from pipectl.sandbox.calls import OPERATIONS, STS_OPERATIONS, Call, Json
from pipectl.sandbox.errors import ApiError
from pipectl.sandbox.faults import TRANSITION_BEFORE, CallFault, Faults, RateLimit, TransitionFault
from pipectl.sandbox.parameters import get_parameters
from pipectl.sandbox.pipes_api import PipesService
from pipectl.sandbox.settings import Settings
from pipectl.sandbox.states import Store, StoredPipe
from pipectl.sandbox.sts import Sts
from pipectl.sandbox.transport import HOST, HttpRequest, Listener, Response

if TYPE_CHECKING:
    from pipectl.sandbox.running.data_plane import Events

__all__ = ["CALLS_PATH", "ExtraMissingError", "Sandbox", "Settings"]

CALLS_PATH = "/_sandbox/calls"
_REQUEST_ID = "x-amzn-requestid"


class ExtraMissingError(PipectlError):
    """moto is not installed."""


class Sandbox:
    """A stand-in for the Pipes API and STS on loopback. With `events`, moto is the rest and pipes run."""

    def __init__(
        self,
        clock: Clock | None = None,
        settings: Settings | None = None,
        port: int = 0,
        *,
        events: bool = False,
    ) -> None:
        self.calls: list[Call] = []
        # It runs before each call with no lock held, so it may call the sandbox, block, or raise ApiError.
        self.on_call: Callable[[Call], object] | None = None
        self._clock = clock or Clock()
        self._settings = settings or Settings()
        self._port = port
        self._lock = threading.RLock()
        self._faults = Faults()
        self._rate_limit = RateLimit()
        self._store = Store(self._settings, self._faults)
        self._pipes_api = PipesService(self._store, self._settings, self._faults)
        self._sts = Sts()
        self._counts: Counter[str] = Counter()
        self._throttled = 0
        self._crash: BaseException | None = None
        self._events = self._new_events() if events else None

    def _new_events(self) -> "Events":
        try:
            from pipectl.sandbox.running.data_plane import Events
        except ModuleNotFoundError as error:
            raise ExtraMissingError(
                f"Moving events needs the extra `sandbox`, and {error.name} is not installed. "
                "In a checkout of pipectl, run: pip install '.[sandbox]'"
            ) from None
        events = self._store.data_plane = Events(self._clock, self._settings, self._store, self._lock)
        return events

    def __enter__(self) -> Self:
        try:
            listener = Listener(self._port, self._answer)
        except OSError as error:
            raise PipectlError(
                f"The sandbox cannot listen on port {self._port}: {error.strerror}."
            ) from error
        self._port = listener.port
        with ExitStack() as stack:
            stack.callback(listener.stop)
            if self._events:
                stack.enter_context(self._events.started(self.url, self._port))
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()
        # A client would retry past a failed assertion in a hook, or past a bug here.
        if self._crash:
            raise self._crash

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self._port}"

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def events(self) -> "Events":
        if self._events is None:
            raise LookupError("this sandbox was made without events")
        return self._events

    @property
    def writes(self) -> list[Call]:
        """The calls that tried to change a pipe, the console's aside."""
        return [call for call in self.calls if call.is_write and not call.from_console]

    def environment(self) -> dict[str, str]:
        """The variables that point an AWS client here, with keys that are good nowhere else."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "sandbox",
            "AWS_SECRET_ACCESS_KEY": "sandbox",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            # A user's profile can name another endpoint, or turn the one above off.
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
            # StartSyncExecution would go to the host sync-127.0.0.1.
            **({"AWS_DISABLE_HOST_PREFIX_INJECTION": "true"} if self._events else {}),
        }

    def take_over_environment(self) -> None:
        """Points this process and its children here. The user's AWS settings and proxy play no more part."""
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                del os.environ[name]
        os.environ.update(self.environment())

    def fail(
        self,
        operation: str,
        error: str = "InternalException",
        times: int | None = 1,
        name: str | None = None,
        after_effect: bool = False,
        *,
        message: str | None = None,
        account: str | None = None,
        region: str | None = None,
    ) -> None:
        """Fails the next matching calls. `*` is any operation, and `times=None` is for ever.

        A call that moto serves has its service in front, as in `ssm:GetParameters`.
        With `after_effect` the call is carried out first. The error `ConnectionClosed` sends no answer.
        """
        if operation != "*" and operation not in OPERATIONS and not (self._events and ":" in operation):
            raise ValueError(f"{operation} is not an operation of the sandbox")
        wanted = {"operation": operation, "name": name, "account": account, "region": region}
        only = {key: value for key, value in wanted.items() if value and value != "*"}
        with self._present():
            self._faults.calls.append(CallFault(only, error, message, after_effect, _count(times)))

    def fail_transition(
        self, name: str | None, state: str, reason: str | None, times: int | None = 1
    ) -> None:
        """The pipe's next transitions that can end in this failed state do. No name is any pipe."""
        if state not in TRANSITION_BEFORE:
            raise ValueError(f"{state} is not a failed state")
        with self._present():
            self._faults.transitions.append(TransitionFault(name, state, reason, _count(times)))

    def fresh_role(self, arn: str, seconds: float) -> None:
        """For this long, IAM has not spread the role, and a create, update or start that uses it fails."""
        with self._present() as now:
            self._faults.role_ready_at[arn] = now + seconds

    def powerless_role(self, arn: str) -> None:
        """The role may not read any source, so a create, update or start with it fails after HTTP 200."""
        with self._present():
            self._faults.powerless_roles.add(arn)

    def auto_stop(self, name: str, reason: str) -> None:
        """AWS stops the running pipes of this name, as it does after many client errors."""
        with self._present() as now:
            for pipe in self._named(name, "RUNNING"):
                self._store.auto_stop(pipe, reason, now)

    def report_problem(self, name: str, problem: str) -> None:
        """The pipes of this name stay RUNNING, with a StateReason that says that they cannot work."""
        with self._present():
            for pipe in self._named(name, "RUNNING"):
                pipe.reason = f"PROBLEM: {problem}"

    def add_system_tags(self, name: str, tags: dict[str, str]) -> None:
        """Writes `aws:` tags, as CloudFormation does and no caller can."""
        with self._present():
            for pipe in self._named(name):
                pipe.tags |= tags

    def expire_sessions(self) -> None:
        """All credentials that AssumeRole has given out expire now."""
        with self._present():
            self._sts.expire_sessions()

    def clear_faults(self) -> None:
        with self._present():
            self._faults.clear()

    def settle(self) -> None:
        """Ends every transition now, without moving the clock."""
        with self._present() as now:
            self._store.advance(now, all_the_way=True)

    @contextmanager
    def _present(self) -> Iterator[float]:
        """Holds the lock, with every transition that is due ended."""
        with self._events.held() if self._events else self._lock:
            now = self._clock.now()
            self._store.advance(now)
            yield now

    def _named(self, name: str, state: str | None = None) -> list[StoredPipe]:
        found = [p[name] for p in self._store.pipes.values() if name in p and state in (None, p[name].state)]
        if not found:
            raise LookupError(f"the sandbox has no pipe {name}" + (f" that is {state}" if state else ""))
        return found

    def _answer(self, request: HttpRequest) -> Response:
        response = self._undated_answer(request)
        date = formatdate(self._clock.now(), usegmt=True)
        headers = {name: value for name, value in response.headers.items() if name.lower() != _REQUEST_ID}
        return response._replace(headers=headers | {"Date": date, _REQUEST_ID: str(uuid.uuid4())})

    def _undated_answer(self, request: HttpRequest) -> Response:
        if request.target == CALLS_PATH:
            return protocol.write_json(self._tally(reset=request.method == "DELETE"))
        try:
            scope = protocol.read_scope(request)
            operation, name, parameters = protocol.read_operation(
                request, scope.service, with_moto=self._events is not None
            )
        except ApiError as error:
            with self._lock:
                self._counts["Unserved"] += 1
            return protocol.write_error(request, error)
        account, principal = self._sts.identify(scope, self._settings)
        now = self._clock.now()
        call = Call(operation, name, account, scope.region, scope.access_key, principal, parameters, now)
        try:
            response = self._serve(call, scope, request)
        except BaseException as error:  # pytest's failures are not Exceptions
            refusal = self._as_refusal(error)
            call.error, response = refusal.code, protocol.write_error(request, refusal)
        call.status = response.status
        if call.from_pipe:
            return response
        self._record(call)
        if self._settings.latency_seconds and not call.from_console:
            time.sleep(self._settings.latency_seconds)
        return response

    def _serve(self, call: Call, scope: protocol.SigningScope, request: HttpRequest) -> Response:
        spared = call.from_console or call.from_pipe
        if (hook := self.on_call) and not spared:
            hook(call)
        with self._present() as now:
            self._sts.refuse_if_expired(scope)
            fault = None if spared else self._admit(call)
            if fault and not fault.after_effect:
                raise fault.error(call)
            if call.operation in STS_OPERATIONS:
                response = protocol.write_result(call.operation, self._sts.serve(call, self._settings))
            elif call.operation == "DescribeTable":
                response = protocol.write_json(protocol.example_table(call.account, call.region))
            elif not call.is_for_moto:
                response = protocol.write_result(call.operation, self._pipes_api.serve(call, now))
        # Outside the lock, since it may wait for a message or run a function.
        if call.operation == "ssm:GetParameters":
            response = get_parameters(call, request, self.events.serve)
        elif call.is_for_moto:
            response = self.events.serve(call, request)
        if fault:
            raise fault.error(call)
        return response

    def _admit(self, call: Call) -> CallFault | None:
        to_pipes = call.operation not in STS_OPERATIONS and not call.is_for_moto
        if (limit := self._settings.calls_per_second) and to_pipes:
            self._rate_limit.admit(call, limit, self._clock.monotonic())
        return self._faults.take_for_call(call)

    def _as_refusal(self, error: BaseException) -> ApiError:
        if isinstance(error, ApiError):
            return error
        self._crash = self._crash or error
        return ApiError("InternalException", f"The sandbox itself failed: {error!r}")

    def _record(self, call: Call) -> None:
        with self._lock:
            self._counts[call.operation] += 1
            self._throttled += call.error == "ThrottlingException"
            if self._settings.record_calls:
                self.calls.append(call)

    def _tally(self, *, reset: bool) -> Json:
        with self._lock:
            tally = {"calls": dict(self._counts), "total": self._counts.total(), "throttled": self._throttled}
            if reset:
                self._counts.clear()
                self._throttled = 0
            return tally


def _count(times: int | None) -> float:
    return math.inf if times is None else times
