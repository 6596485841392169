"""Pieces of advice that several rules and commands give.

What is to be run or pasted stands between backticks, with a space on each side, and
tests/apply/test_advice.py follows each such piece.
"""

from pipectl.plan.marks import Hold
from pipectl.plan.model import Objection

ROUTINE_REASON = "USER_INITIATED"  # what AWS gives as the reason after any change that was asked for


def typed(name: str, environment: str) -> str:
    """A pipe on a command line. Outside the project, --env is refused and a bare name may be any pipe's."""
    return f"{name} --env {environment}"


def release_command(pipe: str, *, start: bool) -> str:
    return f"pipectl release {pipe}" + " --start" * start


def run(command: str) -> str:
    return f"run `{command}` in the project"


def try_doctor(name: str) -> str:
    return f"`pipectl doctor {name}` looks for the cause."


def unreadable(message: str) -> Objection:
    return Objection("unreadable", message, "Nothing is written to it until it can be read.")


def held(pipe: str, hold: Hold, *, stopped: bool = False) -> Objection:
    """`stopped` is for a pipe that git wants running, and that a release alone would leave stopped."""
    advice = f"When it may change again, {run(release_command(pipe, start=stopped))}."
    return Objection("held", f"It is {hold}", advice)
