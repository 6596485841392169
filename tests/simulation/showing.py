"""Judges what the controller shows, along the way and once all has settled."""

from simulation.aws import LONGEST_ANSWER
from simulation.project import BACKUP
from simulation.promises import Promise

_FRESH_SECONDS = 15 * 60 + LONGEST_ANSWER
# These are reasons for AWS to differ from git once all faults have ended. A wait is none.
_NO_LASTING_REASON = {
    "unreadable",
    "unresolved",
    "being-replaced",
    "role-pending",
    "fact-pending",
    "contested",
}


class Showing:
    def __init__(self, world, judge):
        self._world, self._judge, self._breach = world, judge, judge.breach

    def look(self):
        world = self._world
        for error in world.scheduler.errors:
            self._breach(Promise.SETTLES, f"crashed with {type(error).__name__}", ("pipectl",), repr(error))
        for where, pipe in world.controllers.leader.status().pipes() if world.controllers.leader else ():
            key, blocked = (where.environment.name, pipe.name), pipe.planned.blocked
            world.reached.update(f"rule {each.code}" for each in pipe.planned.blockers)
            self._judge.pasts[key].asked += [(world.now, each.code) for each in pipe.planned.blockers]
            if (
                blocked
                and blocked.code == "unresolved"
                and pipe.sync == "blocked"
                and not world.faults.since(0, None, "denies")
            ):
                self._breach(Promise.NEVER_GREEN, "called for a person over a passing failure", key)
            is_cut_off = world.faults.has_cut_off("pipes", 1500)
            if is_cut_off and pipe.sync == "synced" and not where.stale:
                self._breach(Promise.NEVER_GREEN, "showed as synced what it could not read", key)
        self._judge.duties.check()
        if world.controllers.leader and world.controllers.health:
            self._check_health(world.controllers.health.status())

    def _check_health(self, status):
        world = self._world
        for where in status.environments:
            for key in ((where.environment.name, n) for n, each in where.health.items() if each.word == "ok"):
                world.reached["duty Never falsely green"] += 1
                if world.now - world.aws.answered_at["cloudwatch"] > _FRESH_SECONDS:
                    self._breach(Promise.NEVER_GREEN, "showed as healthy what it could not read", key)
                failures = world.aws.visible(key[0], "ExecutionFailed", key[1])
                ages = {(world.now - at) // 300 for at in failures}
                if ages >= set(range(1, 8)) and self._judge.metrics_changed_at < 0:
                    self._breach(Promise.NEVER_GREEN, "showed as healthy a pipe that keeps failing", key)

    def settled(self):
        """All faults have ended, and there has been time enough."""
        world, project = self._world, self._world.head.project
        status = world.controllers.leader.status()
        assert not status.git_error, status.git_error
        shown = {(where.environment.name, pipe.name): pipe for where, pipe in status.pipes()}
        live = {key for key, reader in world.aws.traffic.readers.items() if not reader.is_gone}
        for key in sorted(live | project.wanted.keys()):
            blocked, wish = key in shown and shown[key].planned.blocked, project.wanted.get(key)
            if key[1].endswith(BACKUP):
                its_pipe = key[0], key[1].partition(".")[0]
                is_needed = (
                    not self._judge.live(its_pipe) or self._judge.live(its_pipe).state == "CREATE_FAILED"
                )
                is_needed = (is_needed and its_pipe in project.wanted) or (
                    self._judge.live(its_pipe) and not self._judge.is_ours(its_pipe)
                )
                if not is_needed and project.is_readable and not self._has_doubts():
                    self._breach(Promise.SETTLES, "left a backup pipe behind", key)
            elif (
                blocked
                and blocked.code == "mass-change"
                and not wish
                and self._judge.live(key).state == "STOPPED"
            ):
                if self._judge.approvals.was_kept(key, "mass-change"):
                    self._breach(Promise.WAY_BACK, "asked again for a removal that was approved", key)
            elif blocked and blocked.code in _NO_LASTING_REASON:
                self._breach(Promise.SETTLES, f"is still {blocked.code}", key, blocked.message)
            elif not (blocked or self._judge.duties.is_in_sync(key, wish) or self._is_left_alone(key, wish)):
                self._breach(Promise.SETTLES, "differs from git, and gives no reason", key)
        used = {
            r.stored.revision.config["RoleArn"] for r in world.aws.traffic.readers.values() if not r.is_gone
        }
        asked = {name for _, name in project.wanted}
        for name, role in world.aws.iam.roles.items():
            is_spare = (
                "/pipectl/" in role["Arn"]
                and role["Arn"] not in used
                and name.rpartition("-")[0] not in asked
            )
            if (
                is_spare
                and not self._has_doubts()
                and not any(key[1] == name.rpartition("-")[0] for key in live)
            ):
                self._breach(Promise.SETTLES, "left a role behind", ("iam", name))

    def _has_doubts(self):
        """Nothing counts as removed while a manifest cannot be read, or while there is none."""
        pipes = self._world.head.project.pipes
        return not pipes or any(wish.flaw != "none" for wish in pipes.values())

    def _is_left_alone(self, key, wish):
        live = self._judge.live(key)
        if live and ("pipectl:hold" in live.tags or not self._judge.is_ours(key)):
            return True
        return (self._has_doubts() and (wish is None or wish.flaw != "none")) or not (live or wish)
