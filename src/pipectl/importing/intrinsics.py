"""CloudFormation's functions, worked out as far as the template alone allows."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from string import Formatter
from typing import Any

from pipectl.events.json_values import compact
from pipectl.importing.found import BadDefinitionError
from pipectl.importing.namings import NAMINGS, Naming
from pipectl.importing.variables import (
    OpenValues,
    filled_in,
    how_to_settle,
    marked,
    marked_arn,
    spelled_out,
    variables_in,
)
from pipectl.manifest.parsing.scalars import plain
from pipectl.model.paths import FieldPath, format_path, value_at

_BY_NAME = {"dynamodb:table/": "dynamodb", "events:api-destination/": "api-destination"}
_NO_ARN = {"Url": "a URL", "QueueUrl": "a URL", "Name": "a name", "Id": "an ID"}
_BUILT_IN = {
    "AWS::AccountId": "account",
    "AWS::Region": "region",
    "AWS::Partition": "partition",
    "aws:accountId": "account",
    "aws:region": "region",  # in Serverless Framework
}
# Its variables, and those of its pseudo-parameters plug-in.
_SERVERLESS = re.compile(
    r"\$\{ *((?:(?:self|opt|env|sls|aws|param|ssm|cf|s3|terraform|vault|git)(?:\([^(){}]*\))?:|file\()"
    r"[^{}]*)\}|#\{(AWS::\w+)\}"
)
SERVERLESS_FILE = "serverless.yml"  # the key under which its template carries the whole file
# What SAM or Serverless adds to a template, by how it names each.
_ADDED = {
    r"LambdaFunction$": "AWS::Lambda::Function",
    r"^IamRoleLambdaExecution$|.Role$": "AWS::IAM::Role",
    r".LogGroup$": "AWS::Logs::LogGroup",
    r"^SNSTopic": "AWS::SNS::Topic",
    r"StepFunctionsStateMachine$": "AWS::StepFunctions::StateMachine",
    r"^(ApiGateway|HttpApi|Websockets|Serverless|S3Bucket)|Lambda[A-Z]|EventBridge": "",
}
_ARN_ATTRIBUTES = ("TopicArn", "AliasArn", "JobQueueArn", "JobDefinitionArn", "TaskDefinitionArn")
_ARN_FIELDS = ("Source", "Enrichment", "Target", "RoleArn", "Arn", "LogGroupArn", "DeliveryStreamArn")
_CDK_EXPORT = re.compile(r"([\w-]+):(ExportsOutput\w+)")
_SUBSTITUTION = re.compile(r"\$\{([^{}]*)\}")
_DYNAMIC_REFERENCE = re.compile(r"\{\{resolve:([a-z-]+):([^{}]*)\}\}")

# Far above real templates, and low enough that names built from names cannot exhaust memory or the stack.
_LONGEST_TEXT = 200_000
_DEEPEST = 100


class IntrinsicResolver:
    def __init__(self, template: Mapping[str, Any], open_values: OpenValues, pipe: str) -> None:
        """`pipe` is the logical ID of the pipe that is being read."""
        self._template = template
        self._open = open_values
        self._resolved: dict[FieldPath, Any] = {}
        self._depth = 0
        self._stack = open_values.stack
        self._properties = ("Resources", pipe, "Properties")
        self._field: FieldPath = ("Name",)  # the pipe's field that is being worked out
        self._is_whole = True  # whether the value at hand is all of that field, and not a piece of its text
        self.pipe_name: Any = None
        self.defaults_used: set[str] = set()
        self.corrections: list[str] = []

    def at(self, *path: str) -> Any:
        """The resolved value at a place in the template. None is AWS::NoValue, or nothing there."""
        if path not in self._resolved:
            self._resolved[path] = self._resolve(value_at(self._template, path), path)
        return self._resolved[path]

    def condition(self, name: Any, path: FieldPath) -> bool | str:
        """True, False, or the references that it waits for."""
        outcome = self.at("Conditions", name) if isinstance(name, str) else None
        if outcome is None:
            raise BadDefinitionError(path, f"the template has no condition {name}")
        return _truth(outcome)

    def _resolve(self, node: Any, path: FieldPath) -> Any:
        if self._depth >= _DEEPEST:
            raise BadDefinitionError(path, f"references go in a circle, or more than {_DEEPEST} deep")
        outer = self._field, self._is_whole
        if path[:3] == self._properties and self._is_whole:
            self._field = path[3:]
        self._depth += 1
        try:
            value = self._evaluate(node, path)
        finally:
            self._depth -= 1
            self._field, self._is_whole = outer
        is_dynamic = isinstance(value, str) and "{{resolve:" in value
        return _DYNAMIC_REFERENCE.sub(self._dynamic, value) if is_dynamic else value

    def _evaluate(self, node: Any, path: FieldPath) -> Any:
        if isinstance(node, list):
            items = (self._resolve(item, (*path, index)) for index, item in enumerate(node))
            return [item for item in items if item is not None]
        if not isinstance(node, Mapping):
            return self._without_serverless(node) if isinstance(node, str) else node
        if len(node) == 1:
            [(key, argument)] = node.items()
            if key in ("Ref", "Condition") or str(key).startswith("Fn::"):
                return self._call(key, argument, path)
        members = {key: self._resolve(member, (*path, key)) for key, member in node.items()}
        return {key: member for key, member in members.items() if member is not None}

    def _call(self, function: str, argument: Any, path: FieldPath) -> Any:
        # These must not resolve what they leave unused.
        match function, argument:
            case "Fn::If", [name, when_true, when_false]:
                return self._choose(name, when_true, when_false, path)
            case "Fn::Sub", str(text):
                return self._substitute(text, {}, path)
            case "Fn::Sub", [str(text), Mapping() as values]:
                return self._substitute(text, values, path)
            case "Fn::Select", [_, {"Fn::Split": parts}] if variables_in(self._piece(parts, path)):
                return self._result_of(function, path)
        match function, self._piece(argument, path):
            case "Ref", str(name):
                return self._ref(name, path)
            case "Condition", name:
                return self.condition(name, path)
            case "Fn::GetAtt", str(text) if "." in text:
                resource, _, attribute = text.partition(".")
                return self._attribute(resource, attribute, path)
            case "Fn::GetAtt", [str(resource), str(attribute)]:
                return self._attribute(resource, attribute, path)
            case "Fn::ImportValue", str(name):
                exported = self._stack and self._stack.export(filled_in(name, self._open.pinned))
                value = exported or self._open.value(spelled_out(name), f"the export {spelled_out(name)}")
                # Only CDK's exports tell their stack and their output.
                cdk = _CDK_EXPORT.fullmatch(name)
                return self._or_reference(value, "cfn", f"{cdk[1]}.{cdk[2]}") if cdk else value
            case _, resolved:
                return self._compute(function, resolved, path)

    def _piece(self, node: Any, path: FieldPath) -> Any:
        return self._as_piece(partial(self._resolve, node, path))

    def _as_piece(self, resolve: Callable[[], Any]) -> Any:
        outer, self._is_whole = self._is_whole, False
        try:
            return resolve()
        finally:
            self._is_whole = outer

    def _generated(self, meaning: str) -> str:
        return self._open.of_field(self.pipe_name, self._field, meaning, whole=self._is_whole)

    def _without_serverless(self, text: str) -> str:
        """Serverless Framework fills these in before CloudFormation sees the text. The innermost go first."""

        def value_of(found: re.Match[str]) -> str:
            written = spelled_out(found[1] or found[2])
            if built_in := _BUILT_IN.get(written):
                return marked(built_in)
            name = written.partition(",")[0].removeprefix("self:")
            given = self._open.known(name) or (
                name.endswith((":stage", ".stage")) and self._open.known("stage")
            )
            own = "provider.stage" if name == "sls:stage" else name
            if given or (written.startswith(("self:", "sls:stage")) and (given := self._setting(own))):
                if own == "provider.stage" and not variables_in(given) and not self._open.known("stage"):
                    self.defaults_used.add("stage")
                return given
            value = self._open.value(name, f"Serverless Framework's ${{{written}}}")
            source, _, key = (found[1] or "").partition(":")
            return self._or_reference(value, {"cf": "cfn", "ssm": "ssm"}.get(source, ""), key)

        for _ in range(_DEEPEST):
            if not _SERVERLESS.search(text):
                break
            text = _SERVERLESS.sub(value_of, text)
        return text

    def _compute(self, function: str, argument: Any, path: FieldPath) -> Any:
        if function in ("Fn::Equals", "Fn::FindInMap"):
            argument = filled_in(argument, self._open.pinned)
        waiting = "".join(map(marked, variables_in(argument)))
        match function, argument:
            case "Fn::Join", [str(separator), list(parts)]:
                return _joined(separator, [_text(part, path) for part in parts], path)
            case "Fn::ToJsonString", value:
                return compact(plain(value))
            case "Fn::Equals", [left, right]:
                return _text(left, path) == _text(right, path) or waiting or False
            case "Fn::Not", [operand]:
                return waiting or not _truth(operand)
            case "Fn::And", list(operands):
                return False not in map(_truth, operands) and (waiting or True)
            case "Fn::Or", list(operands):
                return True in map(_truth, operands) or waiting or False
            case "Fn::Select", [index, list(items)] if str(index) in map(str, range(len(items))):
                return items[int(index)]
            case "Fn::Split", [str(separator), str(text)] if separator and not waiting:
                return text.split(separator)
            case "Fn::FindInMap", [name, first, second, *default] if not waiting:
                found = self.at("Mappings", *(_text(key, path) for key in (name, first, second)))
                if (found := value_at(default, (0, "DefaultValue")) if found is None else found) is not None:
                    return found
        if not waiting and function in (
            "Fn::Join",
            "Fn::Sub",
            "Fn::If",
            "Fn::GetAtt",
            "Ref",
            "Fn::FindInMap",
        ):
            raise BadDefinitionError(path, f"the arguments of this {function} lead to no value")
        return self._result_of(function, path)

    def _choose(self, name: Any, when_true: Any, when_false: Any, path: FieldPath) -> Any:
        outcome = self.condition(name, path)
        if isinstance(outcome, bool):
            return self._resolve(when_true if outcome else when_false, path)
        if all(isinstance(self._resolve(branch, path), str) for branch in (when_true, when_false)):
            return self._result_of(f"Fn::If on {name}", path)
        message = f"the condition {name} shapes this pipe, and the template does not settle it"
        raise BadDefinitionError(path, message, how_to_settle(outcome))

    def _result_of(self, function: str, path: FieldPath) -> str:
        steps = [str(step) for step in path[1:] if step != "Properties"]
        return self._generated(f"the result of {function} at {'.'.join(steps)}")

    def _substitute(self, text: str, values: Mapping[str, Any], path: FieldPath) -> str:
        def value_of(name: str) -> Any:
            if name.startswith("!"):
                return f"${{{name[1:]}}}"
            name = name.strip()
            resolve = self._resolve if is_one_value else self._piece
            return resolve(values.get(name, {"Fn::GetAtt" if "." in name else "Ref": name}), path)

        pieces = _SUBSTITUTION.split(self._without_serverless(text))
        is_one_value = pieces[::2] == ["", ""]
        pieces[1::2] = [_text(value_of(name), path) for name in pieces[1::2]]
        return _joined("", pieces, path)

    def _ref(self, name: str, path: FieldPath) -> Any:
        if name == "AWS::NoValue":
            return None
        if name in _BUILT_IN:
            return marked(_BUILT_IN[name])
        naming = self._naming(name) if not value_at(self._template, ("Parameters", name)) else None
        if naming and naming.ref != "Arn" and (arn := self._arn_meant(name, f"!Ref {name}", naming.ref)):
            return arn
        if self._stack and (
            deployed := self._stack.pseudo_parameters.get(name) or self._stack.physical_id(name)
        ):
            return deployed
        if name == "AWS::StackName":
            return self._stack_name()
        if name.startswith("AWS::"):
            return self._open.value(name.removeprefix("AWS::"), name)
        if isinstance(parameter := value_at(self._template, ("Parameters", name)), Mapping):
            return self._parameter(name, parameter, path)
        self._check_exists(name, "parameter or resource", path)
        fixed = naming and self._fixed(name, naming, naming.ref)
        return fixed or self._looked_up(name, naming.ref if naming else "", f"!Ref {name}")

    def _parameter(self, name: str, parameter: Mapping[str, Any], path: FieldPath) -> str | list[str]:
        kind = str(parameter.get("Type"))
        # An SSM parameter's default is only where to look, and a NoEcho one's is a secret.
        is_secret = _truth(parameter.get("NoEcho")) is True
        usable = not kind.startswith("AWS::SSM::") and not is_secret
        if (
            self._open.known(name) is None
            and self._stack
            and name in self._stack.parameters
            and not is_secret
        ):
            value = self._stack.parameters[name]
        elif self._open.known(name) is None and usable and parameter.get("Default") is not None:
            value = _text(parameter["Default"], path)
            self.defaults_used.add(name)
        else:
            value = self._open.value(name, f"the parameter {name}")
            if kind == "AWS::SSM::Parameter::Value<String>" and parameter.get("Default") and not is_secret:
                self._or_reference(value, "ssm", _text(parameter["Default"], path))
                self.defaults_used.update([name] if value in self._open.look_ups else [])
        is_list = "List" in kind and not variables_in(value)
        return [item.strip() for item in value.split(",")] if is_list else value

    def _attribute(self, resource: str, attribute: str, path: FieldPath) -> str:
        self._check_exists(resource, "resource", path)
        naming = self._naming(resource)
        aliases = dict.fromkeys(_ARN_ATTRIBUTES, "Arn") | {naming.name: "Name"} if naming else {}
        wanted, written = aliases.get(attribute, attribute), f"!GetAtt {resource}.{attribute}"
        return (
            (naming and wanted in ("Name", "QueueUrl") and self._arn_meant(resource, written, wanted))
            or self._deployed(resource, wanted)
            or (naming and self._fixed(resource, naming, wanted))
            or self._looked_up(resource, wanted, written)
        )

    def _deployed(self, resource: str, attribute: str) -> str | None:
        if self._stack and attribute == "Name" and (physical := self._stack.physical_id(resource)):
            # Some resources go by their ARN, their URL or DATABASE|TABLE. A log group's name has slashes.
            return re.split("[:/|]", physical)[-1] if re.search("[:|]", physical) else physical
        if self._stack and attribute.lower() in ("arn", "streamarn"):
            return self._stack.arn(resource, of_stream=attribute == "StreamArn")
        return None

    def _looked_up(self, resource: str, attribute: str, meaning: str) -> str:
        """A value that only the deployed stack knows. An ARN can be had from there by a reference."""
        value, naming = self._generated(meaning), self._naming(resource)
        if not naming or attribute not in ("Arn", "StreamArn"):
            return value
        start = f"{naming.service}:{naming.resource.replace('{Path}', '/').partition('{')[0]}"
        kind = _BY_NAME.get(start)
        if kind and (name := self._as_piece(partial(self._fixed, resource, naming, "Name"))):
            return self._open.or_reference(value, kind, name, start)
        # The reference would prefer an output of the same name.
        output = value_at(self._template, ("Outputs", resource, "Value"))
        its_own = rf"'Ref': '{re.escape(resource)}'|'Fn::GetAtt': \[?'{re.escape(resource)}[.']"
        if self._stack or (output and not re.search(its_own, str(plain(output)))):
            return value
        return self._open.or_reference(value, "cfn", f"{self._stack_name()}.{resource}", start)

    def _arn_meant(self, resource: str, written: str, gives: str) -> str | None:
        """The resource's ARN, for a field that takes one and is given a name or a URL."""
        if not (self._is_whole and self._field[0] != "Tags" and self._field[-1] in _ARN_FIELDS):
            return None
        attribute = "StreamArn" if "DynamoDB" in self._type(resource) else "Arn"
        self.corrections.append(
            f"{format_path(self._field)} takes an ARN, but {written} gives {_NO_ARN[gives]}, so AWS would "
            f"refuse the template. The manifest has what !GetAtt {resource}.{attribute} gives."
        )
        return self._attribute(resource, attribute, self._properties)

    def _stack_name(self) -> str:
        if SERVERLESS_FILE not in self._template or self._open.known("StackName"):
            return self._open.value("StackName", "the name of the stack")
        service = self._setting("service.name") or self._without_serverless("${self:service}")
        return self._setting("provider.stackName") or f"{service}-{self._without_serverless('${sls:stage}')}"

    def _setting(self, name: str) -> str | None:
        """A single value in serverless.yml."""
        value = self._piece_at(SERVERLESS_FILE, *name.split("."))
        return None if value is None or isinstance(value, Mapping | list) else _text(value, ())

    def _piece_at(self, *path: str) -> Any:
        return self._as_piece(partial(self.at, *path))

    def _check_exists(self, name: str, noun: str, path: FieldPath) -> None:
        # A transform, such as SAM's, or a plugin may add resources under any name.
        is_open = "Transform" in self._template or value_at(self._template, (SERVERLESS_FILE, "plugins"))
        if name not in self._template["Resources"] and not is_open and not self._added_types(name):
            raise BadDefinitionError(path, f"the template has no {noun} {name}")

    def _added_types(self, name: str) -> list[str]:
        is_added_to = self._template.keys() & {"Transform", SERVERLESS_FILE}
        return [kind for pattern, kind in _ADDED.items() if is_added_to and re.search(pattern, name)]

    def _type(self, resource: str) -> str:
        declared = value_at(self._template, ("Resources", resource, "Type"))
        return str(declared or next(iter(self._added_types(resource)), ""))

    def _naming(self, resource: str) -> Naming | None:
        return NAMINGS.get(self._type(resource))

    def _fixed(self, resource: str, naming: Naming, wanted: str) -> str | None:
        """A resource's name or ARN, where the template names the resource."""
        if wanted not in ("Name", "Arn"):
            return None
        path = ("Resources", resource, "Properties")
        form = naming.resource if wanted == "Arn" else f"{{{naming.name}}}"
        keys = [key for _, key, _, _ in Formatter().parse(form) if key]
        parts = {key: (self.at if wanted == "Name" else self._piece_at)(*path, key) for key in keys}
        parts["Path"] = parts.get("Path") or "/"
        if None in parts.values():
            return None
        text = form.format_map({key: _text(part, path) for key, part in parts.items()})
        return text if wanted == "Name" else marked_arn(naming.service, text)

    def _dynamic(self, match: re.Match[str]) -> str:
        if (
            self._stack
            and match[1] == "ssm"
            and (value := self._stack.parameter(filled_in(match[2], self._open.pinned)))
        ):
            return value
        value = self._open.value(spelled_out(match[2]), f"the {match[1]} value {spelled_out(match[2])}")
        return self._or_reference(value, match[1], match[2])

    def _or_reference(self, value: str, kind: str, name: str) -> str:
        """With --stack, a value is open only because its look-up failed."""
        return value if self._stack else self._open.or_reference(value, kind, name)


def _truth(value: Any) -> bool | str:
    return value if variables_in(value) and isinstance(value, str) else str(value).lower() == "true"


def _text(value: Any, path: FieldPath) -> str:
    if value is None or isinstance(value, Mapping | list):
        raise BadDefinitionError(path, "a function here needs text, and gets a list, a mapping or nothing")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _joined(separator: str, parts: list[str], path: FieldPath) -> str:
    if sum(map(len, parts)) + len(separator) * len(parts) > _LONGEST_TEXT:
        raise BadDefinitionError(path, f"this text grows past the limit of {_LONGEST_TEXT:,} characters")
    return separator.join(parts)
