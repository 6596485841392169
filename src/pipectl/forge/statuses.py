"""Marks a commit with how far it has got in an environment."""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pipectl.forge.client import Forge, ForgeError, ForgeKind, ForgeSettings, TemporaryError
from pipectl.model.clock import Clock

Status = Literal["applied", "failed", "blocked", "pending"]

# A blocked commit needs a person, so it is not left looking as if it were on its way.
_GITHUB_STATES = {"applied": "success", "failed": "failure", "blocked": "error", "pending": "pending"}
# On GitLab a status is a job of the commit's own pipeline. A skipped job neither fails nor holds that.
_GITLAB_STATES = {
    "applied": "success",
    "failed": "failed",
    "blocked": "skipped",
    "pending": "running",
    "overtaken": "skipped",
}
_LONGEST_DESCRIPTION = 140  # GitHub's limit, and the lower of the two
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 15.0, 900.0


class CommitStatuses:
    """Safe to call on every pass, from any thread. It sends only what has changed, and never sleeps."""

    def __init__(self, forge: Forge) -> None:
        self._forge = forge
        self._lock = threading.Lock()
        self._sent: dict[str, tuple[str, Status, str]] = {}
        self._running: dict[
            str, tuple[str, str]
        ] = {}  # by environment: a commit that may be pending, and its ref
        self._quiet_until = float("-inf")
        self._back_off = _FIRST_BACK_OFF

    @classmethod
    def for_remote(
        cls,
        repo_url: str,
        forge: ForgeKind,
        api_url: str | None = None,
        token_file: Path | None = None,
        clock: Clock | None = None,
        ca_file: Path | None = None,
        sign_in: Callable[[], str] | None = None,
    ) -> "CommitStatuses":
        """Raises ForgeError where the URL or the token cannot be right."""
        settings = ForgeSettings.for_remote(repo_url, forge, api_url, token_file)
        client = Forge(replace(settings, ca_file=ca_file, sign_in=sign_in), clock or Clock())
        # To sign in takes a request, and an outage of GitHub must not keep the controller from starting.
        if not sign_in:
            client.token()
        return cls(client)

    def set(
        self, commit: str, environment: str, status: Status, description: str = "", ref: str = ""
    ) -> None:
        """`ref` is the whole name of the branch or tag that is followed.

        Raises ForgeError. After that it sends nothing until a back-off has passed, so call it again.
        """
        wanted = (commit, status, description)
        with self._lock:
            now = self._forge.clock.monotonic()
            if self._sent.get(environment) == wanted or now < self._quiet_until:
                return
            # A request that fails may still have arrived.
            self._sent.pop(environment, None)
            try:
                self._end_overtaken(environment, commit)
                if status == "pending":
                    self._running[environment] = commit, ref
                self._send(commit, ref, environment, status, description)
                if status != "pending":
                    self._running.pop(environment, None)
            except ForgeError as error:
                asked = error.retry_after if isinstance(error, TemporaryError) else 0
                self._quiet_until = now + max(asked, self._back_off)
                self._back_off = min(2 * self._back_off, _LONGEST_BACK_OFF)
                raise
            self._sent[environment] = wanted
            self._back_off = _FIRST_BACK_OFF

    def close(self) -> None:
        self._forge.close()

    def _end_overtaken(self, environment: str, commit: str) -> None:
        """On GitLab, a mark that stayed pending would keep that commit's pipeline running for ever."""
        old, ref = self._running.get(environment, (commit, ""))
        if old == commit or self._forge.is_github:
            return
        try:
            self._send(old, ref, environment, "overtaken", f"by {commit[:12]}")
        except TemporaryError:
            raise
        except ForgeError:
            pass  # a force-push may have taken the old commit away
        del self._running[environment]

    def _send(self, commit: str, ref: str, environment: str, status: str, description: str) -> None:
        forge = self._forge
        # GitHub refuses a description that has a character of four bytes.
        text = "".join(c if c.isprintable() and c <= "\uffff" else " " for c in description).strip()
        text = f"{status.capitalize()}: {text}" if text else status.capitalize()
        body = {
            "state": (_GITHUB_STATES if forge.is_github else _GITLAB_STATES)[status],
            "context" if forge.is_github else "name": f"pipectl/{environment}",
            "description": text
            if len(text) <= _LONGEST_DESCRIPTION
            else text[: _LONGEST_DESCRIPTION - 1] + "…",
        }
        # Without it GitLab picks any branch that has the commit, and marks that branch's pipeline.
        if not forge.is_github and ref.startswith(("refs/heads/", "refs/tags/")):
            body["ref"] = ref.split("/", 2)[2]
        path = f"{forge.repository_path}/statuses/{commit}"
        try:
            forge.call("POST", path, body)
        except ForgeError as error:
            is_running = "Cannot transition status" in str(error)
            if body["state"] == "skipped" and (is_running or "does not have a valid value" in str(error)):
                # A running job cannot be skipped, and an older GitLab has no skipped.
                forge.call("POST", path, body | {"state": "canceled"})
                if is_running:
                    forge.call("POST", path, body)  # a new job, which takes the place of the canceled one
            elif not (is_running and status == "pending"):
                raise
