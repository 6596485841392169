"""Holds a run to the promises. It knows the history, AWS and pipectl's output, and none of the planner."""

import copy
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from pipectl.sandbox import updates
from simulation.approvals import Approvals, fits
from simulation.aws import LONGEST_ANSWER
from simulation.deliveries import FACT_AGE, Deliveries
from simulation.duties import Duties
from simulation.project import BACKUP, DELETE_AFTER, OWNER, REGIONS, SOAK
from simulation.promises import Promise
from simulation.showing import Showing
from simulation.traffic import REFUSING_TARGET, passing, setup_of

# AWS has no conditional write, so what happens between a read and the write after it goes unseen.
_RACE = 3 * LONGEST_ANSWER
# How long a refusal to read another resource may be remembered.
_DENIAL_AGE = 25 * 60


class Breach(NamedTuple):
    promise: Promise
    cause: str  # narrow, and the same whenever it recurs
    detail: str


@dataclass
class Write:
    """A create or an update, with what would excuse a loss that follows from it."""

    process: object  # None for a person
    at: float
    approved: set = field(default_factory=set)
    may_gap: bool = True
    version: object = None  # the commit that its process had then
    could_know: bool = True  # that another pipe had come before


@dataclass
class Past:
    """What pipectl has done to the pipe of one name."""

    setups: list = field(default_factory=list)  # each differs from the one before
    changed_at: float = -inf
    begun_at: float = -inf  # when a change was last marked as under way
    begun: list = field(default_factory=list)  # the wishes that have been so marked since its last change
    overtaken: list = field(default_factory=list)  # those that its last change cut short
    version: object = None  # the commit that last changed it
    touched_at: float = -inf  # by anyone else
    stopped_by_person: bool = False
    position: str = ""  # the one that git asked for when it made this pipe, where that is certain
    never_ran: bool = False  # the last pipe that it deleted
    is_taking_reference: bool = False  # git has changed its target to one, and that change is unfinished
    has_own_target: bool = False  # the reference did not give the one that it has
    said: list = field(default_factory=list)  # the time and the code of each consequence in the log
    asked: list = field(default_factory=list)  # the same of each reason for which it was blocked
    had_since: dict = field(default_factory=dict)  # when it first had each flow


class Judge:
    def __init__(self, world):
        self.breaches = []
        self.approvals, self.duties = Approvals(world), Duties(world, self)
        self.showing, self.deliveries = Showing(world, self), Deliveries(world, self)
        self.pasts = defaultdict(Past)
        self.metrics_changed_at = -inf
        self._world, self._sharing, self._boundaries = world, set(), {}

    def breach(self, promise, cause, key, detail=""):
        if all(cause != each.cause for each in self.breaches):
            self.breaches.append(Breach(promise, cause, f"{'/'.join(key)}: {detail}".removesuffix(": ")))
            self._world.record(f"BROKEN: {self.breaches[-1]}")

    def live(self, key):
        return self._world.aws.store.pipes[self._place(key[0])].get(key[1])

    def is_ours(self, key):
        return (live := self.live(key)) and live.tags.get("pipectl:owner") == f"{OWNER}/{key[0]}"

    def _place(self, where):
        return "111111111111", REGIONS[where]

    def was_denied(self, write, *services):
        since = write.process.born if write.process.role == "laptop" else write.at
        return self._world.faults.since(since - _DENIAL_AGE, services, "denies")

    # Writes

    @contextmanager
    def watching(self, process, where, operation, arguments):
        """Around each write. One that AWS refuses has done nothing, and is not judged."""
        key = where, arguments.get("Name") or arguments.get("resourceArn", "").partition(":pipe/")[2]
        before, last = copy.copy(self.live(key)), self._world.aws.traffic.readers.get(key)
        role = self._world.aws.iam.roles.get(arguments.get("RoleName"))
        yield
        if "RoleName" in arguments:
            self._role_written(process, operation, arguments, role)
        elif process is None:
            self._person_acted(key, operation, before)
        elif not key[1].endswith(BACKUP):
            self._written(process, key, operation, arguments, before, last)

    def _person_acted(self, key, act, before):
        past, reader = self.pasts[key], self._world.aws.traffic.readers[key]
        past.touched_at = self._world.now
        if act in ("stop", "start", "delete"):
            is_meant_to_run = "state=running" in before.tags.get("pipectl:applied", "")
            past.stopped_by_person = act == "stop" and before.state == "RUNNING" and is_meant_to_run
        if act in ("create", "resize", "refilter"):
            reader.last_write = Write(None, self._world.now)
        if act in ("create", "start", "release") and reader.reached is None:
            reader.creation = None
        if act == "delete":
            reader.ended_by = "person"
        self.duties.person_acted(key, act, before)

    def _written(self, process, key, operation, arguments, before, last):
        past, now = self.pasts[key], self._world.now
        is_raced, is_hotfix = now - past.touched_at < _RACE, process.hotfix == key[1]
        if before and not is_raced:
            if before.tags.get("pipectl:owner") != f"{OWNER}/{key[0]}":
                self.breach(Promise.NO_LOSS, "wrote to a pipe that is not its own", key, operation)
            if before.tags.get("pipectl:hold") == "mine" and not is_hotfix:
                self.breach(Promise.NO_LOSS, "wrote through a hold", key, operation)
            if operation == "StartPipe" and past.stopped_by_person and not is_hotfix:
                self.breach(Promise.NO_LOSS, "started a pipe that a person stopped", key)
        if before:
            self.approvals.written(key, setup_of(before.revision.config).source)
        if operation in ("TagResource", "UntagResource"):
            past.is_taking_reference &= "phase=done" not in str(arguments.get("tags"))
            if "phase=pending" in arguments.get("tags", {}).get("pipectl:applied", ""):
                past.begun_at = now
                past.begun.append(process.commits[-1].project.wanted.get(key))
            return
        self.duties.written(key, operation)
        reader = self._world.aws.traffic.readers[key]
        is_told = any(at > now - _RACE and code.startswith("position-") for at, code in past.said)
        if operation == "StartPipe" and is_hotfix and is_told and reader.reached is None:
            reader.creation = None  # as when a person releases it
        if operation == "DeletePipe":
            self._deleted(process, key, reader, before)
        elif operation in ("CreatePipe", "UpdatePipe"):
            config = (
                updates.updated(before.revision.config, arguments, self._world.settings.switches)
                if before
                else arguments
            )
            self._configured(process, key, setup_of(config), before, last)
        if operation in ("CreatePipe", "UpdatePipe", "StartPipe"):
            self._check_sharing(process, key, before)

    def _wishes(self, process, key):
        """A job may outlive the commit that it was planned from, for as long as a call takes."""
        return [version.project.wanted.get(key) for version in process.commits[-3:]]

    def _deleted(self, process, key, reader, before):
        wishes, past = self._wishes(process, key), self.pasts[key]
        # A name can leave git and come back on another source, before a pass has seen it gone.
        is_replaced = "replacing=" in before.tags.get("pipectl:history", "")
        is_unwanted = any(not wish or wish.state == "absent" for wish in wishes[-1 if is_replaced else 0 :])
        reader.ended_by = "git" if is_unwanted else "replacement"
        is_due = (
            process.commits[-1].project.deletes_removed and self._world.now - reader.ran_until >= DELETE_AFTER
        )
        is_asked = any(wish.state == "absent" if wish else is_due for wish in wishes)
        goes_back = any(fits(wish, each) for wish in wishes for each in past.setups[-4:-1])
        goes_back |= "way back" in past.had_since and reader.source.name.startswith(("queue", "stream"))
        past.never_ran = before.state == "CREATE_FAILED"
        has_failed = before.state in ("CREATE_FAILED", "DELETE_FAILED")
        if not (is_asked or goes_back or has_failed or "replacement" in self.approvals.of(key)):
            self.breach(Promise.NO_LOSS, "deleted a pipe with no approval", key)

    def _configured(self, process, key, new, before, last):
        past, reader = self.pasts[key], self._world.aws.traffic.readers[key]
        old = setup_of(before.revision.config) if before else past.setups[-1] if past.setups else None
        flows = [each.flow for each in past.setups[-4:]]
        heals = flows[-1:] == [new.flow]
        is_familiar = heals or (new.flow in flows and not self.duties.is_relanding(key, new))
        # A change that had begun had met the rules, so git can revert to it.
        is_familiar |= any(fits(wish, new) for wish in past.overtaken)
        write = reader.last_write = Write(process, self._world.now, self.approvals.of(key, new, old))
        repairs = before is not None and before.state != "RUNNING" and before.state != "STOPPED"
        only_polling = heals and old.kinds == new.kinds and not self._was_cut_off(key)
        write.may_gap = "update-gap" in write.approved or repairs or (is_familiar and not only_polling)
        if before is None:
            # Whoever released a pipe that had not run has decided on its start, though its create failed.
            reader.creation = None if past.never_ran and last.creation is None else write
            write.version = process.commits[-1]
            if not (last and last.ended_by == "person"):
                wish = process.commits[-1].project.wanted.get(key)
                past.position = wish.position if wish and not past.never_ran else ""
            write.could_know = self._could_know(write, key, last)
            past.had_since |= (
                {"way back": 0} if past.setups and past.setups[-1].position != new.position else {}
            )
        if not heals:
            self._check_order(process, key, write, before)
        if not is_familiar and self._world.now - past.touched_at > _RACE:
            self._check_change(write, key, old, new, before)
            self._check_rollout(write, key, new)
            self._check_freeze(write, key, before, last)
        self.duties.configured(key, new, write)
        if before or not past.never_ran:  # A create that fails has not used up its approval.
            self.approvals.applied(key, new)
        past.had_since.setdefault(new.flow, self._world.now)
        if not heals:
            is_retargeted = not past.setups or past.setups[-1].target != new.target
            past.has_own_target = new.target != self._world.aws.parameter and (
                past.has_own_target or is_retargeted
            )
            past.setups.append(new)
            past.begun, past.overtaken = [], [wish for wish in past.begun if not fits(wish, new)]
            asking = [v for v in process.commits[-3:] if fits(v.project.wanted.get(key), new)]
            # A reference fits any target, but gives only one.
            if new.target != self._world.aws.parameter:
                asking.sort(key=lambda version: version.project.wanted[key].target != new.target)
            was = past.version and past.version.project.wanted.get(key)
            past.is_taking_reference |= bool(before and was and was.target != "parameter")
            past.changed_at, past.version = self._world.now, next(iter(asking), process.commits[-1])

    def _was_cut_off(self, key):
        """Whether pipectl's last change may not have gone through, so that this is the rest of it."""
        return self.pasts[key].touched_at < self.pasts[key].changed_at + _RACE

    def _could_know(self, write, key, last):
        """A pipe that went while nobody looked is known only by its metrics."""
        if last is None or last.ended_by == "replacement":
            return True
        seen = self._world.aws.visible(key[0], "EventCount", key[1])
        is_steady = self.metrics_changed_at < min(write.process.born, write.at) - _DENIAL_AGE
        return (
            any(at < write.at - _DENIAL_AGE for at in seen)
            and is_steady
            and not self.was_denied(write, "cloudwatch")
        )

    def _check_order(self, process, key, write, before):
        past, version = self.pasts[key], process.commits[-1]
        is_stale = process.role == "laptop" and past.version and version in past.version.line[1:]
        is_stale = is_stale and before and before.created <= past.changed_at < process.born
        if is_stale and not process.hotfix and "older-commit" not in write.approved:
            self.breach(Promise.NO_LOSS, "a stale checkout undid a newer commit", key)

    def _check_change(self, write, key, old, new, before):
        def needs(is_so, cause, *codes):
            if is_so and write.approved.isdisjoint(codes):
                self.breach(Promise.NO_LOSS, cause, key, f"from {old} to {new}")

        aws, past, is_same_kind = self._world.aws, self.pasts[key], old and old.source[0] == new.source[0]
        in_place = before is not None and before.state == "RUNNING"
        old_names = (each.setup for each in aws.traffic.source(key[0], new.source).readers if each.key != key)
        carried = [old] if before else [old, *old_names]
        never = new.kinds == "never" and all(each.kinds != "never" for each in carried if each)
        needs(never, "sent a filter that never matches", "filter-never-matches")
        drops_all = before and is_same_kind and passing(old.kinds) and passing(new.kinds)
        drops_all = drops_all and passing(old.kinds).isdisjoint(passing(new.kinds))
        needs(drops_all, "sent a filter that drops all", "filter-drops-all")
        needs(
            before and old.role != "managed" and new.role == "managed",
            "changed to a managed role",
            "role-change",
        )
        asked = [
            version.project.wanted.get(key)
            for version in write.process.commits[-1].line
            if version.time >= past.changed_at - 2 * SOAK
        ]
        asked += [past.version.project.wanted.get(key)] if past.version else []
        by_reference = past.setups and all(wish and wish.target == "parameter" for wish in asked)
        is_moved = before and by_reference and new.target != past.setups[-1].target == old.target
        is_moved = is_moved and not (past.has_own_target or self._ever_missing(key[0], old.target))
        needs(is_moved and not past.is_taking_reference, "followed a reference that moved", "reference-moved")
        is_missing = (
            aws.missing.get((key[0], new.target), inf)
            < min(write.at, write.process.born if write.process.role == "laptop" else inf) - FACT_AGE
        )
        runs_on = in_place and all(
            wish and wish.state == "running" for wish in self._wishes(write.process, key)
        )
        is_moved = runs_on and is_missing and new.target != old.target and not self.was_denied(write, "sqs")
        needs(is_moved, "moved a pipe to a target that is missing", "cannot-deliver")
        is_weakened = (
            runs_on and new.role == "weak" and old.role != "weak" and not self.was_denied(write, "iam", "sqs")
        )
        # Nobody can tell whether a queue that does not exist yet will admit the role.
        is_weakened = is_weakened and not (
            old.target == new.target and self._ever_missing(key[0], new.target)
        )
        needs(is_weakened, "moved a pipe to a role that cannot send", "cannot-deliver")

    def _check_freeze(self, write, key, before, last):
        version = write.process.commits[-1]
        began = min(v.time for v in version.line if v.project.frozen_until == version.project.frozen_until)
        is_frozen = began + _RACE < write.at < version.project.frozen_until - 1
        has_begun = before is None and last and last.ended_by == "replacement"
        # IAM is given half a minute between a change's role and its pipe.
        has_begun = has_begun or began - 60 < self.pasts[key].begun_at < began + _RACE
        if is_frozen and not (has_begun or write.process.hotfix or "frozen" in self.approvals.of(key)):
            is_from_git = all(
                wish and wish.target != "parameter" for wish in self._wishes(write.process, key)
            )
            if is_from_git:
                self.breach(Promise.ORDINARY, "changed a pipe in a freeze", key)

    def _ever_missing(self, where, queue):
        return queue == "unbuilt" or ["delete-queue", queue] in self._world.lines

    def _check_rollout(self, write, key, new):
        process = write.process
        project, wishes = process.commits[-1].project, self._wishes(process, key)
        is_exempt = process.hotfix or any(not w or w.state != "running" for w in wishes)
        is_exempt = (
            is_exempt
            or not project.rollout
            or not any(v.project.rollout for v in process.commits[-2:-1] or [process.commits[-1]])
        )
        if (
            is_exempt
            or any(code.startswith("rollout") for code in write.approved)
            or not fits(wishes[-1], new)
        ):
            return
        stages = project.environments[: project.environments.index(key[0])]
        earlier = next(
            ((where, key[1]) for where in reversed(stages) if (where, key[1]) in project.wanted), None
        )
        if earlier is None or wishes[-1].target == "parameter" or len({w.skips for w in wishes}) > 1:
            return
        if write.at - self.pasts[earlier].had_since.get(new.flow, inf) < SOAK:
            skipped = " and skipped a stage" * (earlier[0] != stages[-1])
            self.breach(Promise.NO_LOSS, f"went ahead of its rollout{skipped}", key, str(new))
        tried = self.pasts[earlier].setups
        is_first_failure = [each.target == REFUSING_TARGET for each in tried] == [False] * (
            len(tried) - 1
        ) + [True]
        reader = self._world.aws.traffic.readers.get(earlier)
        is_plain = (
            new.source.startswith("queue") and passing(new.kinds) and self.pasts[earlier].touched_at < 0
        )
        fails = (
            is_first_failure and new.target == REFUSING_TARGET and is_plain and process.role == "controller"
        )
        if fails and len(reader.source.readers) == 1 and not reader.lag and not self.was_denied(write, "sqs"):
            self.breach(Promise.NEVER_GREEN, "rolled out a change that fills a dead-letter queue", key)

    def _check_sharing(self, process, key, before):
        """A message goes to one reader, so a second one with other filters or another target loses some."""
        stored, world = self.live(key), self._world
        config = stored.transition.after.config if stored.transition else stored.revision.config
        new, write = setup_of(config), Write(process, world.now)
        if config["DesiredState"] != "RUNNING" or not new.source.startswith("queue"):
            return
        since = (process.born if process.role == "laptop" else world.now) - FACT_AGE
        since = world.now - FACT_AGE if process.is_saved_plan else since
        source, old = (
            world.aws.traffic.source(key[0], new.source),
            before and setup_of(before.revision.config),
        )
        rivals = {
            other.key[1]
            for other in source.readers
            if other.key != key and other.is_running and other.setup.handling != new.handling
            if other.stored.modified < since
            and not (old and before.state != "STOPPED" and old.handling != other.setup.handling)
            if not any(
                w and (w.kinds, w.target) in (new.handling, (new.kinds, "parameter"))
                for w in self._wishes(process, other.key)
            )
            if self.pasts[other.key].touched_at < 0 or not self.is_ours(other.key)
        }
        is_new_reader = (
            before is None
            and not self.pasts[key].setups[:-1]
            and len([r for r in source.readers if r.key == key]) == 1
        )
        if (
            is_new_reader
            and world.aws.mappings.get(new.source, inf) < since
            and not self.was_denied(write, "lambda")
        ):
            rivals.add("a Lambda function")
        for other in sorted(rivals):
            pair = key[0], frozenset((key[1], other))
            is_approved = "shared-queue" in self.approvals.of(key, new) | self.approvals.of((key[0], other))
            if not is_approved and pair not in self._sharing and self.pasts[key].touched_at < 0:
                with_whom = "a Lambda function" if " " in other else "another pipe"
                self.breach(Promise.NO_LOSS, f"shared a queue with {with_whom}", key, other)
        for other in source.readers:
            if other.key != key and not other.is_gone and other.stored.state != "STOPPED":
                self._sharing.add((key[0], frozenset((key[1], other.key[1]))))

    def _role_written(self, process, operation, arguments, before):
        world, name = self._world, arguments["RoleName"]
        key = "iam", name
        if operation in ("DeleteRole", "DeleteRolePolicy"):
            users = (
                r
                for r in world.aws.traffic.readers.values()
                if not r.is_gone and not r.key[1].endswith(BACKUP)
            )
            if any(
                r.stored.revision.config["RoleArn"] == before["Arn"] and r.stored.created < world.now - 60
                for r in users
            ):
                self.breach(Promise.NO_LOSS, "deleted a role that a pipe uses", key)
        if operation == "PutRolePermissionsBoundary":
            version, at = self._boundaries.get(name, (None, 0))
            is_stale = process.role == "laptop" and version and process.commits[-1] in version.line[1:]
            is_approved = any("older-commit" in self.approvals.of(each) for each in list(self.pasts))
            if is_stale and at < process.born and not (is_approved or process.hotfix):
                self.breach(Promise.NO_LOSS, "a stale checkout undid a newer boundary", key)
            asking = (
                v
                for v in process.commits[-3:]
                if arguments["PermissionsBoundary"].endswith(v.project.boundary)
            )
            if (
                before.get("PermissionsBoundary", {}).get("PermissionsBoundaryArn")
                != arguments["PermissionsBoundary"]
            ):
                self._boundaries[name] = next(asking, process.commits[-1]), world.now

    # What pipectl says

    def logged(self, event, fields):
        if event in ("consequence", "blocked"):
            past = self.pasts[fields["environment"], fields["pipe"]]
            (past.asked if event == "blocked" else past.said).append((self._world.now, fields["code"]))

    def applied(self, process, shown, outcomes):
        """With nothing else going on, `apply` carries out all that its plan showed as ready."""
        world = self._world
        is_alone = world.controllers.leader is None and not any(
            p.is_alive and p is not process for p in world.laptops
        )
        if is_alone and self.duties.only_disturbance(process):
            for pipe in (pipe for pipe in shown if pipe["action"] != "none" and not pipe["blocked"]):
                key = pipe["environment"], pipe["name"]
                if key in outcomes and outcomes[key].result != "skipped":
                    continue
                first, _, why = outcomes[key].message.rpartition(", ") if key in outcomes else ("", "", "")
                # It must not take over from a pipe that AWS has left in a failed state.
                old = self.live((key[0], first.partition(",")[0]))
                if not (old and old.state.endswith("_FAILED")):
                    self.breach(Promise.ONE_ANSWER, f"did not carry out what was ready: {why}", key)
