"""`pipectl replay`, judged by what arrives."""

import itertools
import json
import shlex
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from pipectl.model.clock import time_text
from pipectl.model.replay_command import replay_command
from pipectl.sandbox.errors import ApiError
from support.ledger import DELIVERED, FILTERED, number_in
from support.proxy import with_body

STREAMS = ["kinesis", "dynamodb"]
SEND, HOUR = "sqs:SendMessageBatch", 3600
ON_THE_TESTS_CLOCK = (
    "import sys; from pipectl.cli.main import main; from support.clock import FakeClock;"
    "main(sys.argv[2:], obj=FakeClock(float(sys.argv[1])))"
)


def missed(shop, kind="kinesis", count=12, **spec):
    """Events that the pipe's filter dropped, and the command that sends them, now that it has none."""
    shop.open(kind, **spec)
    shop.change(filters=shop.only("none"))
    start = shop.clock.now()
    numbers = shop.flow(count, kind="paid")
    shop.change(filters=None)
    return numbers, ["replay", "orders", "--from", time_text(start), "--yes"]


def arrivals(shop):
    return list(map(number_in, shop.ledger.bodies(shop.out)))


def stop_at_a_send(shop, command, number, how):
    """Runs it in a process of its own, which gets the signal while that send is on its way."""
    sends = itertools.count(1)
    words = [sys.executable, "-c", ON_THE_TESTS_CLOCK, str(shop.clock.now()), "-C", shop.root, *command]
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def before(call):
        shop.clock.sleep(0.25)  # or the sandbox's limit on reads would never lift
        if call.operation == SEND and next(sends) == number:
            process.send_signal(how)

    shop.ledger.sandbox.on_call = before
    with subprocess.Popen(words, cwd=Path(__file__).parents[1], stderr=subprocess.PIPE, text=True) as process:
        errors = process.communicate(timeout=100)[1]
    shop.ledger.sandbox.on_call = None
    return process.returncode, errors


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("kind", STREAMS)
def test_a_bad_filter_its_revert_and_the_replay_deliver_every_event(shop, kind, is_killed):
    shop.open(kind, shards=2)
    shop.change(filters=shop.only("paid", "refunded"))
    start, wanted, unwanted = shop.clock.now(), shop.flow(3, kind="paid"), []
    shop.change(filters=shop.only("paid"))
    bad, dropped = shop.commit(), []
    for reshard in (shop.ledger.split, shop.ledger.merge if kind == "kinesis" else shop.ledger.split, id):
        dropped += shop.ledger.send(shop.source, 12, kind="refunded")
        unwanted += shop.ledger.send(shop.source, 2, kind="test")
        wanted += shop.flow(2, kind="paid")
        reshard(shop.source)
    shop.change(filters=shop.only("paid", "refunded"))
    assert shop.ledger.numbers(DELIVERED) == wanted
    shop.ledger.sandbox.calls.clear()

    command = [*shlex.split(replay_command("orders", "default", start, dropped_by=bad))[1:], "--yes"]
    if is_killed:
        assert stop_at_a_send(shop, command, 6, signal.SIGKILL)[0] == -signal.SIGKILL
    result = shop.json(*command)

    assert (result["toSend"] < len(dropped)) == is_killed
    assert (shop.ledger.numbers(DELIVERED), shop.ledger.numbers(FILTERED)) == (
        sorted(wanted + dropped),
        unwanted,
    )
    twice = [number for number, entry in shop.ledger.entries().items() if entry.deliveries[1:]]
    assert set(twice) <= set(dropped)
    assert len(twice) <= 20 * is_killed  # one batch for each of four shards
    assert shop.ledger.sandbox.writes == []
    assert shop.json(*command, "--dry-run")["toSend"] == len(dropped)


def test_after_ctrl_c_the_same_command_goes_on_and_repeats_nothing(shop):
    numbers, command = missed(shop, count=200)
    status, errors = stop_at_a_send(shop, command, 2, signal.SIGINT)
    assert (status, "Run the same command" in errors) == (1, True)
    assert shop.json(*command, "--dry-run", "--restart")["toSend"] == 200
    shop.ledger.send(shop.source)  # after the end of the first run's span
    assert "goes on from an earlier run" in shop.run(*command).stdout
    assert arrivals(shop) == numbers


def test_each_key_keeps_its_order_across_splits_and_merges(shop):
    shop.open("kinesis", shards=2)
    start = time_text(shop.clock.now())
    for reshard in (shop.ledger.split, shop.ledger.merge, shop.ledger.merge, shop.ledger.split, id):
        for customer in "abcdef":
            shop.ledger.send(shop.source, 7, customer=customer)
        reshard(shop.source)
    shop.ledger.move()
    by_the_pipe = arrivals(shop)
    shop.sqs.purge_queue(QueueUrl="out")
    assert shop.json("replay", "orders", "--from", start, "--yes")["delivered"] == 210
    entries = shop.ledger.entries()
    for order, customer in itertools.product((by_the_pipe, arrivals(shop)), "abcdef"):
        its = [number for number, entry in entries.items() if entry.fields["customer"] == customer]
        assert [number for number in order if number in its] == its


@pytest.mark.parametrize("kind", STREAMS)
def test_it_sends_just_the_span_in_the_pipes_own_form_through_empty_pages(shop, kind):
    shop.open(kind, enrichment={"arn": shop.ledger.function("enrich", lambda batch: batch)})
    shop.flow(2)
    start, inside, end = time_text(shop.clock.now()), shop.flow(12), time_text(shop.clock.now() - 1)
    shop.flow(2)
    by_the_pipe = shop.ledger.bodies(shop.out)
    settings = shop.ledger.sandbox.settings
    settings.event_switches = replace(settings.event_switches, reads_give_empty_pages=True)
    shop.json("replay", "orders", "--from", start, "--to", end, "--yes")
    assert arrivals(shop)[16:] == inside
    assert list(map(json.loads, shop.ledger.bodies(shop.out)[16:])) == list(
        map(json.loads, by_the_pipe[2:14])
    )


def test_it_counts_and_asks_before_it_sends(shop):
    _, command = missed(shop)
    asked = shop.run(*command[:-1])
    assert "will send 12 records" in asked.stdout
    assert "already arrived will arrive again" in asked.stdout
    assert (asked.exit_code, "Pass --yes" in asked.stderr, arrivals(shop)) == (1, True, [])


def test_it_batches_as_the_pipe_would_and_keeps_to_the_rate(shop):
    numbers, command = missed(shop, count=23)
    shop.json(*command)
    sizes = [len(c.parameters["Entries"]) for c in shop.ledger.sandbox.calls if c.operation == SEND]
    assert sizes == [5, 5, 5, 5, 3]
    shop.ledger.sandbox.calls.clear()
    shop.json(*command, "--rate", "2")
    times = [call.time for call in shop.ledger.sandbox.calls if call.operation == SEND]
    assert times[-1] - times[0] == 11
    assert arrivals(shop) == numbers * 2


def test_a_slow_target_outlasts_an_iterator_and_large_records_fit_their_batch(shop):
    shop.open("kinesis")
    start = time_text(shop.clock.now())
    numbers = [n for _ in range(6) for n in shop.ledger.send(shop.source, padding="x" * 300_000)]
    shop.ledger.sandbox.on_call = lambda call: call.operation == SEND and shop.clock.sleep(301)
    assert shop.json("replay", "orders", "--from", start, "--yes")["delivered"] == 6
    assert arrivals(shop) == numbers
    assert "ExpiredIteratorException" in [call.error for call in shop.reads()]


def test_it_leaves_the_pipe_its_share_and_backs_off(shop):
    numbers, command = missed(shop, count=40)
    shop.ledger.sandbox.fail("kinesis:GetRecords", "ProvisionedThroughputExceededException", times=2)
    shop.json(*command)
    pauses = [later.time - earlier.time for earlier, later in itertools.pairwise(shop.reads())]
    assert (pauses[:2], min(pauses), arrivals(shop)) == ([2, 4], 1, numbers)


def test_a_refusal_is_not_a_delivery_and_the_replay_goes_on_from_it(shop, proxy):
    numbers, command = missed(shop)
    answers = itertools.count()
    refusal = {"Failed": [{"Id": "0", "Code": "KMSDisabled"}]}
    proxy(shop.ledger.sandbox, "SendMessageBatch", lambda a: with_body(a, refusal) if next(answers) else a)
    result = shop.json(*command, exit_code=1)
    assert (result["delivered"], "did not take it" in result["error"]) == (5, True)
    proxy(shop.ledger.sandbox, "nothing", None)
    assert shop.json(*command)["delivered"] == 7
    assert shop.ledger.numbers(DELIVERED) == numbers


@pytest.mark.parametrize("is_named", [True, False])
def test_a_poison_record_stops_it_unless_it_may_be_discarded(shop, is_named):
    def take(batch):
        poison = [{"itemIdentifier": item["eventID"]} for item in batch if number_in(item) == 7]
        if poison and not is_named:
            raise RuntimeError("cannot parse")
        return {"batchItemFailures": poison}

    numbers, command = missed(shop, target={"arn": shop.ledger.function("take", take, is_target=True)})
    assert "--discard" in shop.json(*command, exit_code=1)["error"]
    result = shop.json(*command, "--discard", exit_code=1)
    assert (result["failed"], result["error"]) == (1, None)
    assert shop.ledger.numbers(DELIVERED) == [number for number in numbers if number != 7]


def test_discard_does_not_go_past_an_outage_or_a_denial(shop):
    numbers, command = missed(shop)
    for error, said in (("InternalFailure", "AWS failed"), ("AccessDenied", "pipectl iam --replay orders")):
        shop.ledger.sandbox.fail(SEND, error, times=None)
        assert said in shop.json(*command, "--discard", exit_code=1)["error"]
        shop.ledger.sandbox.clear_faults()
    shop.json(*command)
    assert arrivals(shop) == numbers


def test_discard_loses_nothing_to_a_target_that_fails_every_record(shop):
    numbers, command = missed(shop)
    shop.ledger.sandbox.fail(SEND, "KmsDisabled", times=None)
    assert "failed in a row" in shop.json(*command, "--discard", exit_code=1)["error"]
    shop.ledger.sandbox.clear_faults()
    shop.json(*command)
    assert arrivals(shop) == numbers


def test_what_went_to_a_bus_that_was_gone_is_sent_again(shop):
    events = shop.ledger.client("events")
    _, command = missed(shop, target={"arn": events.create_event_bus(Name="bus")["EventBusArn"]})
    shop.ledger.sandbox.on_call = lambda c: (
        c.operation == "events:PutEvents" and events.delete_event_bus(Name="bus")
    )
    assert shop.json(*command, exit_code=1)["delivered"] == 0
    shop.ledger.sandbox.on_call = None
    events.create_event_bus(Name="bus")
    assert shop.json(*command)["delivered"] == 12


def test_a_record_that_the_target_would_refuse_is_named_and_not_sent(shop):
    _, command = missed(shop, count=2)
    good = shop.ledger.send(shop.source, group="a")
    fifo = shop.ledger.target("out.fifo", FifoQueue="true", ContentBasedDeduplication="true")
    shop.change(target={"arn": fifo, "messageGroupId": "$.data.group"})
    result = shop.run(*command)
    assert (result.exit_code, "2 would be refused" in result.stdout) == (1, True)
    assert list(map(number_in, shop.ledger.bodies(fifo))) == good


@pytest.mark.parametrize("kind", STREAMS)
def test_a_span_that_retention_has_cut_is_refused_unless_what_is_left_will_do(shop, kind):
    _, command = missed(shop, kind)
    end = time_text(shop.clock.now())
    shop.clock.sleep(25 * HOUR)
    left = shop.ledger.send(shop.source, 2)
    assert "--allow-partial" in shop.run(*command).stderr
    assert "Nothing of this span" in shop.run(*command, "--to", end, "--allow-partial").stderr
    shop.json(*command, "--allow-partial")
    assert arrivals(shop) == left


@pytest.mark.parametrize("kind", STREAMS)
def test_records_that_expire_before_their_turn_are_told(shop, kind):
    _, command = missed(shop, kind)
    iterators = itertools.count()
    shop.ledger.sandbox.on_call = lambda call: (
        call.operation.endswith("GetShardIterator") and next(iterators) == 1 and shop.clock.sleep(24 * HOUR)
    )
    result = shop.json(*command, exit_code=1)
    assert (result["expired"], result["delivered"]) == (result["toSend"], 0)


def test_a_table_is_read_from_its_oldest_record_where_a_time_is_refused(shop):
    def refuse_a_time(call):
        if call.parameters.get("ShardIteratorType") == "AT_TIMESTAMP":
            raise ApiError("ValidationException", "Member must satisfy enum value set")

    numbers, command = missed(shop, "dynamodb")
    shop.ledger.sandbox.on_call = refuse_a_time
    shop.json(*command)
    assert arrivals(shop) == numbers


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--from", "2027-01-15T07:00"], "has no time zone"),
        (["--from", "2027-01-15"], "has no time zone"),
        (["--from", "yesterday"], "is not a time"),
        (["--from", "2031-01-01T00:00Z"], "in the future"),
        (["--from", "2027-01-15T07:00Z", "--to", "2031-01-01T00:00Z"], "in the future"),
        (["--from", "2027-01-15T07:00Z", "--to", "2027-01-15T07:30+01:00"], "later than --from"),
        (["--from", "2027-01-15T07:00Z", "--dropped-by", "nowhere"], "has the commit nowhere"),
        (["--from", "2027-01-15T07:00Z", "--dropped-by", "HEAD"], "has no filters at HEAD"),
    ],
)
def test_bad_input_gets_a_clear_message(shop, flags, said):
    shop.open("kinesis")
    shop.commit()
    result = shop.run("replay", "orders", "--yes", *flags)
    assert (result.exit_code, said in result.stderr, shop.reads()) == (1, True, [])


def test_a_filter_that_is_not_yet_reverted_is_pointed_out(shop):
    _, command = missed(shop)
    shop.change(filters=shop.only("none"))
    assert "Has its revert been applied?" in shop.run(*command, "--dropped-by", shop.commit()).stdout


def test_a_queue_is_never_read(shop):
    shop.open("sqs")
    assert "dlq redrive" in shop.run("replay", "orders", "--from", "2027-01-15T07:00Z").stderr
    assert "sqs:ReceiveMessage" not in [call.operation for call in shop.ledger.sandbox.calls]


def test_the_same_replay_does_not_run_twice_at_once(shop):
    numbers, command = missed(shop, count=2)
    errors = []
    shop.ledger.sandbox.on_call = lambda call: (
        call.operation == SEND
        and errors.append(
            subprocess.run(
                [sys.executable, "-c", ON_THE_TESTS_CLOCK, str(shop.clock.now()), "-C", shop.root, *command],
                cwd=Path(__file__).parents[1],
                capture_output=True,
                text=True,
                check=False,
            ).stderr
        )
    )
    shop.json(*command)
    assert ("is running on this machine already" in errors[0], arrivals(shop)) == (True, numbers)
