"""The demo's steps. All that it reports comes from the controller's own log, metrics and the sandbox."""

import itertools
import os
import shlex
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click
import httpx

from pipectl.aws.connection import connect
from pipectl.aws.local import LocalClients
from pipectl.demo.child import ChildLog, controller
from pipectl.demo.examples import REGION, Clients, copy_examples, create_resources, example_pipes
from pipectl.demo.incident import allow_the_target, command_lines, deny_the_target
from pipectl.demo.orders import fates, send_orders
from pipectl.demo.scores import listen_to_the_bus, published_scores, record_score
from pipectl.git.checkout import commit_everything
from pipectl.model.clock import Clock, time_text
from pipectl.model.errors import PipectlError
from pipectl.model.pipe import Spec
from pipectl.model.project import Environment
from pipectl.report.text import visible
from pipectl.sandbox.calls import CONSOLE_KEY
from pipectl.sandbox.server import ExtraMissingError, Sandbox, Settings

_EDITED = "order-cancelled"
_METRICS = ("pipectl_actions_total", "pipectl_drift_detected_total", "pipectl_pipe_sync_status")

Show = Callable[[str], None]


def tour(show: Show, *, keep: bool) -> None:
    sandbox, moves_events = _sandbox(show)
    with (
        sandbox,
        tempfile.TemporaryDirectory(prefix="pipectl-demo-") as temporary,
        closing(LocalClients(sandbox.url)) as clients,
    ):
        _shut_out_the_users_settings(sandbox)
        folder, steps = Path(temporary), itertools.count(1)
        client = partial(clients.get, region=REGION, access_key=CONSOLE_KEY)
        copy_examples(folder)
        if moves_events:
            create_resources(folder, sandbox, client)
            sandbox.events.account.on_notice = lambda pipe, text: show(_line("sandbox", f"{pipe} {text}"))
            sandbox.events.keep_moving()
        commit_everything(folder, "Add the example pipes")
        pipes = example_pipes(folder, sandbox)

        def step(text: str) -> None:
            _heading(show, f"{next(steps)}. {text}")

        def orders(heading: str, types: Mapping[str, str]) -> None:
            if moves_events:
                step(heading)
                _tell(show, send_orders(pipes[_EDITED].spec, client, types))
                _tell(show, fates(pipes[_EDITED].spec, client, types))

        with controller(folder.as_uri()) as log:
            address = f"http://{log.next('started')['listen']}"

            step(f"A repository holds {len(pipes)} pipes, and the account has none.")
            _follow(show, log, actions=len(pipes))

            first = {"o-1": "OrderShipped", "o-2": "OrderCancelled", "o-3": "OrderRefunded"}
            orders(f"Orders go in, and {_EDITED} hands on only the cancellation, reshaped.", first)

            step(f"A commit lets refunds through the filter of {_EDITED}.")
            manifest = folder / "pipes" / f"{_EDITED}.yaml"
            manifest.write_text(
                manifest.read_text().replace("[OrderCancelled]", "[OrderCancelled, OrderRefunded]")
            )
            commit_everything(folder, "Let refunds through")
            _follow(show, log, actions=1)

            orders("Now a refund arrives too.", {"o-4": "OrderRefunded"})

            step("Someone removes that filter by hand.")
            _remove_filter_by_hand(show, log)

            if moves_events:
                _incident(show, step, folder, pipes[_EDITED].spec, client)
                _bad_filter(show, step, folder, log, sandbox, client)

            step("The metrics tell the same story.")
            for line in httpx.get(f"{address}/metrics", trust_env=False).text.splitlines():
                if line.startswith(_METRICS) and not line.endswith(" 0.0"):
                    show(f"   {line}")
            if keep:
                _stay_up(show, log, address, folder, sandbox.environment())
    show("\nNext: pipectl demo --keep leaves this running to explore, and pipectl init starts a project.")


def _sandbox(show: Show) -> tuple[Sandbox, bool]:
    """And whether it moves events."""
    show("This runs the real controller against a local stand-in for AWS.")
    settings = Settings(transition_seconds=1, record_calls=False)
    try:
        return Sandbox(Clock(), settings, events=True), True
    except ExtraMissingError as error:
        show(f"It shows no events. {error}")
        return Sandbox(Clock(), settings), False


def _shut_out_the_users_settings(sandbox: Sandbox) -> None:
    sandbox.take_over_environment()
    for name in [name for name in os.environ if name.startswith("PIPECTL_")]:
        del os.environ[name]


def _remove_filter_by_hand(show: Show, log: ChildLog) -> None:
    pipes = connect(Environment(), Clock()).pipes

    def filters() -> list[str]:
        live = pipes.describe(_EDITED)
        return list(live.spec.get("filters", ())) if live else []

    if live := pipes.describe(_EDITED):
        edit = {"RoleArn": live.spec["roleArn"], "SourceParameters": {"FilterCriteria": {"Filters": []}}}
        pipes.write("UpdatePipe", {"Name": _EDITED, **edit}, pipes.wait_for_turn())
    _follow(show, log, actions=1)
    show(f"   The live filter is now {', '.join(filters())}")


def _incident(show: Show, step: Show, folder: Path, spec: Spec, client: Clients) -> None:
    step("The pipe still matches git, but an order does not arrive. doctor says why.")
    show(_line("iam", deny_the_target(spec, client)))
    _tell(show, send_orders(spec, client, {"o-5": "OrderCancelled"}))
    _run(show, folder, "doctor", _EDITED)
    step("After the fix, a redrive brings the order back.")
    show(_line("iam", allow_the_target(spec, client)))
    _run(show, folder, "dlq", "redrive", _EDITED, "--yes")
    _tell(show, fates(spec, client, ["o-5"]))


def _bad_filter(
    show: Show, step: Show, folder: Path, log: ChildLog, sandbox: Sandbox, client: Clients
) -> None:
    manifest, dropped = folder / "pipes" / "game-scores.yaml", threading.Event()
    sandbox.events.account.on_filtered = lambda pipe, records: dropped.set() if records else None
    os.environ["XDG_STATE_HOME"] = str(folder / ".git")  # where a replay keeps its progress
    good, start = manifest.read_text(), time_text(Clock().now())

    def merge(text: str, message: str) -> None:
        manifest.write_text(text)
        commit_everything(folder, message)
        _follow(show, log, actions=1)

    step("A bad filter on a table's stream drops a score. After the revert, a replay sends just that one.")
    listen_to_the_bus(client, sandbox.settings.account, REGION)
    merge(good.replace("[INSERT, MODIFY]", "[INSERT]"), "Publish only first scores")
    _tell(show, [("send", record_score(client, 9100)), *published_scores(client)])
    show(_line("send", record_score(client, 9700)))
    if dropped.wait(20):
        show(_line("filter", "that change matches no filter, and the pipe moves past it"))
    merge(good, "Revert that")
    _run(show, folder, "replay", "game-scores", "--from", start, "--dropped-by", "HEAD^", "-y")
    _tell(show, published_scores(client))


def _run(show: Show, folder: Path, *arguments: str) -> None:
    for line in command_lines(folder, *arguments):
        show(f"   {line}")


def _tell(show: Show, lines: Iterable[tuple[str, str]]) -> None:
    for label, text in lines:
        show(_line(label, text, good=label == "arrive"))


def _follow(show: Show, log: ChildLog, actions: int) -> None:
    while actions:
        line = log.next("new commit", "drift", "action")
        show(_told(line))
        if line["event"] == "action":
            if line["outcome"] != "succeeded":
                raise PipectlError(f"The demo did not go as planned: {line}")
            actions -= 1


def _stay_up(show: Show, log: ChildLog, address: str, folder: Path, settings: Mapping[str, str]) -> None:
    _heading(show, f"It is still running. Open {address}/ or, in another terminal:")
    show("   export " + " ".join(f"{name}={shlex.quote(value)}" for name, value in settings.items()))
    show(f"   unset AWS_PROFILE; cd {shlex.quote(str(folder))}; pipectl status")
    show("   Edit a manifest there and commit it. Ctrl-C ends the demo and removes the folder.\n")
    try:
        while True:
            show(_told(log.next("new commit", "drift", "action", "blocked", "manifest error", timeout=None)))
    except KeyboardInterrupt:
        return


def _told(line: Mapping[str, Any]) -> str:
    fields = "" if line.get("action") == "create" else ", ".join(line.get("fields", ()))
    label, text = {
        "new commit": ("commit", f"{line.get('commit', '')[:7]} {line.get('subject')}"),
        "action": (line.get("action"), f"{line.get('pipe')} {line.get('outcome')}  {fields}"),
        "drift": ("drift", f"{line.get('pipe')} differs from git  {fields}"),
        "blocked": ("blocked", f"{line.get('pipe')}: {line.get('reason')} {line.get('way_out')}"),
        "manifest error": ("error", f"{line.get('place')}: {line.get('error')}"),
    }[line["event"]]
    return _line(str(label), text, good=line.get("outcome") == "succeeded")


def _line(label: str, text: str, *, good: bool = False) -> str:
    return f"   {click.style(f'{label:7}', fg='green' if good else 'yellow')} {visible(text.rstrip())}"


def _heading(show: Show, text: str) -> None:
    show("\n" + click.style(text, bold=True))
