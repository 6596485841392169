"""Values that an imported file leaves open. Each becomes a variable of the manifest."""

import itertools
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipectl.manifest.expanding.variables import BUILT_IN
from pipectl.model.kinds import STAGES
from pipectl.model.paths import FieldPath, texts
from pipectl.model.references import Reference

if TYPE_CHECKING:
    from pipectl.importing.stack import DeployedStack

# A variable travels inside ordinary text between two Unicode noncharacters, so that it stays apart
# from a `${x}` that the pipe itself holds and that the manifest must escape.
MARKED = re.compile("\ufdd0(\\w+)\ufdd1")
_REFERENCE_MARKS = {0xFDD2: "${", 0xFDD3: "}"}
_COMMON_STEMS = ("template", "stack", "main", "cloudformation", "cfn", "state", "plan")
_LONGEST_PREFIX, _LONGEST_NAME = 20, 38  # a variable's name has at most 64 characters


def marked(name: str) -> str:
    return f"\ufdd0{name}\ufdd1"


def marked_arn(service: str, resource: str) -> str:
    """The ARN of a resource in the pipe's own account and region."""
    region = "" if service == "iam" else marked("region")
    return f"arn:{marked('partition')}:{service}:{region}:{marked('account')}:{resource}"


def variables_in(value: Any) -> list[str]:
    return [name for _, text in texts(value) for name in MARKED.findall(text)]


def spelled_out(text: str) -> str:
    return MARKED.sub(r"${\1}", text).translate(_REFERENCE_MARKS) if not text.isascii() else text


def marked_reference(reference: Reference) -> str:
    return f"\ufdd2{reference.kind}:{reference.name}\ufdd3"


def how_to_settle(value: Any) -> str:
    name = variables_in(value)[0]
    if name in BUILT_IN:
        return "Import it into one environment, whose account and region are set in pipectl.yaml."
    return f"Pass --var {name}=VALUE."


def filled_in(value: Any, known: Mapping[str, str]) -> Any:
    return each_text(value, lambda text: MARKED.sub(lambda found: known.get(found[1], found[0]), text))


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: each_text(member, change) for key, member in value.items()}
    if isinstance(value, list):
        return [each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def with_variable(text: str, word: str, name: str) -> str:
    """Refers to `name` wherever `word` stands alone. After a $, a variable would read as an escape."""
    if word not in text:
        return text
    alone = rf"{MARKED.pattern}|(?<![A-Za-z0-9$]){re.escape(word)}(?![A-Za-z0-9])"
    return re.sub(alone, lambda found: found[0] if found[1] else marked(name), text)


@dataclass
class OpenValues:
    """The variables of one file, and what can settle them."""

    file: str
    prefix: str  # most templates have a PipeRole, and two of them must not share its variable
    given: Mapping[str, str]
    pinned: Mapping[str, str]  # the account, region and partition, where the project settles them
    stack: "DeployedStack | None"
    meanings: dict[str, str] = field(default_factory=dict)  # by variable
    # By marked variable: the reference that gives the same, and the start of its ARN, as in "kms:key/".
    look_ups: dict[str, tuple[Reference, str]] = field(default_factory=dict)
    _names: dict[str, str] = field(default_factory=dict)  # by meaning

    @classmethod
    def of(
        cls,
        file: str,
        data: bytes,
        given: Mapping[str, str],
        pinned: Mapping[str, str],
        stack: "DeployedStack | None",
    ) -> "OpenValues":
        path = Path(file)
        stem = path.name.lstrip(".").split(".")[0]
        if file == "-":
            stem = f"stdin_{_short_hash(data)}"
        elif stem.lower() in _COMMON_STEMS:
            stem = path.resolve().parent.name
        prefix = _identifier(stem, _LONGEST_PREFIX)
        label = "the template" if file == "-" else path.name
        return cls(label, prefix if prefix[:1].isalpha() else f"_{prefix}", given, pinned, stack)

    def known(self, name: str) -> str | None:
        return self.given.get(name, self.given.get(self._full_name(name)))

    def value(self, name: str, meaning: str) -> str:
        """For a value that the file names, such as a parameter: what --var gave, or else a variable."""
        known = self.known(name)
        return self._variable(self._full_name(name), meaning) if known is None else known

    def of_field(self, pipe: Any, field_path: FieldPath, meaning: str, *, whole: bool = True) -> str:
        """For any other value. Named after the pipe and the field that it fills, as in orders_roleArn."""
        *_, parent, last = ["", *(_camel_case(step) for step in field_path if isinstance(step, str))]
        name = {"arn": f"{parent}Arn"}.get(last, f"{last}Arn" if last in STAGES else last)
        is_named = isinstance(pipe, str) and pipe[:1].isalpha() and not variables_in(pipe)
        start = _identifier(pipe, _LONGEST_PREFIX) if is_named else self.prefix
        return self._variable(
            f"{start}_{_identifier(name + ('' if whole else 'Part'), _LONGEST_NAME)}", meaning
        )

    def or_reference(self, value: str, kind: str, name: str, arn_start: str = "") -> str:
        """Returns `value`. If that is open, a field that takes an ARN gets the reference in its place."""
        if MARKED.fullmatch(value) and Reference(kind, MARKED.sub("any", name)).is_well_formed:
            self.look_ups[value] = Reference(kind, name), arn_start
        return value

    def _variable(self, wanted: str, meaning: str) -> str:
        if meaning not in self._names:
            names = (wanted if count == 1 else f"{wanted}_{count}" for count in itertools.count(1))
            self._names[meaning] = next(name for name in names if name not in self.meanings)
            self.meanings[self._names[meaning]] = meaning
        return self.given.get(self._names[meaning], marked(self._names[meaning]))

    def _full_name(self, name: str) -> str:
        return f"{self.prefix}_{_identifier(name, _LONGEST_NAME)}"


def _camel_case(key: str) -> str:
    return re.sub(r"_(.)", lambda found: found[1].upper(), key[:1].lower() + key[1:])


def _identifier(text: str, longest: int) -> str:
    whole = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
    if len(whole) <= longest:
        return whole
    # Names that begin alike must stay apart when they are cut.
    return f"{whole[: longest - 5]}_{_short_hash(whole.encode())}"


def _short_hash(data: bytes) -> str:
    return f"{zlib.crc32(data) % 0x10000:04x}"
