"""The `pipectl:` tags, which are all the state that pipectl keeps.

Users' pipes store these formats, so every later release must read them. A value is a version and then
words, and a reader skips the words that it does not know, so that a later release can add some.
"""

import base64
import hashlib
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from itertools import accumulate
from typing import Literal, cast, get_args

from pipectl.model.clock import time_text
from pipectl.model.pipe import RESERVED_TAG_PREFIX

OWNER = f"{RESERVED_TAG_PREFIX}owner"
APPLIED = f"{RESERVED_TAG_PREFIX}applied"
KEYS = f"{RESERVED_TAG_PREFIX}keys"
HOLD = f"{RESERVED_TAG_PREFIX}hold"
HISTORY = f"{RESERVED_TAG_PREFIX}history"

MOST_TAGS = 50
LONGEST_VALUE = 256
# Each pass reads each pipe's tags many times. This is enough for several environments at AWS's quota.
REMEMBERED_TAGS = 4096
_LONGEST_HOLDER = 64
_KEY_HASH_LENGTH = 5  # 45 keys fit in one tag

MarkedState = Literal["running", "stopped", "removed"]
Phase = Literal["creating", "pending", "done"]


def owner_value(owner: str, environment: str) -> str:
    return f"{owner}/{environment}"


def read_owner(tags: Mapping[str, str]) -> str | None:
    """An owner may have spaces, so the value runs to the end of its last word with a slash."""
    found = re.match(r".*/\S*", tags.get(OWNER, ""))
    return found[0] if found else tags.get(OWNER)


def counted_keys(keys: Iterable[str]) -> set[str]:
    """Those that count towards MOST_TAGS."""
    return {key for key in keys if not key.startswith("aws:")}


def is_reserved(key: str) -> bool:
    return key.startswith((RESERVED_TAG_PREFIX, "aws:"))


@dataclass(frozen=True)
class Applied:
    # While a change is pending, anything but "running" means that a stop may be our own.
    state: MarkedState
    digest: str
    phase: Phase
    has_patterns: bool = False  # filters or templates, which a KMS key can hide
    paused: bool = False  # stopped from outside, where `state` and AWS's own states could lose sight of that
    since: float | None = None  # when a removed pipe was seen stopped
    successor: str | None = None
    key: str | None = None  # a digest of a KMS alias and of the key that AWS answered it with

    def __str__(self) -> str:
        optional = (
            self.has_patterns and "patterns",
            self.paused and "paused",
            self.since is not None and f"since={time_text(self.since)}",
            self.successor and f"successor={self.successor}",
            self.key and f"key={self.key}",
        )
        words = [word for word in optional if word]
        return " ".join([f"v1 state={self.state} digest={self.digest} phase={self.phase}", *words])


def read_applied(tags: Mapping[str, str]) -> Applied | None:
    return _parse_applied(tags.get(APPLIED, ""))


@lru_cache(maxsize=REMEMBERED_TAGS)
def _parse_applied(value: str) -> Applied | None:
    words = words_of(value)
    if words.get("state") not in get_args(MarkedState) or words.get("phase") not in get_args(Phase):
        return None
    return Applied(
        cast(MarkedState, words["state"]),
        words.get("digest", ""),
        cast(Phase, words["phase"]),
        "patterns" in words,
        "paused" in words,
        _seconds(words.get("since")),
        words.get("successor"),
        words.get("key"),
    )


def keys_value(keys: Iterable[str]) -> str:
    return "v1:" + "".join(sorted(map(_key_hash, keys)))


def keys_from_git(tags: Mapping[str, str]) -> set[str]:
    """Which of a pipe's tags an earlier apply wrote."""
    version, _, text = tags.get(KEYS, "").partition(" ")[0].partition(":")
    if version != "v1":
        return set()
    hashes = {text[start : start + _KEY_HASH_LENGTH] for start in range(0, len(text), _KEY_HASH_LENGTH)}
    return {key for key in tags if not is_reserved(key) and _key_hash(key) in hashes}


def own_keys(tags: Mapping[str, str], owner: str) -> set[str]:
    """What another owner's git wrote is not ours to remove."""
    return keys_from_git(tags) if read_owner(tags) == owner else set()


@dataclass(frozen=True)
class Hold:
    reason: str
    holder: str = ""
    until: float | None = None
    is_hotfix: bool = False  # releasing it lets git undo a fix

    def tag_value(self) -> str:
        """Fits AWS's characters and length, whatever was typed. A reason that is cut ends in three dots."""
        until = "never" if self.until is None else time_text(self.until)
        holder = "".join(c if _fits_a_tag(c) and c != " " else "_" for c in self.holder[-_LONGEST_HOLDER:])
        holder = holder.encode()[-_LONGEST_HOLDER:].decode(errors="ignore")
        reason = _one_line(self.reason)
        # A tag takes no punctuation and no vowel marks, so each becomes its code point: =2c= is a comma.
        escaped = not all(map(_fits_a_tag, reason))
        pieces = [f"={ord(c):x}=" if escaped and (c == "=" or not _fits_a_tag(c)) else c for c in reason]
        head = f"v1 until={until} by={holder}{' escaped' * escaped}{' hotfix' * self.is_hotfix} why="
        # AWS may count UTF-16 units or bytes, and bytes are never fewer.
        sizes = list(accumulate((len(piece.encode()) for piece in pieces), initial=len(head.encode())))
        if sizes[-1] > LONGEST_VALUE:
            pieces = [*pieces[: bisect_right(sizes, LONGEST_VALUE - 3) - 1], "..."]
        return head + "".join(pieces)

    @property
    def is_cut(self) -> bool:
        """Whether the reason is too long for its tag."""
        return _parse_hold(self.tag_value()).reason != _one_line(self.reason)

    def added_to(self, earlier: "Hold | None") -> "Hold":
        """Both holds as one. It never ends sooner than the earlier one, and has both reasons if they fit."""
        if earlier is None:
            return self
        until = None if self.until is None or earlier.until is None else max(self.until, earlier.until)
        kept = replace(earlier, until=until, is_hotfix=self.is_hotfix or earlier.is_hotfix)
        both = replace(kept, reason=f"{earlier.reason} + {self.holder}: {self.reason}")
        return kept if both.is_cut or earlier.states(self.reason) else both

    def states(self, reason: str) -> bool:
        """Whether this is one of its reasons, word for word."""
        return f" {' '.join(reason.split())} + " in f" {self.reason} + "

    def __str__(self) -> str:
        holder = f" by {self.holder}" if self.holder else ""
        until = "" if self.until is None else f" until {time_text(self.until)}"
        return f"held{holder}{until}: {self.reason or 'no reason given'}"


def read_hold(tags: Mapping[str, str], now: float) -> Hold | None:
    """The hold in force. A value that pipectl did not write is a hold that never expires."""
    if HOLD not in tags:
        return None
    hold = _parse_hold(tags[HOLD])
    return hold if hold.until is None or now < hold.until else None


def _parse_hold(value: str) -> Hold:
    head, has_reason, reason = value.partition(" why=")
    if not (words := words_of(head) if has_reason else {}):
        return Hold(value)
    if "escaped" in words:
        reason = _one_line(re.sub("=([0-9a-f]{1,5})=", lambda found: chr(int(found[1], 16)), reason))
    return Hold(reason, words.get("by", ""), _seconds(words.get("until")), "hotfix" in words)


def words_of(value: str) -> dict[str, str]:
    version, _, rest = value.partition(" ")
    pairs = (word.partition("=") for word in rest.split())
    return {name: text for name, _, text in pairs} if version == "v1" else {}


def _seconds(text: str | None) -> float | None:
    try:
        return datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z").timestamp() if text else None
    except ValueError:
        return None


@lru_cache(maxsize=1024)  # every pass asks for each tag of each pipe
def _key_hash(key: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()).decode()[:_KEY_HASH_LENGTH]


def _fits_a_tag(character: str) -> bool:
    return character.isalnum() or character in " _.:/=+@-"


def _one_line(text: str) -> str:
    composed = unicodedata.normalize("NFC", text[: LONGEST_VALUE * 8])
    return " ".join("".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in composed).split())
