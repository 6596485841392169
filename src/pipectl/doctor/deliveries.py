"""Why a live pipe's events are not arriving: by its state, backlog, executions and dead letters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pipectl.app.executions import how_to_log
from pipectl.app.live_pipe import OpenPipe
from pipectl.aws.account import Readings
from pipectl.aws.errors import AwsError
from pipectl.doctor.failures import explain
from pipectl.doctor.report import Check, Likelihood, Outcome, not_read
from pipectl.model.clock import format_duration
from pipectl.model.kinds import source_traits
from pipectl.model.live import Summary
from pipectl.model.pipe import Pipe, Spec
from pipectl.plan import marks, reasons
from pipectl.plan.condition import stopped_outside
from pipectl.plan.history import read_history
from pipectl.report.text import counted
from pipectl.status.executions import Execution
from pipectl.status.health import RECENT_SECONDS, Health

WINDOW = 3600
_BY_A_PERSON = ("", reasons.ROUTINE_REASON, "User initiated")
# A busy pipe always has some messages in hand. Without their age, only this many make a backlog.
_MANY_WAITING, _LONG_WAIT = 100, 10 * 60
# Fewer may all be events that the filters are meant to drop.
_ENOUGH_TO_BLAME_A_CHANGE = 10


@dataclass(frozen=True)
class DeliveryEvidence:
    """What was read of one live pipe. Among many, one that shows no trouble is not read in full."""

    summary: Summary
    spec: Spec  # as it is in AWS, where it was described
    typed: str  # as a command line names it
    health: Health
    ends: Readings  # of its source and its dead-letter queue
    in_git: Pipe | None
    opened: OpenPipe | None = None
    metrics_error: AwsError | None = None
    failures: Sequence[Execution] = ()  # the latest in its log
    log_error: AwsError | None = None

    def ago(self, moment: float) -> str:
        return f"{format_duration(max(0, self.health.read_at - moment))} ago"


def check_deliveries(seen: DeliveryEvidence) -> Iterator[Check]:
    yield _state(seen)
    yield from _backlog(seen)
    yield from _executions(seen)
    yield from _dead_letters(seen)
    if seen.opened:
        yield _last_change(seen, seen.opened)


def _state(seen: DeliveryEvidence) -> Check:
    state, reason = seen.summary.current_state, seen.summary.state_reason
    said = "" if reason in _BY_A_PERSON else f". AWS says: {reason}"
    if seen.summary.failed or seen.summary.reports_a_problem:
        fix = f"Fix that, then run `pipectl plan {seen.typed}`." if seen.summary.failed else ""
        return Check("state-reason", "problem", f"it is {state}{said}", fix, likelihood=Likelihood.STATE)
    if state not in ("STOPPED", "STOPPING"):
        return Check("state-reason", "ok", f"it is {state}{said}")
    live = seen.opened.live if seen.opened else None
    start = f"`{reasons.release_command(seen.typed, start=True)}`"
    if hold := live and marks.read_hold(live.tags, seen.health.read_at):
        message, fix = f"it is stopped and {hold}", f"When it may run again, run {start}."
        return Check("state-reason", "warning", message, fix, likelihood=Likelihood.STOPPED)
    if (seen.in_git and seen.in_git.state == "stopped") or (live and not stopped_outside(live)):
        message, fix = (
            "it is stopped, as git asked",
            "To start it, apply a manifest without `state: stopped`.",
        )
        return Check("state-reason", "ok", message, fix, likelihood=Likelihood.STOPPED)
    if said:
        fix = f"Fix that, then run {start}."
        return Check("state-reason", "problem", f"it was stopped{said}", fix, likelihood=Likelihood.STATE)
    # With no mark of ours and no manifest, nothing says that it is meant to run.
    is_meant_to_run = seen.in_git or (live and marks.read_applied(live.tags))
    return Check(
        "state-reason",
        "problem" if is_meant_to_run else "warning",
        "it was stopped by a person or a tool, and not by git",
        f"To start it, run {start}. CloudTrail's StopPipe event says who stopped it.",
        likelihood=Likelihood.STOPPED,
    )


def _backlog(seen: DeliveryEvidence) -> Iterator[Check]:
    health, age = seen.health, seen.health.backlog_age
    if error := _failure_to_read(seen, "source"):
        yield not_read("backlog", "the backlog", error)
        return
    if health.source_gone:
        return
    is_running = seen.summary.current_state == "RUNNING"
    if health.waiting is not None:
        message = f"the source holds {counted(health.waiting, 'message')}"
        message += f", the oldest for {format_duration(age)}" if age else ""
        is_behind = age > _LONG_WAIT if age else health.waiting >= _MANY_WAITING
        is_behind |= bool(health.waiting) and not is_running
    elif health.retention and not is_running:
        # A stream's own figure is that of its other readers, and AWS keeps no time of a stop.
        health = replace(health, series={"age": {health.read_at: health.read_at - seen.summary.modified}})
        message = f"it has read nothing for up to {format_duration(health.backlog_age or 0)}"
        is_behind = True
    elif age is not None:
        message, is_behind = f"the stream's slowest reader is {format_duration(age)} behind", age > _LONG_WAIT
    elif seen.metrics_error and source_traits(seen.spec).reports_lag:
        yield not_read("backlog", "the backlog", seen.metrics_error)
        return
    else:
        yield Check("backlog", "not checked", "AWS has no figure for the backlog of this source")
        return
    if not (is_behind or health.backlog_at_risk):
        yield Check("backlog", "ok", message)
        return
    message += (
        f". The source keeps an event for {format_duration(health.retention)}" if health.retention else ""
    )
    fix = (
        "Get the pipe reading before then, or raise the retention where the source allows."
        if health.backlog_at_risk
        else ""
    )
    outcome: Outcome = "problem" if health.backlog_at_risk else "warning"
    yield Check("backlog", outcome, message, fix, likelihood=Likelihood.BACKLOG)


def _executions(seen: DeliveryEvidence) -> Iterator[Check]:
    health = seen.health
    if health.total("failures") or seen.failures:
        failures, dropping = _failures(seen), _filtered_out(seen)
        if dropping and failures.outcome != "problem":
            # Failures that have ended must not hide a filter that is dropping events now.
            yield from (dropping, replace(failures, likelihood=Likelihood.PAST))
        else:
            yield failures
    elif seen.metrics_error:
        yield not_read("deliveries", "its metrics", seen.metrics_error)
    else:
        yield _filtered_out(seen) or Check("deliveries", "ok", _traffic(health))
    if throttles := health.total("throttles"):
        message = f"AWS throttled {counted(throttles, 'execution')} in the last hour"
        fix = "Use larger batches, or ask AWS to raise the quota of concurrent pipe executions."
        yield Check("throttles", "warning", message, fix, likelihood=Likelihood.BACKLOG)
    if seen.log_error:
        yield not_read("log", "its log", seen.log_error)


def _traffic(health: Health) -> str:
    if "events" not in health.series:
        return "no execution failed in the last hour"
    events = health.total("events")
    took = f"it took {counted(events, 'event')}, and none failed" if events else "it has had no event"
    return f"in the last hour {took}. CloudWatch can be a few minutes late"


def _failures(seen: DeliveryEvidence) -> Check:
    health, failed = seen.health, seen.health.total("failures")
    # A period's point stands for any time up to its end.
    period = health.last("failures")
    last = seen.failures[-1].at if seen.failures else 0.0
    if period is not None and last < period:
        last = min(period + health.period, health.read_at)
    of_all = f" of {total:,}" if (total := health.total("executions")) >= failed else ""
    message = f"{failed:,}{of_all} executions failed in the last hour" if failed else "executions have failed"
    message += f", the last {seen.ago(last)}"
    is_changed, has_delivered = seen.summary.modified > last, health.total("executions", last) > 0
    since = "It has delivered since" if has_delivered else "It has been changed since" if is_changed else ""
    outcome: Outcome = "warning" if since or health.read_at - last > RECENT_SECONDS else "problem"
    # Failures that have ended are still why there are dead letters.
    is_past = is_changed or (has_delivered and not health.dead_letters)
    likelihood = Likelihood.PAST if is_past else Likelihood.FAILURES
    if seen.opened and seen.failures:
        why, fix = explain(seen.opened, seen.failures, health, is_current=not is_changed)
        message = f"{why}. {message[0].upper()}{message[1:]}"
    elif seen.log_error:
        fix = "The errors are in its log, which could not be searched."
    elif seen.opened and not (advice := how_to_log(seen.spec)):
        fix = f"`pipectl logs {seen.typed} --errors` shows the errors, once they reach its log."
    else:
        fix = advice if seen.opened else f"`pipectl doctor {seen.typed}` looks for the cause."
    return Check(
        "deliveries", outcome, f"{message}. {since}" if since else message, fix, likelihood=likelihood
    )


def _filtered_out(seen: DeliveryEvidence) -> Check | None:
    """No metric counts what the filters drop. It shows as traffic that only the source has."""
    health, changed = seen.health, seen.summary.modified
    if not seen.spec.get("filters") or seen.summary.current_state != "RUNNING":
        return None
    # Whether EventCount is taken before the filters is unknown, so executions come first.
    last = health.last("executions") or health.last("events")
    offered = health.total("source", max(changed // 60 * 60, last + health.period if last else 0))
    if not offered or (last and last > changed and health.read_at - last < RECENT_SECONDS):
        return None
    ran_until_changed = last is not None and changed - RECENT_SECONDS < last <= changed
    if ran_until_changed:
        when = f"since its last change, {seen.ago(changed)}"
    else:
        when = f"since it last ran, {seen.ago(last)}" if last else "in the last hour"
    is_lost = ". A queue deletes what is dropped" if health.waiting is not None else ""
    return Check(
        "deliveries",
        "problem" if ran_until_changed and offered >= _ENOUGH_TO_BLAME_A_CHANGE else "warning",
        f"its filters seem to drop everything: the source had {counted(offered, 'event')} {when}, "
        f"and the pipe ran for none{is_lost}",
        f"`pipectl trace {seen.typed} --payload FILE` says why a filter does not match an event.",
        likelihood=Likelihood.FILTERS,
    )


def _dead_letters(seen: DeliveryEvidence) -> Iterator[Check]:
    queue, count = seen.health.dead_letter_queue, seen.health.dead_letters
    # Only a source queue knows its own dead-letter queue.
    is_unknown = source_traits(seen.spec).dead_letters == "source" and _failure_to_read(seen, "source")
    if error := is_unknown or _failure_to_read(seen, "dead-letter-queue"):
        yield not_read("dead-letters", "the dead-letter queue", error)
    elif count:
        fix = (
            f"`pipectl dlq show {seen.typed}` lists them. Once the cause is fixed, "
            f"`pipectl dlq redrive {seen.typed}` sends them on."
        )
        message = f"the dead-letter queue {queue.rpartition(':')[2]} holds {counted(count, 'message')}"
        yield Check("dead-letters", "problem", message, fix, likelihood=Likelihood.DEAD_LETTERS)
    elif count == 0:
        yield Check("dead-letters", "ok", "the dead-letter queue is empty")
    elif ":sns:" in queue:
        yield Check("dead-letters", "not checked", "its dead letters go to a topic, which keeps none")
    elif seen.health.waiting is not None and queue:
        # Of a stream's, the check of that part says so.
        message = f"the source's redrive policy names {queue}, which does not exist"
        yield Check("dead-letters", "warning", message, "Create it, or correct the redrive policy.")


def _last_change(seen: DeliveryEvidence, opened: OpenPipe) -> Check:
    history, changed = read_history(opened.live.tags), seen.summary.modified
    message = f"it was last changed {seen.ago(changed)}"
    if history.commit:
        message += f". pipectl last applied commit {history.commit[:7]}"
        message += f", {seen.ago(history.at)}" if history.at else ""
    if seen.in_git and seen.in_git.spec_digest != opened.live.spec_digest:
        message += f". `pipectl plan {seen.typed}` shows any difference from git"
    return Check("last-change", "ok", message)


def _failure_to_read(seen: DeliveryEvidence, part: str) -> AwsError | None:
    return next((error for each, error in seen.ends.failed.items() if each.part == part), None)
