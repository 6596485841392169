"""What the planner is given: the world as it is, and what is asked of it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from pipectl.model.live import Live, LivePipe
from pipectl.model.pipe import BACKUP_SUFFIX, Desired, backup_name
from pipectl.model.project import Environment, Project
from pipectl.model.tree import Commit
from pipectl.plan import marks, reasons
from pipectl.plan.facts import Fact, Question

_Value = TypeVar("_Value")


class Sighting(NamedTuple):
    pipe: LivePipe  # as it was before any delete began
    at: float
    lasted_until: float  # a delete can take minutes


class Setback(NamedTuple):
    """A try that failed."""

    desired_key: object
    message: str
    delay: float
    retry_at: float


@dataclass(frozen=True)
class Recollection:
    """What a controller remembers. Each plan is safe without it."""

    vanished: Mapping[str, Sighting] = field(default_factory=dict)  # pipes that were ours
    reached: Mapping[str, object] = field(default_factory=dict)  # the `desired_key` last seen in sync
    setbacks: Mapping[str, Setback] = field(default_factory=dict)
    batches: frozenset[str] = frozenset()  # the parts of mass changes that are under way


@dataclass(frozen=True)
class World:
    project: Project
    desired: Desired
    live: Live
    now: float
    facts: Callable[[Question[Any]], Fact[Any]]  # never waits
    commit: Commit | None = None  # of the manifests, where they are in git
    follows_ref: bool = False  # a controller has just fetched that commit, so no other counts as newer
    is_assumed: bool = False  # nothing was read from AWS, and a placeholder counts as its reference's value
    memory: Recollection = field(default_factory=Recollection)

    def fact(self, question: Question[_Value]) -> Fact[_Value]:
        return self.facts(question)

    @property
    def environment(self) -> Environment:
        return self.desired.environment

    @cached_property
    def owner(self) -> str:
        return marks.owner_value(self.project.owner, self.environment.name)

    def owns(self, live: LivePipe | None) -> bool:
        return live is not None and marks.read_owner(live.tags) == self.owner

    @cached_property
    def backups(self) -> dict[str, LivePipe]:
        """By the name of the pipe that each is for. One whose manifest has left git is a removed pipe."""
        ours = {n: p for n, p in self.live.pipes.items() if n.endswith(BACKUP_SUFFIX) and self.owns(p)}
        names = (*self.desired.pipes, *self.desired.invalid) if ours else ()
        return {name: ours[backup_name(name)] for name in names if backup_name(name) in ours}

    def typed(self, name: str) -> str:
        return reasons.typed(name, self.environment.name)


@dataclass(frozen=True)
class Request:
    names: frozenset[str] = frozenset()  # only these pipes; all of them if empty
    matched: frozenset[str] = frozenset()  # those of `names` that a glob or a tag chose, and nobody named
    approvals: frozenset[str] = frozenset()  # tokens from the command line
    replace: frozenset[str] = frozenset()
    hotfix: marks.Hold | None = None  # write through holds, and leave this one
    unattended: bool = False  # the controller, and not a person who has read the plan
    unmerged: bool = False  # it is for a review, so no rollout has begun

    @classmethod
    def typed(cls, approvals: Iterable[str], replace: Iterable[str], hold: str | None = None) -> "Request":
        hotfix = None if hold is None else marks.Hold(hold, is_hotfix=True)
        return cls(approvals=frozenset(approvals), replace=frozenset(replace), hotfix=hotfix)

    def gives_way(self, project: Project, name: str) -> bool:
        """Whether a stop from outside is respected. A person overrides one only by naming the pipe."""
        is_named = not self.unattended and name in (self.names - self.matched) | self.replace
        return project.on_external_stop == "hold" and not is_named
