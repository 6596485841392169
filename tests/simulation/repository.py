"""Git, made up: commits in memory, as a controller's remote and as a laptop's clone."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from pipectl.git.checkout import MergeBase
from pipectl.git.remote import Revision
from pipectl.model.errors import PipectlError
from pipectl.model.tree import Commit, UnreadableError
from simulation.project import Project


class Tree:
    def __init__(self, version):
        self.version, files = version, version.project.files
        self._files = files
        self._stamps = {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}

    def listing(self, path):
        found = {file: stamp for file, stamp in self._stamps.items() if path in (file, file.split("/")[0])}
        if not found:
            raise UnreadableError(f"{path} does not exist")
        return found

    def read(self, path, limit):
        if path not in self._files:
            raise UnreadableError(f"{path} does not exist")
        return self._files[path]


@dataclass(eq=False)
class Version:
    """One commit."""

    number: int
    time: int
    project: Project
    parent: "Version | None"

    @cached_property
    def tree(self):
        return Tree(self)

    @cached_property
    def line(self):
        """This commit and all before it, the newest first."""
        return (self, *(self.parent.line if self.parent else ()))

    @cached_property
    def commit(self):
        name = hashlib.sha256(str(self.number).encode()).hexdigest()[:40]
        return Commit(name, self.time, f"Commit {self.number}", self.changed_since(self.parent))

    @cached_property
    def revision(self):
        history = tuple(each.commit for each in self.line[:20])
        return Revision(self.commit.id, self.commit.subject, self.tree, history)

    def changed_since(self, other):
        before, after = other.project.files if other else {}, self.project.files
        return frozenset(path for path in {*before, *after} if before.get(path) != after.get(path))

    def changed_by(self, name, environment):
        """The commits that changed a pipe, the newest first. Reading them from the files is too slow."""
        key = environment.name, name
        return [
            each.commit
            for each in self.line
            if each.project.wanted.get(key) != (each.parent and each.parent.project.wanted.get(key))
        ]

    def find(self, name):
        return next((each for each in self.line if each.commit.id.startswith(name)), None)


class Remote:
    """What a controller follows."""

    def __init__(self, world, process):
        self._world, self._process = world, process

    def fetch(self):
        self._reach()
        head = self._world.head
        if head not in self._process.commits[-1:]:
            self._process.commits.append(head)
        return head.revision

    def tree_at(self, commit):
        self._reach()
        found = self._world.head.find(commit)
        return found and found.tree

    def close(self):
        pass

    def _reach(self):
        fault = self._world.faults.on("git")
        self._process.sleep(60 if fault == "hangs" else 0.05)
        if fault:
            raise PipectlError("Cannot fetch: the remote did not answer.")


class Clone:
    """A laptop's checkout of one commit, which has fetched nothing newer."""

    def __init__(self, version):
        self._version, self.head = version, version.commit

    def is_behind(self, other):
        return not self._version.find(other.id) and other.time >= self.head.time

    def tree_at(self, commit):
        found = self._version.find(commit)
        return found and found.tree

    def merge_base(self, ref):
        return MergeBase(self._version.parent.commit.id, self._version.parent.tree)

    def changed_files(self, commit):
        return self._version.changed_since(self._version.find(commit))

    def changed_by(self, name, environment):
        return []

    def earlier_trees(self, commit, files, count, words=(), since=0):
        def counts(version):
            changed = [path for path in version.commit.files if {path, path.split("/")[0]} & set(files)]
            texts = (
                side.project.files.get(path, b"") for side in (version, version.parent) for path in changed
            )
            return (
                changed
                and version.commit.time >= since
                and (not words or any(word.encode() in text for text in texts for word in words))
            )

        return [each.parent.tree for each in self._version.find(commit).line if each.parent and counts(each)][
            :count
        ]
