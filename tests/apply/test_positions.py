"""Lag, successors and gaps, with the metrics that the sandbox gives. The simulation has their mixes."""

import shlex
from datetime import UTC, datetime

import pytest

from support.clone import Clone
from support.ledger import DELIVERED
from support.team import Team, arn, codes

PAID = [{"data": {"kind": ["paid"]}}]


@pytest.fixture
def team(tmp_path, pipectl, ledger, monkeypatch):
    team = Team(tmp_path / "checkout", pipectl, ledger.client("pipes"), ledger.clock)
    return Clone(team.root, team, monkeypatch)


def deployed(team, ledger, source, position="LATEST", **spec):
    spec |= {"source": {"arn": source, "startingPosition": position}, "target": {"arn": ledger.target("out")}}
    team.write("orders", **spec)
    team.commit()
    team.apply()
    ledger.run(300, step=300)
    return spec


def approving_all(team):
    return team.apply(*(f"--approve={token}" for token in team.tokens()))


def test_the_first_pipe_of_a_name_leaves_no_gap_to_fill(team, ledger):
    source = {"arn": ledger.stream("in"), "startingPosition": "LATEST"}
    team.write("orders", source=source, target={"arn": ledger.target("out")})
    assert "replay" not in team.apply().stdout


@pytest.mark.parametrize(("minutes", "asked"), [(40, ["replacement"]), (180, ["replacement", "long-replay"])])
def test_a_pipe_that_is_stuck_is_replaced_from_where_it_stuck(team, ledger, minutes, asked):
    source = ledger.stream("in")
    spec = deployed(team, ledger, source)
    ledger.client("sqs").delete_queue(QueueUrl="out")
    ledger.send(source)
    ledger.run(60 * minutes, step=120)
    ledger.queue("out")
    team.write("orders", **spec | {"source": {"arn": source, "startingPosition": "TRIM_HORIZON"}})

    assert [blocker["code"] for blocker in team.plan()["orders"]["blockers"]] == asked
    approving_all(team)
    ledger.run(300)

    assert set(ledger.fates().values()) == {DELIVERED}


def test_a_fan_out_consumer_has_a_lag_of_its_own(team, ledger):
    stream = ledger.stream("in")
    consumer = ledger.client("kinesis").register_stream_consumer(StreamARN=stream, ConsumerName="pipe")
    spec = deployed(team, ledger, source := consumer["Consumer"]["ConsumerARN"])
    ledger.run(4 * 3600, step=3600)
    point = {"Value": 3 * 3600_000, "Timestamp": datetime.fromtimestamp(ledger.clock.now() - 60, UTC)}
    names = [{"Name": "StreamName", "Value": "in"}, {"Name": "ConsumerName", "Value": "pipe"}]
    team.write("orders", **spec | {"source": {"arn": source, "startingPosition": "TRIM_HORIZON"}})

    for metric, dimensions, is_ours in (
        ("GetRecords.IteratorAgeMilliseconds", names[:1], False),
        ("SubscribeToShardEvent.MillisBehindLatest", names, True),
    ):
        data = [point | {"MetricName": metric, "Dimensions": dimensions}]
        ledger.client("cloudwatch").put_metric_data(Namespace="AWS/Kinesis", MetricData=data)
        assert ("long-replay" in codes(team.plan()["orders"])) == is_ours


def printed_replays(result):
    return [
        shlex.split(line.split("`")[1])[1:] for line in result.stdout.splitlines() if "To send them" in line
    ]


def test_the_revert_of_a_filter_prints_the_replay_that_fills_its_gap(team, ledger):
    source = ledger.stream("in")
    spec = deployed(team, ledger, source, "TRIM_HORIZON")
    team.write("orders", **spec, filters=PAID)
    team.commit()
    team.apply()
    ledger.send(source, 3)
    ledger.run(600)
    team.write("orders", **spec)
    team.commit()

    [command] = printed_replays(team.apply())
    ledger.run(60)
    assert team.run(*command, "--yes").exit_code == 0

    assert [len(entry.deliveries) for entry in ledger.entries().values()] == [1, 1, 1]


def test_apply_asks_before_a_table_pipe_that_ran_starts_afresh_and_prints_the_replay(team, ledger):
    source = ledger.table("items")
    deployed(team, ledger, source)
    ledger.send(source)
    ledger.run(120)
    team.in_console("delete", "orders")
    ledger.run(600)
    ledger.send(source)

    assert team.plan()["orders"]["blocked"] == "position-lost"
    [command] = printed_replays(approving_all(team))
    ledger.run(180)
    assert team.run(*command, "--yes").exit_code == 0

    assert set(ledger.fates().values()) == {DELIVERED}


def test_without_the_right_to_a_check_it_goes_ahead_and_names_the_call(team, ledger):
    ledger.sandbox.fail("monitoring:GetMetricData", "AccessDenied", times=None)
    team.write("orders", source={"arn": ledger.stream("in"), "startingPosition": "LATEST"})
    planned = team.plan()["orders"]
    [skipped] = (each["message"] for each in planned["warnings"] if each["code"] == "check-skipped")
    assert (planned["blocked"], "AWS denied GetMetricData" in skipped) == (None, True)


@pytest.mark.parametrize(("failures", "exit_code"), [(4, 0), (None, 1)])
def test_apply_tries_for_a_while_to_read_a_fact(team, ledger, failures, exit_code):
    ledger.sandbox.fail("monitoring:GetMetricData", "InternalException", times=failures)
    team.write("orders", source={"arn": ledger.stream("in"), "startingPosition": "LATEST"})
    team.apply(exit_code=exit_code)
    assert (team.live("orders") is None) == bool(exit_code)


def test_a_pipe_waits_for_its_queue_and_calls_for_a_person_only_later(team, ledger):
    spec = deployed(team, ledger, ledger.stream("in"))
    team.write("orders", **spec | {"target": {"arn": arn("sqs", "later")}})
    team.commit()
    running = team.following()

    running.settle()
    assert (running.pipe("orders").blocked.code, running.pipe("orders").status) == (
        "cannot-deliver",
        "pending",
    )
    running.settle(after=16 * 60)
    assert running.pipe("orders").status == "blocked"
    ledger.target("later")
    running.settle(after=30)
    assert running.pipe("orders").status == "synced"


def test_a_second_rename_does_not_go_back_to_where_the_first_name_stopped(team, ledger):
    spec = deployed(team, ledger, ledger.stream("in"))
    for old, new in (("orders", "second"), ("second", "third")):
        ledger.run(3 * 3600, step=3600)
        team.remove(old)
        team.write(new, **spec)
        approving_all(team)

    start = team.live("third")["SourceParameters"]["KinesisStreamParameters"]["StartingPositionTimestamp"]
    assert ledger.clock.now() - start.timestamp() < 20 * 60


def test_a_rename_deletes_the_old_pipe_only_once_the_new_one_has_its_start(team, ledger):
    spec = deployed(team, ledger, ledger.stream("in"))
    team.write("orders", state="absent")
    team.write("renamed", **spec)
    ledger.sandbox.fail("CreatePipe", "AccessDeniedException", times=None)

    team.apply(*(f"--approve={token}" for token in team.tokens()), exit_code=1)

    assert team.state("orders") == "RUNNING"
