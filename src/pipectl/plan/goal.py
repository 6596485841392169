"""What the executor is to make of one pipe, with all that it needs and nothing that it must look up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from pipectl.model.credentials import valueless_credentials
from pipectl.model.kinds import STAGES, kind_of
from pipectl.model.live import LivePipe
from pipectl.model.meaning import USERS_OWN_KEYS, digest
from pipectl.model.paths import FieldPath, value_at, with_value
from pipectl.model.pipe import Pipe, Spec
from pipectl.plan import marks
from pipectl.plan.condition import run_state
from pipectl.plan.history import History
from pipectl.plan.role_steps import RoleGoal

GoalState = Literal["running", "stopped", "absent", "removed"]
Intent = Literal[
    "change",  # the pipe exists and is ours
    "change-stopped",  # the same, but it was stopped outside git and stays stopped
    "create",
    "create-stopped",  # it was deleted outside git, and a person must decide whether it runs again
    "replace",
    "adopt",
    "adopt-as-is",  # only tags are written
    "role-only",  # only its managed role is written
]


@dataclass(frozen=True, slots=True)
class Goal:
    name: str
    owner: str  # the owner tag's value
    state: GoalState
    spec: Spec = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    ignore: tuple[FieldPath, ...] = ()
    digest: str = ""  # of the spec and the tags
    basis: str | None = None  # the fingerprint of the pipe that was planned against
    intent: Intent = "change"
    after: tuple[str, ...] = ()  # pipes that must have stopped before this one is created
    successor: str | None = None  # the new name of a removed pipe
    hold: str | None = None  # a hold to write through any other, and to leave in place
    history: History = field(default_factory=History)
    has_backup: bool = False  # a backup pipe is left from a replacement that was cut off
    role: RoleGoal | None = None  # where pipectl keeps its role

    @property
    def keeps_a_pipe(self) -> bool:
        return self.state in ("running", "stopped")

    @property
    def creates(self) -> bool:
        return self.intent in ("create", "create-stopped", "replace")

    @property
    def follows(self) -> str | None:
        """The new name that must exist before this pipe is deleted, since only this one has the position."""
        return self.successor if self.state == "absent" else None

    @property
    def leave_stopped(self) -> bool:
        return self.intent in ("change-stopped", "create-stopped")


def goal_of(pipe: Pipe, owner: str) -> Goal:
    ignore = (*pipe.lifecycle.ignore, *valueless_credentials(pipe.spec))
    return Goal(pipe.name, owner, pipe.state, pipe.spec, pipe.tags, ignore, applied_digest(pipe, pipe.tags))


def applied_digest(pipe: Pipe | LivePipe, tags: Mapping[str, str]) -> str:
    """Of a spec's meaning and git's tags."""
    return digest(pipe.spec_digest, tags)


def fingerprint(live: LivePipe) -> str:
    """Changes whenever something that a plan rests on does."""
    ours = {key: live.tags.get(key) for key in (marks.OWNER, marks.APPLIED, *marks.keys_from_git(live.tags))}
    return digest(live.summary.created, run_state(live.summary), applied_digest(live, {}), ours)


def with_live_values(spec: Spec, live: Spec, ignore: tuple[FieldPath, ...]) -> Spec:
    """`spec`, with each ignored field as it is in `live`."""
    for path in ignore:
        stage = next((stage for stage in STAGES if stage == path[0]), None)
        if stage and len(path) > 1 and (stage not in spec or kind_of(stage, spec) != kind_of(stage, live)):
            # A field of one kind of stage means nothing to another.
            continue
        if (live_path := _same_place(path, spec, live)) is None:
            continue
        # A block that the pipe does not have yet is sent whole, as at create.
        is_new = len(path) > 1 and path[-2] not in USERS_OWN_KEYS and value_at(live, live_path[:-1]) is None
        if not (is_new and len(value_at(spec, path[:-1]) or ()) > 1):
            spec = with_value(spec, path, value_at(live, live_path))
    return spec


def _same_place(path: FieldPath, spec: Spec, live: Spec) -> FieldPath | None:
    """Containers and their variables are matched by name, so that a value never lands under another."""
    live_path: FieldPath = ()
    for depth, step in enumerate(path):
        if isinstance(step, int) and (name := value_at(spec, (*path[: depth + 1], "name"))):
            names = [item.get("name") for item in value_at(live, live_path) or ()]
            if name not in names:
                return None
            step = names.index(name)
        elif isinstance(step, int) and depth < len(path) - 1 and value_at(spec, path[: depth + 1]) is None:
            return None
        live_path += (step,)
    return live_path
