"""Plays a history, in which each line is a commit, a person's act, a fault or a pause."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from random import Random
from unittest.mock import patch

from pipectl.controller.environment import Checkout
from pipectl.sandbox.errors import ApiError
from pipectl.sandbox.faults import TransitionFault
from pipectl.sandbox.resources import source_block
from pipectl.sandbox.settings import Settings
from pipectl.sandbox.switches import switches_named
from simulation import laptop
from simulation.aws import Aws, BotocoreSession, Faults, Session
from simulation.controllers import Controllers
from simulation.judge import Judge
from simulation.project import ACCOUNT, REGIONS, Project, Wish, arn_of, pattern_of
from simulation.repository import Version
from simulation.scheduler import START, Process, Scheduler

_SECONDS_BETWEEN_EVENTS = 120
_HEADER = ("seed", "switch", "use", "given")
_USES = {
    "two-environments": {"environments": ("dev", "prod")},
    "three-environments": {"environments": ("dev", "staging", "prod")},
    "delete-removed": {"deletes_removed": True},
    "references": {"table_references": True},
    "roles": {"boundary": "wide"},
    "defaults": {"letters": "dead1"},
    "standing-approvals": {"standing": ("update-gap", "replacement")},
    "policies": {"enforce": "update-gap+replacement+filter-drops-all+role-change+older-commit"},
}


def play(history, folder):
    """Returns the world as the history leaves it. `folder` takes saved plans."""
    world = World([line.split() for line in history if line.split()], Path(folder))
    with (
        patch("botocore.session.get_session", BotocoreSession),
        patch("boto3.Session", partial(Session, world.aws)),
        patch.object(Checkout, "changed_by", lambda at, *pipe: at.revision.tree.version.changed_by(*pipe)),
    ):
        try:
            world.run()
        finally:
            world.scheduler.close()
    return world


def edited(project, words):
    """After changes such as `a kinds=paid, b remove, c rename=d, project boundary=tight`."""
    pipes = dict(project.pipes)
    for name, *changes in (part.split() for part in " ".join(words).split(",") if part.strip()):
        values = dict(change.partition("=")[::2] for change in changes)
        if name == "project":
            project = replace(project, **values)
        elif "remove" in values:
            pipes.pop(name, None)
        elif new_name := values.pop("rename", None):
            if name in pipes and new_name not in pipes:
                pipes[new_name] = replace(pipes.pop(name), approve=(), **values)
        elif name in pipes or "source" in values:
            pipes[name] = replace(pipes.get(name, Wish()), **values)
    return replace(project, pipes=pipes)


class World:
    def __init__(self, lines, folder):
        self.lines, self.folder = lines, folder
        header = {verb: [words[1:] for words in lines if words[0] == verb] for verb in _HEADER}
        self.uses, self._given = [word for (word,) in header["use"]], header["given"]
        switches = switches_named(word for (word,) in header["switch"])
        self.settings = Settings(switches=switches[0], event_switches=switches[1])
        self.scheduler = Scheduler(Random(str(header["seed"])))
        self.faults = Faults(self.scheduler)
        self.judge = Judge(self)
        self.aws = Aws(self.scheduler, self.settings, self.faults, self.judge)
        self.controllers = Controllers(self)
        self.aws.on_crash = self.controllers.kill
        self.reached = Counter()
        self.played = set()  # the verbs so far
        self.head, self.laptops, self.saved = None, [], None
        self.log = []  # each step, and each line that pipectl logged
        self._commits, self._reverted = 0, None

    @property
    def now(self):
        return self.scheduler.now

    def record(self, text):
        self.log.append(f"{self.now - START:9.2f}  {text}")

    def run(self):
        project = Project()
        for name in self.uses:
            project = replace(project, **_USES.get(name, {}))
        self.push(edited(project, ", ".join(map(" ".join, self._given)).split()))
        producer = Process(self.scheduler, "producer")
        producer.start(lambda: self._produce(producer), "producer")
        self.controllers.start()
        self.wait(150)
        if "rollout" in self.uses:
            self.push(replace(self.head.project, rollout=True))
            self.wait(1)
        for verb, *words in self.lines:
            if verb not in _HEADER:
                if verb != "wait":
                    self.record(f"> {verb} {' '.join(words)}")
                    self.scheduler.stir()
                    self.aws.store.advance(self.now)
                self.played.add(verb)
                getattr(self, verb.replace("-", "_"))(*words)
        self._settle()

    def _produce(self, producer):
        while True:
            self.aws.store.advance(self.now)
            self.aws.traffic.flow(self.now)
            producer.sleep(_SECONDS_BETWEEN_EVENTS)

    def _settle(self):
        self.faults.end()
        self.aws.failing_transitions.clear()
        for reader in self.aws.traffic.readers.values():
            reader.lag = 0
        self.controllers.start()
        self.scheduler.stir()
        # Back-offs, soaks and delayed deletes follow one another, and none takes over an hour.
        for _ in range(4):
            self.wait(4000)
            self.scheduler.stir()
            self.wait(60)
            if self.now - self.judge.duties.last_write > 3900:
                break
        # A change that AWS keeps refusing gives its reason between two tries.
        for _ in range(5):
            if self.now - self.judge.duties.last_write < 60:
                self.wait(60)
        self.judge.showing.settled()

    # Time

    def wait(self, seconds):
        end = self.now + float(seconds)
        while True:
            self.scheduler.run(max(0, min(end, self.judge.duties.next_deadline) - self.now))
            self.aws.store.advance(self.now)
            self.judge.showing.look()
            if self.now >= end:
                return

    # Git

    def push(self, project, parent=None, kind="commit"):
        before = self.head
        if before and project == before.project:
            return
        self._commits += 1
        time = max(int(self.now), before.time + 1 if before else 0)
        self.head = Version(self._commits, time, project, parent or before)
        for (where, _), wish in project.wanted.items():
            self.aws.traffic.source(where, wish.source)
        if before:
            review = (
                laptop.review(self, self.head)
                if self.judge.duties.may_hold_review_to_it() and not parent
                else None
            )
            self.judge.duties.committed(before, self.head, kind, review)
        self.controllers.wake()

    def commit(self, *words):
        self.push(edited(self.head.project, words))

    def merge(self, *words):
        """A pull request whose author has run `pipectl approve`."""
        branch = Version(0, int(self.now), edited(self.head.project, words), self.head)
        if branch.project != self.head.project:
            self.push(laptop.approve_branch(self, branch), kind="merge")

    def freeze(self, seconds):
        self.push(replace(self.head.project, frozen_until=int(self.now + float(seconds))))

    def revert(self, back="1"):
        """Takes back one commit. `back` counts from the newest, and leaves out those that only approve."""
        changes = [v for v in self.head.line[:-1] if v.project.wanted != v.parent.project.wanted]
        if len(changes) >= int(back):
            self._reverted = changes[int(back) - 1]
            self.push(self._with(self._reverted.project, self._reverted.parent.project), kind="revert")

    def reland(self):
        if self._reverted:
            self.push(self._with(self._reverted.parent.project, self._reverted.project))

    def _with(self, before, after):
        """The head, with the difference between two commits."""

        def patched(now, old, new):
            return replace(
                now,
                **{
                    key: value
                    for key, value in vars(new).items()
                    if key in type(now).__dataclass_fields__ and key != "pipes" and value != getattr(old, key)
                },
            )

        pipes = dict(self.head.project.pipes)
        for name in sorted({*before.pipes, *after.pipes}):
            if name not in after.pipes:
                pipes.pop(name, None)
            elif name not in before.pipes:
                pipes[name] = after.pipes[name]
            elif name in pipes:
                pipes[name] = patched(pipes[name], before.pipes[name], after.pipes[name])
        return replace(patched(self.head.project, before, after), pipes=pipes)

    def force_push(self, *words):
        """The newest commit is replaced by another."""
        if len(self.head.line) > 2:
            self.push(edited(self.head.parent.project, words), self.head.parent, "force-push")

    def approve(self, place="manifest"):
        laptop.approve(self, place)

    # People

    def apply(self, where, *words):
        laptop.apply(self, where, dict(word.partition("=")[::2] for word in words))

    def save_plan(self, where):
        laptop.save_plan(self, where)

    def apply_saved(self):
        laptop.apply_saved(self)

    def console(self, where, name, act):
        reader = self.aws.traffic.readers.get((where, name))
        if reader is None or reader.is_gone:
            return
        with suppress(ApiError), self.judge.watching(None, where, act, {"Name": name}):
            operation, arguments = self._console_call(reader, act)
            self.aws.console(REGIONS[where], operation, **arguments)

    def _console_call(self, reader, act):
        stored = reader.stored
        config, named, tagged = (
            stored.revision.config,
            {"Name": stored.name},
            {"resourceArn": stored.stub()["Arn"]},
        )
        kind, block = source_block(config)
        polling = {key: value for key, value in block.items() if not key.startswith("StartingPosition")}
        source = config["SourceParameters"] | {kind: polling}
        update = named | {"RoleArn": config["RoleArn"]}
        pattern = str(pattern_of(reader.source.name, "other")).replace("'", '"')
        return {
            "stop": ("StopPipe", named),
            "start": ("StartPipe", named),
            "delete": ("DeletePipe", named),
            "hold": ("TagResource", tagged | {"tags": {"pipectl:hold": "mine"}}),
            "release": ("UntagResource", tagged | {"tagKeys": ["pipectl:hold"]}),
            "tag": ("TagResource", tagged | {"tags": {"cost-centre": "42"}}),
            "disown": (
                "UntagResource",
                tagged | {"tagKeys": [k for k in stored.tags if "pipectl:" in k] or ["x"]},
            ),
            "describe": ("UpdatePipe", update | {"Description": "by hand"}),
            "retarget": ("UpdatePipe", update | {"Target": arn_of("out3", stored.region)}),
            "resize": (
                "UpdatePipe",
                update | {"SourceParameters": source | {kind: polling | {"BatchSize": 3}}},
            ),
            "refilter": (
                "UpdatePipe",
                update
                | {"SourceParameters": source | {"FilterCriteria": {"Filters": [{"Pattern": pattern}]}}},
            ),
        }[act]

    def stranger(self, where, name, source):
        """Someone makes a pipe that is not pipectl's."""
        region = REGIONS[where]
        ends = {"Source": arn_of(source, region), "Target": arn_of("out3", region)}
        with suppress(ApiError), self.judge.watching(None, where, "create", {"Name": name}):
            role = f"arn:aws:iam::{ACCOUNT}:role/role1"
            parameters = {"SqsQueueParameters": {"BatchSize": 10}}
            self.aws.console(
                region, "CreatePipe", Name=name, RoleArn=role, SourceParameters=parameters, **ends
            )

    def lambda_reads(self, queue):
        self.judge.duties.disturbed()
        self.aws.mappings.setdefault(queue, self.now)

    def parameter(self, target):
        self.judge.duties.disturbed()
        self.aws.parameter = target

    def delete_queue(self, name):
        self.aws.traffic.flow(self.now)
        self.judge.duties.disturbed()
        for where in REGIONS:
            self.aws.missing.setdefault((where, name), self.now)

    def create_queue(self, name):
        self.aws.traffic.flow(self.now)
        self.judge.duties.disturbed()
        for where in REGIONS:
            self.aws.missing.pop((where, name), None)

    # Faults

    def fault(self, service, mode, seconds):
        self.faults.begin(service, mode, float(seconds))
        self.judge.duties.disturbed(stops_too=service in ("pipes", "git"))

    def crash(self, writes):
        """The process that makes this many more writes dies before it hears of the last."""
        self.faults.writes_until_crash = int(writes)
        self.judge.duties.disturbed(stops_too=True)

    def transition_fails(self, name, verb):
        self.aws.failing_transitions.transitions.append(
            TransitionFault(name, f"{verb}_FAILED", "Bad luck", 1)
        )
        self.judge.duties.disturbed(stops_too=True)

    def metrics(self, how):
        self.faults.metric_delay = {"late": 900, "never": inf, "prompt": 60}[how]
        self.judge.metrics_changed_at = self.now

    def lag(self, where, name, seconds):
        if reader := self.aws.traffic.readers.get((where, name)):
            reader.lag = float(seconds)

    def controller(self, what):
        self.judge.duties.disturbed(stops_too=True)
        {
            "stops": self.controllers.stop,
            "starts": self.controllers.start,
            "fails-over": self.controllers.fail_over,
        }[what]()
