"""What the controller owes after a commit or a person's act, and by when.

A duty lapses when something else happens that could fairly delay it. A stop's lapses for very little.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from math import inf

from simulation.approvals import fits
from simulation.promises import Promise
from simulation.traffic import REFUSING_TARGET, passing, setup_of

# A pass that is under way, the fetch, and AWS finishing two transitions.
_STOP_SECONDS = 12
# IAM is given half a minute to spread a change.
_CHANGE_SECONDS = 120
# After a fault, a pipe's next try can be ten minutes away, and a reading of a role twenty.
_RECOVERY_SECONDS = 21 * 60
_MOST_AT_ONCE = 10


@dataclass
class Duty:
    promise: Promise
    cause: str
    key: tuple
    deadline: float
    is_met: object  # asked at the deadline
    is_stop: bool = False


class Duties:
    def __init__(self, world, judge):
        self._world, self._judge = world, judge
        self._open, self._writes = [], defaultdict(int)
        self._disturbances, self.last_write = [], -inf
        self._trails = defaultdict(list)  # by pipe, the wishes that it has had in force, one after another
        self._relanded, self._masses, self._acts = {}, {}, defaultdict(list)

    @property
    def next_deadline(self):
        return min((duty.deadline for duty in self._open), default=inf)

    def check(self):
        due = [duty for duty in self._open if duty.deadline <= self._world.now]
        self._open = [duty for duty in self._open if duty.deadline > self._world.now]
        for duty in due:
            self._world.reached[f"duty {duty.promise}"] += 1
            if not duty.is_met():
                self._judge.breach(duty.promise, duty.cause, duty.key)

    def disturbed(self, *, stops_too=False):
        self._disturbances.append(self._world.now)
        self._open = [duty for duty in self._open if duty.is_stop and not stops_too]

    def only_disturbance(self, process):
        """Whether nothing has happened since a little before this laptop began, but for itself."""
        since = process.born - 10
        is_quiet = all(past.touched_at < since for past in self._judge.pasts.values())
        is_quiet = (
            is_quiet
            and not self._world.faults.since(since)
            and sum(at > since for at in self._disturbances) <= 1
        )
        return (is_quiet and not process.is_saved_plan) or (is_quiet and self._world.now - process.born < 60)

    def written(self, key, operation):
        self.last_write = self._world.now
        self._writes[key] += operation != "StopPipe"
        if operation in ("StopPipe", "DeletePipe"):
            self._check_mass(key, "stopped many pipes at once")

    def configured(self, key, setup, write):
        if fits(self._masses.get(key), setup):
            self._check_mass(key, "changed many pipes at once")

    def is_relanding(self, key, setup):
        return fits(self._relanded.get(key), setup)

    def is_in_sync(self, key, wish):
        live = self._judge.live(key)
        if wish is None or wish.state == "absent":
            return live is None or (wish is None and live.state == "STOPPED")
        if not (live and self._judge.is_ours(key) and live.state == wish.state.upper()):
            return False
        setup = setup_of(live.revision.config)
        is_target_right = wish.target != "parameter" or setup.target == self._world.aws.parameter
        # A start that pipectl chose hides the one that git asked for.
        is_start_right = setup.position in (wish.position, "AT_TIMESTAMP") or "start=" in live.tags.get(
            "pipectl:history", ""
        )
        return (
            fits(wish, setup) and setup.description == wish.description and is_target_right and is_start_right
        )

    def _is_at_rest(self, key, wish):
        """In sync, with nothing under way and nobody else at work on it."""
        live, past = self._judge.live(key), self._judge.pasts[key]
        tags = live.tags if live else {"pipectl:applied": "phase=done"}
        is_free = "pipectl:hold" not in tags and "phase=done" in tags.get("pipectl:applied", "")
        is_sound = wish is None or wish.flaw == "none"
        is_left_be = past.touched_at < self._world.now - 3600
        return is_sound and is_free and is_left_be and self.is_in_sync(key, wish)

    def _is_placed(self, key, wish):
        """A start that pipectl chose does not show that a new position in git is still blocked."""
        live, asked = self._judge.live(key), self._judge.pasts[key].position
        return not (wish and live) or wish.position in (asked, setup_of(live.revision.config).position)

    def _is_calm(self, services=None):
        world, since = self._world, self._world.now - _RECOVERY_SECONDS
        is_armed = world.faults.writes_until_crash is not None or any(
            f.times for f in world.aws.failing_transitions.transitions
        )
        is_led = world.controllers.since < world.now - 30 and not any(p.is_alive for p in world.laptops)
        return is_led and not is_armed and not world.faults.since(since, services)

    def _owe(self, promise, cause, key, is_met, seconds=_CHANGE_SECONDS, *, is_stop=False):
        self._open.append(Duty(promise, cause, key, self._world.now + seconds, is_met, is_stop))

    # People

    def person_acted(self, key, act, before):
        self._open = [duty for duty in self._open if duty.is_stop and duty.key != key]
        self._masses, self._relanded = {}, {}
        self._trails.pop(key, None)
        is_first, now = all(at < self._world.now - 3600 for at in self._acts[key]), self._world.now
        self._acts[key].append(now)
        wish, past = self._world.head.project.wanted.get(key), self._judge.pasts[key]
        is_kept = (
            before
            and before.state == "RUNNING"
            and "pipectl:hold" not in before.tags
            and "phase=done" in before.tags.get("pipectl:applied", "")
        )
        is_known = past.version in self._world.head.line and past.changed_at < now - 60
        is_sound = wish and wish.flaw == "none" and wish.state == "running" and self._is_sound(wish, key[0])
        if not (is_first and is_kept and is_known and is_sound and self._is_calm()) or not self._is_alone(
            key, wish, self._world.head.project
        ):
            return
        drifted, was = self._judge.live(key), setup_of(before.revision.config)
        if was.flow != past.setups[-1].flow or not self._is_sound(was, key[0]) or before.modified > now - 60:
            return
        waits = " while a change waited" * (not fits(wish, was))
        if act == "refilter":
            self._owe(
                Promise.SETTLES,
                f"did not heal a filter{waits}",
                key,
                lambda: (
                    self._judge.live(key) and setup_of(self._judge.live(key).revision.config).kinds != "other"
                ),
            )
        if act == "delete":
            self._owe(
                Promise.SETTLES,
                f"did not make a deleted pipe again{waits}",
                key,
                lambda: (
                    self._judge.live(key) not in (None, drifted) or self._has_asked(key, "long-replay", now)
                ),
            )

    def _has_asked(self, key, code, since):
        return any(at >= since and each == code for at, each in self._judge.pasts[key].asked)

    # Commits

    def committed(self, before, after, kind, review):
        old, new = before.project, after.project
        changed = sorted(
            key for key in {*old.wanted, *new.wanted} if old.wanted.get(key) != new.wanted.get(key)
        )
        self._open = [
            duty
            for duty in self._open
            if duty.is_stop and duty.key not in changed and new.is_readable and len(changed) < 3
        ]
        self._masses = self._masses if kind == "approval" else {}
        self._disturbances.append(self._world.now)
        self._owe_stops(changed, old, new)
        is_calm = self._is_calm() and old.is_readable and new.is_readable and old.boundary == new.boundary
        resting = {
            key
            for key in {*old.wanted, *new.wanted}
            if is_calm and self._is_at_rest(key, old.wanted.get(key))
        }
        is_all_at_rest = (
            resting >= {*old.wanted, *changed}
            and all(w.flaw == "none" for w in new.wanted.values())
            and new.pipes
            and old.pipes
        )
        for key in changed:
            self._relanded.pop(key, None)
            is_in_force = key in resting and self._is_placed(key, old.wanted.get(key))
            trail = self._trails[key] = [*self._trails[key], old.wanted.get(key)] if is_in_force else []
            if self._judge.pasts[key].stopped_by_person and _state(old.wanted.get(key)) != _state(
                new.wanted.get(key)
            ):
                self._judge.pasts[key].stopped_by_person = False
            self._owe_change(key, trail, new, kind, changed, is_all_at_rest)
        if is_all_at_rest and kind in ("commit", "merge"):
            self._note_masses(changed, old, new)
        if review is not None and is_calm:
            self._owe_review(review, resting, new, is_all_at_rest)

    def _owe_stops(self, changed, old, new):
        for key in changed:
            wish, live = new.wanted.get(key), self._judge.live(key)
            is_due = (
                wish
                and wish.state == "stopped"
                and wish.flaw != "syntax"
                and _state(old.wanted.get(key)) == "running"
            )
            is_free = (
                live
                and live.state == "RUNNING"
                and self._judge.is_ours(key)
                and "pipectl:hold" not in live.tags
            )
            is_left_be = self._judge.pasts[key].touched_at < self._world.now - 30
            ending = [
                k
                for k, r in self._world.aws.traffic.readers.items()
                if k[0] == key[0]
                and not r.is_gone
                and (
                    _state(new.wanted.get(k)) == "absent"
                    or (r.stored.state != "STOPPED" and _state(new.wanted.get(k)) != "running")
                )
            ]
            if is_due and is_free and is_left_be and len(ending) < 3 and self._is_calm(("pipes", "git")):
                hanging = sorted(
                    {
                        s
                        for s, mode, _, end in self._world.faults.spells
                        if mode == "hangs" and end > self._world.now - 90
                    }
                )
                edits = not fits(wish, setup_of(live.revision.config))
                beside = (
                    "a misspelt field"
                    if wish.flaw == "typo"
                    else f"{hanging[0]} hanging"
                    if hanging
                    else "another edit"
                    if edits
                    else "nothing else"
                )
                self._owe(
                    Promise.STOP_LANDS,
                    f"did not stop in time, with {beside}",
                    key,
                    lambda live=live: live.state != "RUNNING",
                    _STOP_SECONDS,
                    is_stop=True,
                )

    def _owe_change(self, key, trail, new, kind, changed, is_all_at_rest):
        wish = new.wanted.get(key)
        if not trail or (
            wish
            and not (wish.flaw == "none" and self._is_sound(wish, key[0]) and self._is_alone(key, wish, new))
        ):
            return
        flows = [_flow(each) for each in trail]
        flows = [flow for flow, following in zip(flows, [*flows[1:], ()], strict=True) if flow != following]
        was_new = (
            flows[-1] not in flows[:-1]
            and sum(fits(trail[-1], s) for s in self._judge.pasts[key].setups) <= 1
        )
        if (
            len(flows) >= 3
            and flows[-1] == flows[-3]
            and _flow(wish) == flows[-2]
            and flows.count(flows[-2]) == 1
        ):
            is_whole = all(each and each.state == "running" for each in trail) and len(
                self._judge.pasts[key].setups
            ) == len(flows)
            self._relanded |= {key: wish} if is_whole else {}
        if kind == "revert" and is_all_at_rest and was_new and flows[-2:-1] == [_flow(wish)]:
            if how := self._way_back(key, trail, wish, changed, new):
                self._owe(
                    Promise.WAY_BACK, f"held up the revert of {how}", key, lambda: self.is_in_sync(key, wish)
                )
        elif (
            key[0] == "dev"
            and new.frozen_until < self._world.now
            and is_all_at_rest
            and len(changed) <= 2 * len(new.environments)
            and (what := self._ordinary(key, trail[-1], wish))
        ):
            self._owe(Promise.ORDINARY, f"held up {what}", key, lambda: self.is_in_sync(key, wish))

    def _way_back(self, key, trail, wish, changed, project):
        """What is reverted, or None where that may need an approval."""
        now = trail[-1]
        if wish is None:
            added = self._world.head.line[2:3] and not any(
                k in self._world.head.line[2].project.wanted or k in project.wanted for k in changed
            )
            others = [past for k, past in self._judge.pasts.items() if k not in changed and past.setups]
            return (
                "new pipes"
                if added
                and others
                and len(self._judge.pasts[key].setups) == 1
                and self._is_first_of_its_name(key)
                else None
            )
        if now is None or "absent" in (now.state, wish.state) or "parameter" in (now.target, wish.target):
            return None
        if (now.source, now.position) == (wish.source, wish.position):
            return (
                "a change, after an edit that touches no event"
                if _flow(trail[-2]) == _flow(now)
                else "a change"
            )
        return "a replacement" if not wish.is_stream and len(changed) == len(project.environments) else None

    def _is_first_of_its_name(self, key):
        return (
            sum(r.key == key for source in self._world.aws.traffic.sources.values() for r in source.readers)
            == 1
        )

    def _ordinary(self, key, old, new):
        """What kind of ordinary work this is, or None."""
        if new is None or new.state != "running" or new.kinds == "never" or new.target == "parameter":
            return None
        if old is None:
            is_fresh = (
                not self._world.aws.traffic.source(key[0], new.source).readers
                and key not in self._world.aws.traffic.readers
            )
            return "a new pipe" if is_fresh else None
        fields = {name for name, value in vars(new).items() if value != getattr(old, name)}
        if old.position == "LATEST" and fields & {"kinds", "batch", "retries", "letters"}:
            return None
        is_kept = "kinds" not in fields or passing(old.kinds) & passing(new.kinds)
        is_plain = (
            fields <= {"description", "kinds", "batch", "target", "retries", "letters"}
            and old.state == "running"
        )
        return f"a change of {min(fields)}" if is_kept and is_plain else None

    def _is_sound(self, wish, where):
        queues = {wish.target if wish.target != "parameter" else self._world.aws.parameter, wish.letters}
        is_there = all(
            self._world.aws.exists(where, name) and ["create-queue", name] not in self._world.lines
            for name in queues
        )
        return is_there and wish.role != "weak" and wish.target != REFUSING_TARGET

    def _is_alone(self, key, wish, project):
        """No other pipe or function has read its source, or is meant to."""
        readers = {r.key for r in self._world.aws.traffic.source(key[0], wish.source).readers}
        readers |= {k for k, each in project.wanted.items() if k[0] == key[0] and each.source == wish.source}
        return readers <= {key} and wish.source not in self._world.aws.mappings

    def _note_masses(self, changed, old, new):
        for where in new.environments:
            here = [key for key in changed if key[0] == where and _state(old.wanted.get(key)) == "running"]
            ended = [
                key
                for key in here
                if _state(new.wanted.get(key)) in ("stopped", None) and len(self._trails[key]) != 2
            ]
            owned = sum(key[0] == where for key in old.wanted)
            is_pure = all(key in old.wanted for key in new.wanted) and not self._was_just_added(ended)
            if is_pure and (len(ended) > _MOST_AT_ONCE or (len(ended) >= 3 and len(ended) > 0.3 * owned)):
                self._masses |= {key: new.wanted.get(key) for key in ended}
            moved = [
                key
                for key in here
                if _state(new.wanted.get(key)) == "running" and _reroutes(old.wanted[key], new.wanted[key])
            ]
            moved = [
                key
                for key in moved
                if not any(fits(new.wanted[key], s) for s in self._judge.pasts[key].setups)
            ]
            if len(moved) > _MOST_AT_ONCE:
                self._masses |= {key: new.wanted[key] for key in moved}

    def _was_just_added(self, keys):
        first = self._world.head.line[-1].project.wanted
        return not any(key in first for key in keys)

    def _check_mass(self, key, cause):
        if key in self._masses and "mass-change" not in self._judge.approvals.of(key):
            wish = self._masses[key]
            if cause.startswith("changed") or _state(wish) != "running":
                self._judge.breach(Promise.NO_LOSS, cause, key)

    def may_hold_review_to_it(self):
        """Only while nothing has happened outside git, which a review cannot see."""
        outside = {
            "parameter",
            "delete-queue",
            "create-queue",
            "lambda-reads",
            "transition-fails",
            "metrics",
            "lag",
        }
        is_touched = any(past.touched_at > 0 for past in self._judge.pasts.values())
        world = self._world
        return (
            not (is_touched or world.faults.spells or world.laptops or outside & world.played)
            and self._is_calm()
        )

    def _owe_review(self, review, resting, new, is_all_at_rest):
        world = self._world
        thaws = world.now < new.frozen_until + 1 < world.now + _CHANGE_SECONDS + 1
        for key in sorted(
            key for key in {*new.wanted, *resting, *world.aws.traffic.readers} if key[0] == "dev"
        ):
            said, wish, writes = review.get(key), new.wanted.get(key), self._writes[key]
            if thaws or (
                said
                and said["action"] == "none"
                and any(w["code"] == "approval-unverified" for w in said["warnings"])
            ):
                continue
            is_untouched = lambda key=key, writes=writes: self._writes[key] == writes  # noqa: E731
            if said is None or (said["action"] == "none" and not said["blocked"]):
                live = self._judge.live(key)
                if (
                    live
                    and not live.transition
                    and self.last_write < world.now - 900
                    # The commit before this one may not have been carried out yet.
                    and world.head.parent.time < world.now - 5
                    and wish
                    and wish.role != "managed"
                ):
                    self._owe(
                        Promise.REVIEW,
                        "said no change, and the pipe was "
                        + ("deleted" if _state(wish) == "absent" else "changed"),
                        key,
                        is_untouched,
                    )
            elif is_all_at_rest and said["blocked"]:
                if "fallback" not in said:
                    self._owe(Promise.REVIEW, "said blocked, and the change went ahead", key, is_untouched)
            elif is_all_at_rest and "created-held" in str(said["warnings"]):
                self._owe(
                    Promise.REVIEW,
                    "said held, and it ran",
                    key,
                    lambda key=key: not (live := self._judge.live(key)) or live.state != "RUNNING",
                )
            elif is_all_at_rest and (wish is None or self._is_sound(wish, key[0])):
                self._owe(
                    Promise.REVIEW,
                    f"said {said['action']}, and the controller did not",
                    key,
                    lambda key=key, wish=wish: self.is_in_sync(key, wish),
                )


def _state(wish):
    return wish and wish.state


def _flow(wish):
    return wish and replace(wish, description="", skips="")


def _reroutes(old, new):
    is_in_place = (old.source, old.position) == (new.source, new.position) and "parameter" not in (
        old.target,
        new.target,
    )
    narrows = not passing(old.kinds) <= passing(new.kinds)
    return is_in_place and (
        narrows
        or any(getattr(old, name) != getattr(new, name) for name in ("target", "role", "letters", "retries"))
    )
