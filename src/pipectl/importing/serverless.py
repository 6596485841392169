"""A serverless.yml, whose `resources` are a template that the Serverless Framework adds to."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from pipectl.importing.cloudformation import read_template
from pipectl.importing.found import BadDefinitionError, Found, Reading, refuse
from pipectl.importing.intrinsics import SERVERLESS_FILE
from pipectl.importing.variables import OpenValues
from pipectl.model.paths import texts, value_at


def read_serverless(file: Mapping[str, Any], open_values: OpenValues) -> Iterator[Reading]:
    if isinstance(value_at(file, ("resources", "Resources")), Mapping):
        for reading in read_template({**file["resources"], SERVERLESS_FILE: file}, open_values):
            yield partial(_below_resources, reading)
    for path, plugin in texts({"plugins": file.get("plugins")}):
        if re.search(r"\bpipes?\b", plugin):
            message = f"the pipes that the plugin {plugin} adds exist only once Serverless has run it"
            fix = (
                "Run `serverless package`, and import .serverless/cloudformation-template-update-stack.json."
            )
            yield partial(refuse, path, message, fix)


def _below_resources(reading: Reading) -> Found | str:
    try:
        return reading()
    except* BadDefinitionError as errors:
        for error in errors.exceptions:
            if isinstance(error, BadDefinitionError):
                error.path = (
                    error.path[1:] if error.path[0] == SERVERLESS_FILE else ("resources", *error.path)
                )
        raise
