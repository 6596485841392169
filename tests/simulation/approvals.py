"""What people have approved: the risks that a plan named beside a token, for the change that it showed."""

from collections import defaultdict
from dataclasses import dataclass

_POSITIONS = ("position-lost", "position-resumed", "position-replayed", "starts-at-latest")
_ABOUT = {
    "update-gap": ("kinds", "batch", "retries", "letters"),
    "shared-queue": ("source", "kinds", "target"),
    "role-change": ("role",),
    **dict.fromkeys(("filter-drops-all", "filter-never-matches"), ("kinds",)),
    **dict.fromkeys(("replacement", "rename", *_POSITIONS), ("source",)),
}


@dataclass
class Grant:
    codes: set
    wish: object  # what git asked of the pipe then; None if it had left git
    lasts: bool = False  # an entry holds whenever the same values change, and for an environment that lags
    is_begun: bool = False  # its pipe, or another on its source, has been written to since
    is_used: bool = False
    before: object = None  # what git asked before that
    process: object = None  # the one that was given the token on its command line


def fits(wish, setup):
    """Whether a pipe is set up as wished, in all that bears on events. A reference may give any target."""
    return wish is not None and all(
        getattr(wish, name) == getattr(setup, name) or (name, wish.target) == ("target", "parameter")
        for name in setup._fields[: len(setup.flow)]
    )


def _place(pipe):
    return pipe.source, pipe.position


def _holds(grant, code, setup, old):
    """An entry outlives edits to what its risk is not about, and to values that its change left alone."""
    if code in _POSITIONS and grant.is_begun and _place(grant.wish) == _place(setup):
        # Half way through, a later edit to other fields does not change what is skipped or repeated.
        return True
    if not (grant.lasts and grant.wish and code in _ABOUT):
        return fits(grant.wish, setup)

    if code in _POSITIONS and old and grant.before:
        # An entry for a new position is about the two positions, on whichever source.
        moves = {
            (a.position, b.position, a.source == b.source)
            for a, b in ((grant.before, grant.wish), (old, setup))
        }
        if moves == {(old.position, setup.position, True)} and old.position != setup.position:
            return True

    def is_approved(name):
        was, wished, value = (getattr(each, name, None) for each in (grant.before, grant.wish, setup))
        return wished in (value, "parameter") or (was == wished and getattr(old, name, None) == value)

    is_its_change = any(
        getattr(grant.wish, name) == getattr(setup, name) != getattr(old, name, None) for name in _ABOUT[code]
    )
    is_as_wished = all(
        getattr(grant.wish, name) in (getattr(setup, name), "parameter") for name in _ABOUT[code]
    )
    return is_as_wished or (is_its_change and all(map(is_approved, _ABOUT[code])))


class Approvals:
    def __init__(self, world):
        self._world = world
        self._grants = defaultdict(list)

    def grant(self, version, pipe, *, in_manifest, lasts=False, process=None):
        """`pipe` is from a plan's JSON. A policy keeps a manifest from approving what it enforces."""
        key = pipe["environment"], pipe["name"]
        codes = {each["code"] for each in (*pipe["blockers"], *pipe["warnings"])}
        if any("repeats what that one delivered" in each["reason"] for each in pipe["blockers"]):
            codes.add("position-replayed")
        if in_manifest:
            codes -= set(version.project.enforce.split("+"))
        wish = version.project.wanted.get(key)
        before = version.parent and version.parent.project.wanted.get(key)
        # An entry serves every environment, unless it is for a change of source.
        is_for_all = lasts and wish and not (before and before.source != wish.source)
        for where in version.project.environments if is_for_all else key[:1]:
            self._grants[where, key[1]].append(Grant(codes, wish, lasts, before=before, process=process))

    def of(self, key, setup=None, old=None):
        """The codes that are approved for giving the pipe this setup, or else for anything."""
        project = self._world.head.project
        standing = set(project.standing if key[0] == "dev" else ()) - set(project.enforce.split("+"))
        standing |= set(_POSITIONS) if "replacement" in standing and self._is_replaced(key) else set()
        return standing | {
            code
            for each in self._grants[key]
            for code in each.codes
            if not setup or _holds(each, code, setup, old)
        }

    def was_kept(self, key, code):
        """Whether the code is approved, other than on the command line of a process that was killed."""
        grants = (each for each in self._grants[key] if not (each.process and each.process.was_killed))
        return any(code in each.codes for each in grants)

    def _is_replaced(self, key):
        sources = self._world.aws.traffic.sources.values()
        ends = [r for source in sources for r in source.readers if r.key == key and r.ended_by]
        return bool(ends) and max(ends, key=lambda reader: reader.stored.created).ended_by == "replacement"

    def written(self, key, source):
        for (where, name), grants in self._grants.items():
            for each in (each for each in grants if each.wish and where == key[0]):
                each.is_begun |= not each.is_used and (name == key[1] or each.wish.source == source)

    def applied(self, key, setup):
        """An approval serves its change, and is spent once the pipe has moved on to another."""
        for each in self._grants[key]:
            each.is_used |= fits(each.wish, setup)
        self._grants[key] = [
            each for each in self._grants[key] if fits(each.wish, setup) or each.lasts or not each.is_used
        ]
