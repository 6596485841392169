"""What a live pipe's state and marks say of it."""

from pipectl.model.live import LivePipe, Summary
from pipectl.model.meaning import has_patterns
from pipectl.model.pipe import BACKUP_SUFFIX
from pipectl.plan import marks


def run_state(summary: Summary) -> str:
    """Running or stopped as a manifest spells it, or AWS's word where a failure leaves that open."""
    if summary.current_state in ("START_FAILED", "STOP_FAILED"):
        return summary.current_state
    # After an automatic stop, DesiredState may still say RUNNING.
    known = summary.current_state in ("RUNNING", "STOPPED", "STOPPING")
    return (
        "running" if (summary.current_state if known else summary.desired_state) == "RUNNING" else "stopped"
    )


def stopped_outside(live: LivePipe) -> bool:
    """A person or AWS stopped it. With no mark to go by, a stop is taken to be a person's."""
    applied = marks.read_applied(live.tags)
    if live.summary.current_state in ("DELETING", "DELETE_FAILED"):
        return False
    if applied and applied.paused:
        return live.summary.current_state not in ("RUNNING", "STARTING", "START_FAILED")
    stopped = run_state(live.summary) in ("stopped", "STOP_FAILED")
    return stopped and (applied is None or applied.state == "running")


def never_ran(live: LivePipe) -> bool:
    """Its create failed, so it holds no position in its source and deleting it loses nothing."""
    state = live.summary.current_state
    if state == "DELETE_FAILED" and (applied := marks.read_applied(live.tags)):
        return applied.phase == "creating"
    return state == "CREATE_FAILED"


def is_unusable(live: LivePipe) -> bool:
    """Whether all that can be done with it is to delete it."""
    return live.summary.current_state in ("CREATE_FAILED", "DELETE_FAILED")


def has_read_nothing(live: LivePipe) -> bool:
    return never_ran(live) or live.summary.name.endswith(BACKUP_SUFFIX)


def may_hide_patterns(live: LivePipe) -> bool:
    """Without kms:Decrypt, an encrypted pipe may read back with no filter or template."""
    return "kmsKeyIdentifier" in live.spec and not has_patterns(live.spec)


def successor(live: LivePipe) -> str | None:
    """The name that a removed pipe was given in a rename."""
    applied = marks.read_applied(live.tags)
    return applied.successor if applied else None


def is_marked_removed(live: LivePipe | None) -> bool:
    """Whether we have begun to stop or delete it because git no longer wants it."""
    applied = live and marks.read_applied(live.tags)
    return bool(applied and applied.state == "removed")
