"""The status page. Its links are relative, so that it works behind any proxy. A script only refreshes it."""

import base64
import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipectl.model.arn import parse_arn
from pipectl.model.clock import format_duration, time_text
from pipectl.model.credentials import masked
from pipectl.model.errors import PipectlError
from pipectl.model.kinds import STAGES, Stage, kind_of
from pipectl.model.paths import value_at
from pipectl.model.pipe import Spec
from pipectl.plan.model import ROLLOUT_HALTED, Objection
from pipectl.plan.reasons import held, typed
from pipectl.report.health import GAPS, doubt_text, trouble_sentences
from pipectl.report.history import PipeChange
from pipectl.report.plan import change_text, headline
from pipectl.report.text import counted, visible_lines
from pipectl.status.health import Health, Signal
from pipectl.status.model import ControllerStatus, EnvironmentStatus, PipeStatus

ROWS_A_PAGE = 100
_TROUBLE_FIRST = (
    "failed", "problem", "invalid", "blocked", "held", "drifted", "unwatched", "pending", "unknown", "stale",
    "removed", "synced",
)  # fmt: skip
_COUNTED_ONLY_IF_ANY = ("problem", "unwatched", "unknown", "stale")
_HELD_BY = {"hold": "on hold", "outside-stop": "stopped outside", "other-writer": "contested"}
_GAP_LABELS = {
    "denied": "delivery: read denied",
    "late": "delivery: reading late",
    "not-read": "delivery: not read yet",
    "budget": "delivery: waits its turn",
}
_CAUSES = {
    "git": "Changed in git",
    "drift": "Undoing a change made outside git, and caused by no commit",
    "reference": "Following a reference that moved, and caused by no commit",
    "unfinished": "Finishing an earlier change",
    "failed": "Trying again after a failure",
    "removed": "Removed from git",
}
# A string, a placeholder, a bracket or a separator, or a run of anything else.
_JSON_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"?|<[^<>]*>|[][{},:]|[^][{},:"<]+|<""")
_DEEPEST_INDENT = 12
# What comes before the name in a queue's URL. Its ARN has the same account there.
_QUEUE_URL = re.compile(r"https?://[^/\s]+/([0-9]{12})/")
_LONGEST_NAME = 64

_STYLE, _SCRIPT = (
    (files("pipectl.controller") / "templates" / name).read_text("utf-8") for name in ("page.css", "page.js")
)
_HASHES = [base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (_STYLE, _SCRIPT)]
CONTENT_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_HASHES[0]}'; script-src 'sha256-{_HASHES[1]}'; "
    "connect-src 'self'; img-src data:; form-action 'self'"
)


class Row(NamedTuple):
    where: EnvironmentStatus
    pipe: PipeStatus
    now: float

    @property
    def spec(self) -> Spec:
        """What git asks for, or else what AWS has. Not masked."""
        planned = self.pipe.planned
        return next((holder.spec for holder in (planned.pipe, planned.live) if holder and holder.spec), {})

    @property
    def health(self) -> Health | None:
        return self.where.health.get(self.pipe.name)

    @property
    def troubles(self) -> str:
        return " ".join(trouble_sentences(self.health)) if self.health else ""

    @property
    def doubt(self) -> str:
        return doubt_text(self.health, self.now) if self.health else ""

    @property
    def rank(self) -> tuple[int, bool, str]:
        """A pipe that should run and does not is as bad as one that fails."""
        place = _TROUBLE_FIRST.index(self.group)
        return (
            min(place, 1) if self.pipe.stopped_outside else place,
            self.pipe.state == "RUNNING",
            self.pipe.name,
        )

    @property
    def commands(self) -> list[str]:
        """What to run about its troubles."""
        pipe = typed(self.pipe.name, self.where.environment.name)
        has_letters = self.health and self.health.dead_letters
        return [f"pipectl doctor {pipe}", *([f"pipectl dlq show {pipe}"] if has_letters else [])]

    @property
    def group(self) -> str:
        """What it is counted and sorted as. It counts as synced only if all is well, and known to be."""
        if self.pipe.has_problem or (self.troubles and self.pipe.sync == "synced"):
            return "problem"
        if self.health and self.health.is_overdue and self.pipe.sync == "synced":
            return "unwatched"
        return "stale" if self.where.stale and self.pipe.sync == "synced" else self.pipe.word

    @property
    def badges(self) -> list[tuple[str, str]]:
        """Each is a style and a label."""
        pipe, word = self.pipe, self.pipe.word
        troubles = self.health.troubles[:1] if self.health else []
        found = [("problem", trouble.replace("-", " ")) for trouble in troubles]
        if pipe.has_problem and not found:
            found.append(("problem", "problem"))
        gap = _GAP_LABELS.get(self.health.gap or "") if self.health else None
        if self.where.stale:
            found.append(("stale", "stale"))
        if word != "held" and not (word == "synced" and self.where.stale):
            found.append(("" if word == "synced" and gap else word, word))
        if self.health and gap:
            found.append(("unwatched" * self.health.is_overdue, gap))
        return [*found, ("held", _HELD_BY[held_by])] if (held_by := pipe.held_by) else found

    @property
    def blockers(self) -> list[Objection]:
        planned = self.pipe.planned
        if planned.hold and all(blocked.code != "held" for blocked in planned.blockers):
            pipe = typed(planned.name, self.where.environment.name)
            return [*planned.blockers, held(pipe, planned.hold, stopped=self.pipe.stopped_outside)]
        return list(planned.blockers)

    @property
    def note(self) -> str:
        doubt = ""
        if (health := self.health) and (health.is_overdue or health.error or health.troubles):
            doubt = doubt_text(health, self.now, with_error=False)
        return " ".join(filter(None, [self.sync_note, self.troubles, doubt]))

    @property
    def sync_note(self) -> str:
        pipe, planned = self.pipe, self.pipe.planned
        if pipe.has_problem:
            return pipe.reason
        if blockers := self.blockers:
            return " ".join([_lead(blockers[0]), *(blocked.message for blocked in blockers)]).strip()
        if pipe.sync is None:
            return "It is ours, and no manifest that can be read is for it. It is left as it is."
        if pipe.sync == "failed" and pipe.reason:
            return pipe.reason
        return headline(planned).capitalize() if planned.action != "none" else ""

    @property
    def description(self) -> str:
        return str(masked(self.spec).get("description", ""))

    def searched_text(self) -> str:
        pipe, spec = self.pipe, self.spec
        arns = [arn for stage in STAGES for arn in (pipe.arn(stage), spec.get(stage, {}).get("arn", ""))]
        words = [pipe.name, self.where.environment.name, pipe.word, pipe.state or "", pipe.reason, self.note]
        labels = (label for _, label in self.badges)
        file = pipe.planned.pipe.origin.file if pipe.planned.pipe else ""
        letters = value_at(spec, ("source", "deadLetterConfig", "arn")) or ""
        return " ".join([*words, *labels, *arns, letters, file, self.description]).casefold()


class Bar(NamedTuple):
    start: float
    total: int
    share: float  # of the tallest


@dataclass(frozen=True)
class DrawnStage:
    name: str
    title: str  # empty where the pipe has no such stage
    resource: str
    fields: Mapping[str, str]
    changed: bool


def render_page(
    status: ControllerStatus,
    query: str,
    now: float,
    changes: Callable[..., Sequence[PipeChange]] = lambda *_: (),
) -> tuple[HTTPStatus, str]:
    """`changes` gives the commits of a pipe in an environment, also of one that is gone."""
    asked = dict(parse_qsl(query))
    rows = [Row(each, pipe, now) for each, pipe in status.pipes()]
    shown = [
        each for each in status.environments if asked.get("environment") in (None, each.environment.name)
    ]
    is_off = any(health.gap == "off" for each in shown for health in each.health.values())
    common = {
        "unwatched": GAPS["off"] * is_off,
        "status": status,
        "environments": shown,
        "now": now,
        "asked": asked,
    }
    if "pipe" not in asked:
        warnings = [(each.environment.name, w) for each in shown if each.plan for w in each.plan.warnings]
        page = _templates.get_template("list.html")
        return HTTPStatus.OK, page.render(
            common | _listing(rows, asked, status.metric_labels), warnings=warnings
        )
    common |= {"changes": (), "unsearched": ""}
    if shown and "environment" in asked and status.leader:
        try:
            common["changes"] = changes(asked["pipe"][:_LONGEST_NAME], shown[0].environment)
        except PipectlError as error:
            common["unsearched"] = str(error)
    for row in rows:
        if (row.where.environment.name, row.pipe.name) == (asked.get("environment"), asked["pipe"]):
            page = _templates.get_template("pipe.html")
            return HTTPStatus.OK, page.render(common, row=row, stages=list(_stages(row)))
    return HTTPStatus.NOT_FOUND, _templates.get_template("missing.html").render(common)


def _listing(rows: list[Row], asked: Mapping[str, str], tag_keys: Sequence[str]) -> dict[str, Any]:
    tags = {key: sorted({row.pipe.tags.get(key, "") for row in rows} - {""}) for key in tag_keys}
    for key in tag_keys:
        if value := asked.get(f"tag.{key}"):
            rows = [row for row in rows if row.pipe.tags.get(key) == value]
    if environment := asked.get("environment"):
        rows = [row for row in rows if row.where.environment.name == environment]
    if words := _QUEUE_URL.sub(r":\1:", asked.get("q", "")).casefold().split():
        rows = [row for row in rows if all(map(row.searched_text().__contains__, words))]
    counts = Counter(row.group for row in rows)
    if "status" in asked:
        rows = [row for row in rows if row.group == asked["status"]]
    rows.sort(key=lambda row: row.rank)
    pages = max(1, math.ceil(len(rows) / ROWS_A_PAGE))
    page = min(pages, int(asked["page"])) if re.fullmatch("[1-9][0-9]{0,8}", asked.get("page", "")) else 1
    return {
        "counts": {g: counts[g] for g in _TROUBLE_FIRST if counts[g] or g not in _COUNTED_ONLY_IF_ANY},
        "rows": rows[(page - 1) * ROWS_A_PAGE : page * ROWS_A_PAGE],
        "tags": tags,
        "found": len(rows),
        "page": page,
        "pages": pages,
    }


def _stages(row: Row) -> Iterator[DrawnStage]:
    spec, planned = masked(row.spec), row.pipe.planned
    changed = {change.path[0] for change in planned.changes if planned.action != "create"}

    def drawn(stage: Stage) -> DrawnStage:
        kind = kind_of(stage, spec)
        title = kind.title if kind else "Unknown kind" if spec.get(stage) else ""
        fields = {name: _value_text(value) for name, value in spec.get(stage, {}).items()}
        return DrawnStage(
            stage, title, _resource(row.spec.get(stage, {}).get("arn", "")), fields, stage in changed
        )

    patterns = {f"filters[{index}]": _value_text(text) for index, text in enumerate(spec.get("filters", ()))}
    yield drawn("source")
    yield DrawnStage(
        "filters", counted(len(patterns), "pattern") if patterns else "", "", patterns, "filters" in changed
    )
    yield drawn("enrichment")
    yield drawn("target")


def _bars(health: Health, signal: Signal) -> list[Bar]:
    """One for each period of the last hour."""
    end = 60 * (health.read_at // 60 + 1)
    starts = [end - seconds for seconds in range(3600, 0, -health.period)]
    counts = [health.total(signal, start, start + health.period) for start in starts]
    return [Bar(start, count, count / max(1, *counts)) for start, count in zip(starts, counts, strict=True)]


def _lead(blocked: Objection) -> str:
    """What a reason begins with. A wait or a halt may have a token too, which is not the way to end it."""
    if blocked.status == "pending":
        return f"Waits until {time_text(blocked.until)}." if blocked.until else "Waits, and needs nobody."
    return "Halted." if blocked.code == ROLLOUT_HALTED else "Needs approval." * bool(blocked.approval)


def _resource(arn: str) -> str:
    """The part of an ARN that people call the thing by."""
    parsed = parse_arn(arn)
    return re.sub(r"^[a-zA-Z-]+[:/]|/stream/.*", "", parsed.resource) if parsed else arn


def _value_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _indented(text) if text.startswith("{") else text


def _indented(text: str) -> str:
    """One key a line, and each list on one. By tokens, since a template with placeholders is not JSON."""
    parts, depth, lists = [], 0, 0
    for token in (found.strip(" \t\r\n") for found in _JSON_TOKEN.findall(text)):
        lists += (token == "[") - (token == "]")
        depth += (token == "{") - (token == "}")
        line_break = "" if lists else "\n" + "  " * min(depth, _DEEPEST_INDENT)
        spaced = {"{": "{" + line_break, "}": line_break + "}", ",": "," + (line_break or " "), ":": ": "}
        parts.append(spaced.get(token, token))
    return "".join(parts)


def _advice_parts(blocked: Objection) -> list[str]:
    """Prose and code in turns. Code is what stands between backticks, and the token."""
    token = f"|{re.escape(blocked.approval)}" if blocked.approval else ""
    parts = re.split(f"(`[^`]+`{token})", blocked.how_to_unblock)
    return [part.strip("`") for part in parts]


def _link(asked: Mapping[str, str], **changes: object) -> str:
    kept = ["q", "environment", "status", *(name for name in asked if name.startswith("tag."))]
    wanted = {name: asked.get(name) for name in kept} | changes
    return "?" + urlencode({name: value for name, value in wanted.items() if value})


def _spelled_out(value: Any) -> Any:
    """Escaping stops markup, but not the characters that reorder or hide the text around them."""
    return value if isinstance(value, Markup) else visible_lines(str(value))


_templates = Environment(
    loader=PackageLoader("pipectl.controller"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_spelled_out,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {"style": Markup(_STYLE), "script": Markup(_SCRIPT), "link": _link, "causes": _CAUSES}
_templates.filters |= {
    "advice_parts": _advice_parts,
    "bars": _bars,
    "change_text": change_text,
    "counted": counted,
    "duration": format_duration,
    "headline": headline,
    "lead": _lead,
    "resource": _resource,
    "time_text": time_text,
}
