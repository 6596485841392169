"""Tells people what the controller has done, and what waits for them: one message for a commit's pipes."""

import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from structlog.typing import FilteringBoundLogger

from pipectl.controller.events import PassResult, changed_fields
from pipectl.controller.git_history import Search, commit_found
from pipectl.controller.receivers import TOPICS, Message, Outbox, Topic, read_routes
from pipectl.model.clock import Clock, time_text
from pipectl.model.errors import PipectlError
from pipectl.model.names import some
from pipectl.model.problem import Problem
from pipectl.plan.model import ROLLOUT_HALTED, PlannedPipe
from pipectl.reconcile.job import Outcome
from pipectl.report.health import doubt_text, trouble_sentences
from pipectl.report.text import visible
from pipectl.status.model import EnvironmentStatus, PipeStatus

# A pipe that AWS is slow with keeps the news of the others back for this long at most.
_LONGEST_GATHERING = 5 * 60
_SEARCH_SECONDS = 5  # that a message waits for its commits to be found
_MOST_LINES, _MOST_NAMES, _LONGEST_LINE = 8, 10, 600
_HEADINGS: Mapping[Topic, str] = {
    "failed": "failed",
    "halted": "halted",
    "failing": "not delivering",
    "approval": "waiting for approval",
    "unwatched": "gap in watching delivery",
    "waiting": "waiting, with nothing to do",
    "healed": "healed",
    "applied": "applied",
}
# No commit causes the others, and naming one would get it reverted.
_OF_COMMITS = ("failed", "halted", "approval", "waiting", "applied")
_SOME_PIPES = "some pipes"  # in place of a name, since a budget finds the same gap pipe by pipe


class _MessageLine(NamedTuple):
    topic: Topic
    pipe: str
    tags: Mapping[str, str]
    text: str  # pipes with the same share a line
    search: Search | None = None  # for the commit that caused it


@dataclass
class _Gathering:
    """Of one environment, for as long as this replica leads."""

    commit: str
    subject: str
    news: dict[tuple[Topic, str], _MessageLine] = field(default_factory=dict)
    since: float = 0.0  # of the oldest news
    # What each pipe's trouble was last told for, so that a retry or a ticking message is not told again.
    told: dict[tuple[Topic, str], object] = field(default_factory=dict)
    is_taking_over: bool = True


class Notifier:
    """Raises PipectlError for a file that cannot be used. It is read again for each message."""

    def __init__(self, path: Path, clock: Clock, log: FilteringBoundLogger) -> None:
        self._path, self._clock, self._log = path, clock, log
        self._routes = read_routes(path)
        self._lock = threading.Lock()
        self._gatherings: dict[str, _Gathering] = {}
        self._outboxes: dict[str, Outbox] = {}

    def record(self, result: PassResult) -> None:
        status, revision = result.status, result.revision
        name = status.environment.name
        with self._lock:
            gathering = self._gatherings.setdefault(name, _Gathering(revision.commit, revision.subject))
            if gathering.commit != revision.commit:
                self._send(name, gathering)
                gathering.commit, gathering.subject = revision.commit, revision.subject
            if not gathering.news:
                gathering.since = result.ended_at
            for news, reason in chain(_news_of(result), delivery := list(_news_of_delivery(result))):
                key = (news.topic, news.pipe)
                if reason is None or gathering.told.get(key) != reason:
                    search = result.searches.get(news.pipe) if news.topic in _OF_COMMITS else None
                    gathering.news[key], gathering.told[key] = news._replace(search=search), reason
            _forget_what_is_over(gathering, status, {(news.topic, news.pipe) for news, _ in delivery})
            is_settled = not (status.busy or status.error)
            if is_settled or result.ended_at - gathering.since >= _LONGEST_GATHERING:
                self._send(name, gathering)
                gathering.is_taking_over &= not is_settled

    def start_anew(self) -> None:
        """When the lead changes hands. What happens while another replica leads is that one's to tell."""
        with self._lock:
            self._send_all()
            self._gatherings = {}

    def flush(self, seconds: float) -> None:
        """Sends what has been gathered, and waits this long for it to go."""
        with self._lock:
            self._send_all()
        deadline = self._clock.monotonic() + seconds
        for outbox in list(self._outboxes.values()):
            outbox.flush(max(0, deadline - self._clock.monotonic()))

    def _send_all(self) -> None:
        for name, gathering in self._gatherings.items():
            self._send(name, gathering)

    def _send(self, environment: str, gathering: _Gathering) -> None:
        news, gathering.news = list(gathering.news.values()), {}
        # The last leader has told of the trouble that a new one finds, unless it left the commit unfinished.
        if gathering.is_taking_over and not any(each.topic == "applied" for each in news):
            news = [each for each in news if each.topic == "healed"]
        if not news:
            return
        try:
            self._routes = read_routes(self._path)
        except PipectlError as error:
            self._log.error("cannot read receivers", error=str(error))
        for url, route in {route.url: route for route in self._routes}.items():
            routes = [each for each in self._routes if each.url == url]
            if taken := [n for n in news if any(r.takes(environment, n.topic, n.tags) for r in routes)]:
                if url not in self._outboxes:
                    self._outboxes[url] = Outbox(route, self._clock, self._log)
                title, head = _title(environment, taken), _named(gathering.commit, gathering.subject)
                self._outboxes[url].put(title, partial(self._written, title, head, taken))

    def _written(self, title: str, head: str, news: Sequence[_MessageLine]) -> Message:
        self._clock.join([each.search for each in news if each.search], _SEARCH_SECONDS)
        return _message(title, head, news)


def _news_of(result: PassResult) -> Iterator[tuple[_MessageLine, object]]:
    """Each with what makes it new, or None where it always is."""
    for outcome in (event for event in result.events if isinstance(event, Outcome)):
        pipe, tags = outcome.planned, PipeStatus(outcome.planned, None).tags
        if outcome.result == "failed":
            yield (
                _MessageLine("failed", pipe.name, tags, f"{pipe.action}: {outcome.message}"),
                (pipe.desired_key,),
            )
        elif outcome.result == "succeeded" and pipe.action != "none":
            topic: Topic = "healed" if pipe.undoes or pipe.cause == "drift" else "applied"
            yield _MessageLine(topic, pipe.name, tags, _deed(pipe)), None
    for status in result.status.pipes:
        for blocked in status.planned.blockers[:1]:
            text = f"{blocked.message} {blocked.how_to_unblock}"
            if blocked.code == ROLLOUT_HALTED:
                yield _MessageLine("halted", status.name, status.tags, text), (status.planned.desired_key,)
            elif status.sync == "invalid":
                yield _MessageLine("failed", status.name, status.tags, blocked.message), blocked.message
            elif blocked.status == "pending":
                if not blocked.row.passes:
                    text = f"Until {time_text(blocked.until)}. " * bool(blocked.until) + blocked.message
                    why = (status.planned.desired_key, blocked.code, blocked.until)
                    yield _MessageLine("waiting", status.name, status.tags, text), why
            elif blocked.approval:
                # A replacement's token ends in a time, which moves on.
                yield (
                    _MessageLine("approval", status.name, status.tags, text),
                    blocked.approval.partition("@")[0],
                )
    # A file that cannot be parsed names no pipe.
    known = " ".join(s.planned.blocked.message for s in result.status.pipes if s.planned.blocked)
    for problem in (event for event in result.events if isinstance(event, Problem)):
        if f"{problem.position.file}:" not in known:
            yield (
                _MessageLine("failed", problem.position.file, {}, f"{problem.position}: {problem.message}"),
                None,
            )


def _news_of_delivery(result: PassResult) -> Iterator[tuple[_MessageLine, object]]:
    healths = result.status.health
    for pipe in result.status.pipes:
        if (health := healths.get(pipe.name)) and health.troubles:
            text = " ".join([*trouble_sentences(health), doubt_text(health, result.ended_at)]).strip()
            yield _MessageLine("failing", pipe.name, pipe.tags, text), health.troubles[0]
    if overdue := min(
        (each for each in healths.values() if each.is_overdue), key=lambda each: each.gap or "", default=None
    ):
        yield _MessageLine("unwatched", _SOME_PIPES, {}, doubt_text(overdue, result.ended_at)), overdue.gap


def _deed(pipe: PlannedPipe) -> str:
    """Fields are named, and their values never shown."""
    return f"{pipe.action} {', '.join(changed_fields(pipe))}".strip()


def _forget_what_is_over(
    gathering: _Gathering, status: EnvironmentStatus, of_delivery: Collection[object]
) -> None:
    unsettled = {pipe.name for pipe in status.pipes if pipe.sync not in ("synced", "removed")}
    unsettled |= {problem.position.file for problem in status.errors()}

    def lasts(topic: Topic, pipe: str) -> bool:
        return (topic, pipe) in of_delivery if topic in ("failing", "unwatched") else pipe in unsettled

    gathering.told = {key: why for key, why in gathering.told.items() if lasts(*key)}
    # A failure that a retry has got past, or a token that has been used, needs nobody.
    gathering.news = {
        key: news for key, news in gathering.news.items() if lasts(*key) or key[0] in ("applied", "healed")
    }


def _title(environment: str, news: Sequence[_MessageLine]) -> str:
    counts = Counter(each.topic for each in news)
    return f"pipectl {environment}: {', '.join(f'{counts[t]:,} {_HEADINGS[t]}' for t in TOPICS if counts[t])}"


def _named(commit: str, subject: str) -> str:
    return f"{commit[:7]}: {subject[:200]}".rstrip(": ")


def _message(title: str, head: str, news: Sequence[_MessageLine]) -> Message:
    topics = [topic for topic in TOPICS if any(each.topic == topic for each in news)]
    causes = {each.search: commit_found(each.search) for each in news if each.topic in _OF_COMMITS}
    commits = {each.id: _named(each.id, each.subject) for each in causes.values() if each}
    lines = [f"Changed by commit {each}" for each in list(commits.values())[:_MOST_LINES]]
    lines += [f"At commit {head}"] if head and None in causes.values() else []
    is_mixed = len(lines) > 1
    for topic in topics:
        by_text: dict[str, list[str]] = {}
        for each in sorted(news, key=lambda each: each.pipe):
            if each.topic == topic:
                commit = causes.get(each.search) if is_mixed else None
                text = f"{each.text} ({commit.id[:7]})" if commit else each.text
                by_text.setdefault(text, []).append(each.pipe)
        lines.append(
            f"{_HEADINGS[topic].capitalize()}{', after a change outside git' * (topic == 'healed')}:"
        )
        for text, pipes in list(by_text.items())[:_MOST_LINES]:
            # Its middle goes, since a token stands at the end.
            half = _LONGEST_LINE // 2
            shown = text if len(text) <= _LONGEST_LINE else f"{text[:half]} ... {text[-half:]}"
            lines.append(f"  {some(pipes, _MOST_NAMES)}: {shown}")
        if rest := sum(map(len, list(by_text.values())[_MOST_LINES:])):
            lines.append(f"  and {rest:,} more, which the status page lists")
    return Message(topics[0], visible(title), "\n".join(map(visible, lines)))
