import pytest

from support.team import arn, codes, queue, stream

FILTER = [{"body": {"a": [1]}}]


def topic(position, **fields):
    return {
        "arn": arn("kafka", "cluster/main/1"),
        "topicName": "orders",
        "startingPosition": position,
        **fields,
    }


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"source": stream("a")}, {"source": stream("a", "TRIM_HORIZON")}, ["position-resumed"]),
        ({"source": stream("a", "TRIM_HORIZON")}, {"source": stream("a")}, ["position-resumed"]),
        ({"source": topic("LATEST")}, {"source": topic("TRIM_HORIZON")}, ["position-replayed"]),
        ({"source": stream("a")}, {"source": stream("b")}, ["backlog-left", "position-lost"]),
        ({}, {"source": queue("other")}, ["backlog-left"]),
        (
            {"source": topic("TRIM_HORIZON", consumerGroupID="g")},
            {"source": topic("LATEST", consumerGroupID="g")},
            ["position-kept"],
        ),
        ({"source": topic("TRIM_HORIZON")}, {"source": topic("LATEST")}, ["position-lost"]),
        ({"source": stream("a")}, {"source": stream("a", batchSize=2)}, ["update-gap"]),
        ({"source": stream("a")}, {"source": stream("a"), "tags": {"a": "b"}}, []),
        ({"source": stream("a", "TRIM_HORIZON")}, {"source": stream("a", "TRIM_HORIZON", batchSize=2)}, []),
        ({}, {"filters": FILTER}, ["filter-deletes", "filter-narrows"]),
        ({"filters": FILTER}, {}, ["filter-widens"]),
        ({"filters": FILTER}, {"filters": FILTER, "source": queue("b")}, ["backlog-left", "filter-deletes"]),
        ({"filters": FILTER}, {"filters": FILTER, "description": "new"}, []),
        ({}, {"state": "stopped"}, ["backlog-retention"]),
        ({"source": stream("a")}, {"state": "absent"}, ["position-lost", "backlog-retention"]),
    ],
)
def test_a_plan_says_what_happens_to_events(team, before, after, expected):
    team.deploy("orders", **before)
    team.clock.sleep(3600)
    team.write("orders", **after)
    assert codes(team.plan()["orders"]) == expected


def test_a_pipe_too_new_for_metrics_is_replaced_from_where_it_began(team):
    team.deploy("orders", source=stream("a", "TRIM_HORIZON"))
    team.write("orders", source=stream("a"))
    assert codes(team.plan()["orders"]) == ["position-replayed"]


def test_retention_is_that_of_the_source(team):
    table = {"arn": arn("dynamodb", "table/t/stream/2026-01-01T00:00:00.000"), "startingPosition": "LATEST"}
    team.deploy("orders", source=table)
    team.write("orders", source=table, state="stopped")
    assert "keeps events for 24 hours" in team.run("plan").stdout


def test_a_second_reader_of_a_queue_is_pointed_out(team):
    team.in_console("create", "theirs")
    team.write("ours", source=queue("theirs-in"))
    assert codes(team.plan()["ours"]) == ["shared-queue"]


def test_cloudformations_tags_get_a_warning_even_with_no_change(team, sandbox):
    team.deploy("orders")
    sandbox.add_system_tags("orders", {"aws:cloudformation:stack-name": "shop"})
    assert codes(team.plan()["orders"]) == ["cloudformation-managed"]
    assert "stack shop" in team.run("plan").stdout
