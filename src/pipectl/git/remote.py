"""Follows one branch, tag or commit of a remote repository."""

import contextlib
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from pipectl.git.access import Access, prepare_access, private_copy, read_setting
from pipectl.git.cache import CacheFolder
from pipectl.git.log import Log
from pipectl.git.objects import LARGEST_COPIED_FILE
from pipectl.git.process import CommandError, GitError, Processes
from pipectl.git.settings import RemoteSettings
from pipectl.git.tree import CommitTree
from pipectl.model.clock import format_duration
from pipectl.model.credentials import without_credentials
from pipectl.model.tree import Commit, FileTree

__all__ = ["GitError", "Remote", "RemoteSettings", "Revision"]

_FETCHED = "refs/pipectl/fetched"
_FETCH = ("--quiet", "--no-tags", "--no-recurse-submodules")
_LONGEST_HISTORY = 20  # commits of one push that are searched for the one that changed a pipe
_DEPTHS = (_LONGEST_HISTORY, 500, 20_000)
_CONFIG = (
    "gc.auto=0",
    "maintenance.auto=false",
    "core.hooksPath=/dev/null",
    "core.fsync=none",
    "log.showSignature=false",
)


@dataclass(frozen=True, eq=False)
class Revision:
    commit: str
    subject: str
    tree: FileTree  # readable for as long as it is held, whatever happens to the remote or the cache
    history: tuple[Commit, ...] = ()  # this commit and the last few before it, by first parents
    ref: str = ""  # what was followed to it, such as refs/heads/main

    def has(self, other: Commit) -> bool:
        return any(commit.id.startswith(other.id) for commit in self.history)


class Remote:
    def __init__(self, settings: RemoteSettings) -> None:
        self.settings = settings
        is_folder = "://" not in settings.url and Path(settings.url).exists()
        self._url = str(Path(settings.url).absolute()) if is_folder else settings.url
        self._processes = Processes()
        self._fetching = threading.Lock()
        self._cache: CacheFolder | None = None
        self._access = Access()
        self._for_logs: Remote | None = None
        self._revision: Revision | None = None
        # What the ref pointed at, and the allowed keys, when that revision was accepted.
        self._accepted: tuple[str, list[bytes]] | None = None

    def fetch(self) -> Revision:
        """The newest revision: the same object as last time if the commit is the same. Raises GitError."""
        with self._fetching, self._explaining():
            self._processes.refuse_if_closed()
            return self._fetch_with_repair()

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except CommandError as error:
            raise _explained(error, self.settings.url, self._access.token) from None
        except TimeoutError:
            waited = format_duration(self.settings.timeout)
            raise GitError(f"Cannot fetch {self.settings.url}: it took more than {waited}.") from None
        except OSError as error:
            self._discard_cache()
            folder = self.settings.cache or "the temporary folder"
            raise GitError(f"Cannot write the git cache in {folder}: {error.strerror or error}.") from None

    def log(self, revision: Revision, depth: int) -> Log:
        """The revision and the commits before it, of which it fetches `depth` if it can. Raises GitError.

        It has a cache of its own, so that however long it takes, it holds up no fetch.
        """
        apart = self._for_logs = self._for_logs or Remote(self.settings)
        with apart._fetching, apart._explaining():
            self._processes.refuse_if_closed()
            cache = apart._usable_cache()
            with apart._signed_in(cache):
                try:
                    apart._download(cache, revision.ref, revision.commit, depth)
                except (CommandError, TimeoutError):
                    apart._discard_cache()
                    raise
            cache.measure()
            return Log(partial(apart._git, cache), cache.repository, revision.commit, self.settings.folder)

    def tree_at(self, commit: str) -> FileTree | None:
        """The files of an earlier commit of the ref, if it passes the same checks. Raises GitError.

        A server gives a commit only for its whole id, so the ref is fetched ever deeper until it shows.
        """
        for depth in _DEPTHS if re.fullmatch("[0-9a-f]{12,64}", commit) else ():
            with self._fetching:
                if self._revision is None:
                    return None
                cache = self._deepened(self._revision, depth)
                try:
                    known = self._git(cache, "rev-list", self._revision.commit, "--").split()
                    if found := next((each for each in known if each.startswith(commit)), None):
                        return self._verified_tree(cache, found)
                except (CommandError, TimeoutError, OSError):
                    raise GitError(f"Commit {commit} cannot be read from the git cache.") from None
        return None

    def _verified_tree(self, cache: CacheFolder, commit: str) -> FileTree | None:
        try:
            if self.settings.allowed_signers_file or self.settings.gpg_keys_file:
                with self._signed_in(cache) as scratch:
                    self._verify_signature(cache, commit, scratch)
            return self._read_tree(cache, commit)
        except CommandError:
            raise
        except GitError:
            return None

    def _deepened(self, revision: Revision, depth: int) -> CacheFolder:
        """The cache, with `depth` commits of the ref if they can be fetched."""
        if not (cache := self._cache) or not cache.exists:
            raise GitError("The git cache is gone until the next fetch.")
        with contextlib.suppress(CommandError, TimeoutError, OSError), self._signed_in(cache):
            self._git(cache, "fetch", *_FETCH, f"--depth={depth}", "--", self._url, revision.ref)
        return cache

    def close(self) -> None:
        """Ends a running fetch at once, from any thread or a signal handler. Revisions stay readable."""
        self._processes.close()
        if self._for_logs:
            self._for_logs.close()
        if self._fetching.acquire(blocking=False):
            self._discard_cache()
            self._fetching.release()

    def _fetch_with_repair(self) -> Revision:
        was_used = self._cache is not None
        try:
            return self._fetch()
        except (CommandError, OSError):
            # The failure discarded the cache, which may have been damaged, so try once more with a new one.
            if not was_used or (self._cache and self._cache.exists):
                raise
        return self._fetch()

    def _fetch(self) -> Revision:
        cache = self._usable_cache()
        with self._signed_in(cache) as scratch:
            ref, target = self._look_up(cache)
            key_files = (self.settings.allowed_signers_file, self.settings.gpg_keys_file)
            keys = [read_setting(file, "file of allowed keys") for file in key_files if file]
            if self._revision and self._accepted == (target, keys):
                return self._revision
            try:
                target, commit = self._download(cache, ref, target)
                if keys:
                    self._verify_signature(cache, commit, scratch)
                if not self._revision or self._revision.commit != commit:
                    history, tree = self._history(cache, ref, commit), self._read_tree(cache, commit)
                    self._revision = Revision(commit, history[0].subject, tree, history, ref)
            except (CommandError, OSError):
                self._discard_cache()
                raise
            finally:
                if cache.exists:
                    cache.measure()
            self._accepted = (target, keys)
            return self._revision

    @contextlib.contextmanager
    def _signed_in(self, cache: CacheFolder) -> Iterator[Path]:
        """Gives the private folder that holds the keys until the block ends."""
        with tempfile.TemporaryDirectory(dir=cache.path, ignore_cleanup_errors=True) as scratch:
            self._access = prepare_access(self.settings, Path(scratch))
            yield Path(scratch)

    def _usable_cache(self) -> CacheFolder:
        cache = self._cache
        if not cache or not cache.exists or cache.outgrown:
            self._discard_cache()
            cache = self._cache = CacheFolder(self.settings.cache)
        return cache

    def _discard_cache(self) -> None:
        if self._cache:
            self._cache.remove()
        self._cache = None

    def _look_up(self, cache: CacheFolder) -> tuple[str, str]:
        """The whole name of the ref, and the object that it points at."""
        ref, url = self.settings.ref or "HEAD", self.settings.url
        if self.settings.pinned:
            return ref.lower(), ref.lower()
        is_whole = ref == "HEAD" or ref.startswith("refs/")
        names = [ref] if is_whole else [f"refs/heads/{ref}", f"refs/tags/{ref}"]
        # With these, the server leaves out the refs of pull requests, which can be many.
        kinds = ["--heads", "--tags"] if names[0].startswith(("refs/heads/", "refs/tags/")) else ["--symref"]
        # It runs outside the repository, so that a damaged cache cannot look like a remote that is down.
        lines = self._git(cache, "ls-remote", *kinds, "--", self._url, *names, in_repository=False).split(
            "\n"
        )
        found = [(name, target) for target, _, name in (s.partition("\t") for s in lines) if name in names]
        if len(found) > 1 and found[0][1].startswith("ref: "):
            return found[0][1].removeprefix("ref: "), found[1][1]  # the default branch, by its own name
        if len(found) > 1:
            # Whoever may push a tag could otherwise stand in for a protected branch.
            raise GitError(f"{url} has both a branch and a tag named {ref}: write {' or '.join(names)}.")
        if not found and ref == "HEAD":
            raise GitError(f"{url} has no commit on its default branch.")
        if not found:
            raise GitError(f"{url} has no branch or tag named {ref} (a pinned commit needs its whole id).")
        return found[0]

    def _download(self, cache: CacheFolder, ref: str, target: str, depth: int = 2) -> tuple[str, str]:
        """What the ref points at by now, and its commit. They differ for an annotated tag."""
        if not cache.repository.exists():
            object_format = "--object-format=" + ("sha256" if len(target) == 64 else "sha1")
            arguments = ("--quiet", "--bare", "--template=", object_format, str(cache.repository))
            self._git(cache, "init", *arguments, in_repository=False)
        # Its parent tells which files the commit changed.
        self._git(cache, "fetch", *_FETCH, f"--depth={depth}", "--", self._url, f"+{ref}:{_FETCHED}")
        target, commit = self._git(cache, "rev-parse", _FETCHED, f"{_FETCHED}^{{commit}}").split()
        return target, commit

    def _verify_signature(self, cache: CacheFolder, commit: str, scratch: Path) -> None:
        # Both kinds of key are always set, so that the keys that this machine trusts count for nothing.
        signers, home = scratch / "allowed_signers", scratch / "gnupg"
        signers.touch()
        home.mkdir(0o700)
        (home / "gpg.conf").write_text("no-autostart\ntrust-model always\n", encoding="utf-8")
        self._access.config.append(f"gpg.ssh.allowedSignersFile={signers}")
        self._access.variables["GNUPGHOME"] = str(home)
        if self.settings.allowed_signers_file:
            private_copy(self.settings.allowed_signers_file, "file of allowed keys", signers)
        if keys := self.settings.gpg_keys_file:
            self._import_gpg_keys(keys, scratch)
        headers = self._git(cache, "cat-file", "commit", commit).partition("\n\n")[0]
        if "\ngpgsig" not in headers:
            raise GitError(f"Commit {commit[:12]} is refused, because it is not signed.")
        try:
            self._git(cache, "verify-commit", commit)
        except CommandError as error:
            if "No user exists for uid" in error.stderr or "cannot run" in error.stderr:
                raise
            raise GitError(f"Commit {commit[:12]} is refused, because no allowed key signed it.") from None

    def _import_gpg_keys(self, keys: Path, scratch: Path) -> None:
        def gpg(*arguments: str) -> bytes:
            command = ["gpg", "--batch", *arguments]
            return self._processes.run(command, scratch, self.settings.timeout, self._access.variables)

        # gpg also fails after a good import if the path of its agent's socket is too long.
        with contextlib.suppress(CommandError):
            gpg("--import", str(keys.absolute()))
        if not gpg("--list-keys"):
            raise GitError(f"{keys} does not hold GPG public keys.")

    def _read_tree(self, cache: CacheFolder, commit: str) -> CommitTree:
        name = f"{commit}:{self.settings.folder}\n"
        check = ("--batch-check=%(objectname) %(objecttype)", "--follow-symlinks")
        answer = self._git(cache, "cat-file", *check, stdin=name)
        if answer.startswith("symlink "):
            raise GitError(f"In commit {commit[:12]}, {self.settings.folder} leads out of the repository.")
        if not (found := re.fullmatch(r"([0-9a-f]+) tree\n", answer)):
            self._git(cache, "fsck", "--connectivity-only")  # a damaged object would read as missing too
            raise GitError(f"Commit {commit[:12]} has no folder {self.settings.folder}.")
        tree = found[1]
        known = [f"^{cache.copied_tree}"] if cache.copied_tree else []
        flags = ("--objects", "--no-object-names", f"--filter=blob:limit={LARGEST_COPIED_FILE + 1}")
        new = self._git(cache, "rev-list", *flags, tree, *known)
        cache.objects.add(
            lambda file: self._git(cache, "cat-file", "--batch", "--buffer", stdin=new, to=file)
        )
        cache.copied_tree = tree
        return CommitTree(cache.objects, tree)

    def _history(self, cache: CacheFolder, ref: str, commit: str) -> tuple[Commit, ...]:
        """Back to the last revision, if that is near. Only a push of several commits needs a second fetch."""
        commits = self._log(cache, commit)
        if self._revision and self._revision.commit not in (each.id for each in commits):
            # The commit can be applied without it.
            with contextlib.suppress(CommandError, TimeoutError):
                self._git(cache, "fetch", *_FETCH, f"--depth={_LONGEST_HISTORY}", "--", self._url, ref)
                commits = self._log(cache, commit)
        # The oldest commit of a shallow fetch seems to add every file.
        return (*commits[:-1], commits[-1]._replace(files=frozenset())) if commits[1:] else tuple(commits)

    def _log(self, cache: CacheFolder, commit: str) -> list[Commit]:
        flags = ("--first-parent", f"--max-count={_LONGEST_HISTORY}", "--name-only", "--no-renames", "-z")
        folder = [f"--relative={self.settings.folder}/"] if self.settings.folder else []
        commits = []
        for entry in self._git(cache, "log", *flags, *folder, "--format=%x00/%H %ct %s", commit).split("\0/")[
            1:
        ]:
            heading, *files = entry.split("\0")
            name, time, subject = heading.split(" ", 2)
            commits.append(
                Commit(
                    name,
                    int(time),
                    without_credentials(subject),
                    frozenset(file.lstrip("\n") for file in files if file),
                )
            )
        return commits

    def _git(
        self,
        cache: CacheFolder,
        *arguments: str,
        in_repository: bool = True,
        stdin: str = "",
        to: IO[bytes] | int = subprocess.PIPE,
    ) -> str:
        config = [word for setting in (*_CONFIG, *self._access.config) for word in ("-c", setting)]
        place = [f"--git-dir={cache.repository}"] if in_repository else []
        variables = {**self._access.variables, "GIT_CEILING_DIRECTORIES": str(cache.path.parent)}
        command = ["git", *place, *config, *arguments]
        output = self._processes.run(
            command, cache.path, self.settings.timeout, variables, stdin.encode(), to
        )
        return output.decode(errors="replace")


# What git prints, and what to tell the user.
_CAUSES = {
    ("No space left on device", "Disk quota exceeded"): "the disk that holds the cache is full",
    ("could not read Username", "could not read Password"): "it asks for a token, and none was given for it",
    ("Authentication failed", "error: 401"): "it refused the token, which may have expired",
    ("error: 403",): "it denied access, so check that the token or the role may read the repository",
    ("certificate verification failed", "SSL certificate problem"): (
        "its certificate is not trusted, so give a private authority's with --ca-file"
    ),
    ("REMOTE HOST IDENTIFICATION HAS CHANGED",): "its host key differs from the one in the known hosts file",
    ("Host key verification failed",): "its host key is not in the known hosts file",
    ("Permission denied (",): "it refused the SSH key, which must be a private key with no passphrase",
    ("No user exists for uid",): "ssh needs a passwd entry for this user id, or the libnss-wrapper package",
    ("not our ref", "unadvertised object"): "it does not have the pinned commit",
    (
        "' not found",
        "does not appear to be a git repository",
    ): "there is no such repository, or it is private",
}


def _explained(error: CommandError, url: str, token: str) -> GitError:
    known = (cause for signs, cause in _CAUSES.items() if any(sign in error.stderr for sign in signs))
    cause = next(known, error.cause.removeprefix(f"unable to access '{url.rstrip('/')}/': "))
    # A server can repeat what it was sent.
    return GitError(f"Cannot fetch {url}: {cause.replace(token, '(token)') if token else cause}.")
