"""The Pipes API, in pipectl's values."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from weakref import WeakSet

from botocore import xform_name

from pipectl.aws.errors import CLOSED, AwsError, translated
from pipectl.aws.pacing import Pacer
from pipectl.model.clock import Clock
from pipectl.model.convert import from_request, parameters_set
from pipectl.model.credentials import scrubbed
from pipectl.model.live import LivePipe, Summary

PAGE_SIZE = 100  # the most that ListPipes allows
_READ_DELAYS = (0.1, 0.4, 1.0)
_MOST_THROTTLES = 20
_CLOCK_TOLERANCE = 2  # seconds; the Date header has whole ones

# Told the operation and its outcome: succeeded, throttled, not_found or failed.
RequestListener = Callable[[str, str], None]


_in_use: "WeakSet[PipesApi]" = WeakSet()


def close_all() -> None:
    """For Ctrl-C, which reaches only the main thread while others are making the calls."""
    for api in list(_in_use):
        api.close()


class PipesApi:
    def __init__(self, client: Any, clock: Clock, on_request: RequestListener) -> None:
        self._client = client
        self._clock = clock
        self._on_request = on_request
        self._pacer = Pacer(clock)
        self._clock_error = 0.0
        self._closed = False
        _in_use.add(self)

    def summaries(self) -> Iterator[Summary]:
        """Yields each page as it arrives, so that the caller can describe while this lists."""
        position: dict[str, str] = {}
        while True:
            page = self._read("ListPipes", {"Limit": PAGE_SIZE, **position})
            yield from map(_summary, page.get("Pipes", ()))
            if not page.get("NextToken"):
                return
            position = {"NextToken": page["NextToken"]}

    def describe(self, name: str) -> LivePipe | None:
        try:
            answer = self._read("DescribePipe", {"Name": name})
        except AwsError as error:
            if error.code == "NotFoundException":
                return None
            raise
        spec, summary = from_request(answer), _summary(answer)
        summary = replace(summary, state_reason=scrubbed(summary.state_reason, [spec]))
        return LivePipe(summary, spec, answer.get("Tags") or {}, parameters_set(answer))

    def now(self) -> float:
        """The time by AWS's clock, for whatever goes into a tag or a starting position."""
        return self._clock.now() - self._clock_error

    def wait_for_turn(self) -> int:
        """Waits out any throttling. The ticket is for `write`, which then goes out at once."""
        return self._pacer.wait_for_turn()

    def write(self, operation: str, arguments: Mapping[str, Any], ticket: int) -> None:
        """One attempt. A second must follow a fresh read, since the pipe may have been held meanwhile."""
        self._call(str(operation), arguments, ticket)

    def close(self) -> None:
        """Makes every later call fail at once."""
        self._closed = True

    def _read(self, operation: str, arguments: Mapping[str, Any]) -> Any:
        delays, throttles = list(_READ_DELAYS), 0
        while True:
            self._check_open()
            try:
                return self._call(operation, arguments, self._pacer.wait_for_turn())
            except AwsError as error:
                if error.throttled and throttles < _MOST_THROTTLES:
                    throttles += 1
                elif error.temporary and delays:
                    self._clock.sleep(delays.pop(0))
                else:
                    raise

    def _call(self, operation: str, arguments: Mapping[str, Any], ticket: int) -> Any:
        self._check_open()
        sent_at = self._clock.now()
        try:
            with translated():
                answer = getattr(self._client, xform_name(operation))(**arguments)
        except AwsError as error:
            self._pacer.record(ticket, throttled=error.throttled)
            missing = error.code == "NotFoundException"
            self._on_request(
                operation, "throttled" if error.throttled else "not_found" if missing else "failed"
            )
            raise
        self._pacer.record(ticket, throttled=False)
        self._on_request(operation, "succeeded")
        if date := parsedate_tz(answer["ResponseMetadata"]["HTTPHeaders"].get("date", "")):
            theirs, ours = mktime_tz(date), self._clock.now()
            agrees = sent_at - _CLOCK_TOLERANCE <= theirs <= ours + _CLOCK_TOLERANCE
            self._clock_error = 0.0 if agrees else ours - theirs
        return answer

    def _check_open(self) -> None:
        if self._closed:
            raise AwsError("pipectl is stopping.", CLOSED, temporary=True)


def _summary(answer: Mapping[str, Any]) -> Summary:
    """AWS's model makes every member optional, and one odd pipe must not hide the others."""
    arn = answer.get("Arn") or ""
    if not (name := answer.get("Name") or arn.partition(":pipe/")[2]):
        raise AwsError(
            "AWS told of a pipe with no name, so it is not known which pipes exist.", temporary=True
        )
    created, modified = (
        moment.timestamp() if (moment := answer.get(key)) else 0.0
        for key in ("CreationTime", "LastModifiedTime")
    )
    return Summary(
        name=name,
        arn=arn,
        # A state that pipectl does not know counts as a transition, which it waits for.
        current_state=answer.get("CurrentState") or "UNKNOWN",
        desired_state=answer.get("DesiredState") or "UNKNOWN",
        created=created,
        modified=modified or created,
        source=answer.get("Source") or "",
        target=answer.get("Target") or "",
        enrichment=answer.get("Enrichment") or "",
        state_reason=answer.get("StateReason") or "",
    )
