"""Plays many histories, and shrinks each kind of breach to a few steps. `make simulate` runs it."""

import argparse
import gc
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations, takewhile
from pathlib import Path

from pipectl.model.codes import codes_of
from simulation.drawing import FEATURES, draw
from simulation.judge import Breach
from simulation.promises import Promise
from simulation.without import without
from simulation.world import play

_MOST_SHRUNK = 8


def outcome(history, code=None):
    """The breaches, and how often each thing was reached."""
    # pipectl forks to load manifests unless a second thread runs, and a fork is not ours to schedule.
    ended = threading.Event()
    threading.Thread(target=ended.wait, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder, without(code):
        world = play(history, folder)
    ended.set()
    return world


def _one(seed, steps, code):
    features, history = draw(seed, steps)
    try:
        world = outcome(history, code)
        breaches = world.judge.breaches
        if code and breaches:  # What breaks with the rule on says nothing about the rule.
            anyway = {breach.cause for breach in outcome(history).judge.breaches}
            breaches = [breach for breach in breaches if breach.cause not in anyway]
    except Exception as error:  # A fault of the simulation's own must not cost the other histories.
        return seed, [Breach(Promise.SETTLES, f"could not be played: {error!r}", "")], {"played"}
    reached = {"played", *world.reached, *(f"pair {a} + {b}" for a, b in combinations(features, 2))}
    reached |= {
        " ".join(words[:3] if words[0] == "fault" else words[:2])
        for words in world.lines
        if words[0] in ("fault", "switch")
    }
    reached |= {
        f"fault {words[0]}"
        for words in world.lines
        if words[0] in ("crash", "transition-fails", "metrics", "lag")
    }
    return seed, breaches, reached


def shrunk(history, cause, code=None):
    """The fewest lines that still break the promise for this cause."""

    def still_breaks(lines):
        is_valid = "use roles" in lines or not any("role=managed" in line for line in lines)
        return is_valid and any(breach.cause == cause for breach in outcome(lines, code).judge.breaches)

    world = outcome(history, code)
    # The log has each step but the pauses, so the steps after the breach can be counted off.
    after = list(takewhile(lambda line: f"cause={cause!r}" not in line, reversed(world.log)))
    steps = [at for at, line in enumerate(history) if not line.startswith("wait")]
    later = sum(line.split()[1] == ">" for line in after)
    history = history[: steps[-later]] if later else history
    size = len(history) // 2
    while size:
        length, at = len(history), len(history) - size
        while at >= 0:
            shorter = history[:at] + history[at + size :]
            history = shorter if still_breaks(shorter) else history
            at = min(at, len(history)) - size
        size = size // 2 if size > 1 or len(history) == length else 1
    for index in range(len(history)):
        for simpler in _simpler(history[index]):
            if len(simpler) < len(history[index]) and still_breaks(
                [*history[:index], simpler, *history[index + 1 :]]
            ):
                history[index] = simpler
    return history


def _simpler(line):
    verb, _, rest = line.partition(" ")
    return [f"{verb} {part.strip()}" for part in rest.split(",")] if verb == "commit" else []


def _shrunk_seed(steps, code, found):
    seed, breach = found
    return shrunk(draw(seed, steps)[1], breach.cause, code)


def search(histories, seed, steps=40, code=None, workers=None):
    """By cause, the first seed and breach; how many histories had each; and how many reached each thing."""
    first, counts, reached = {}, Counter(), Counter()
    seeds = range(seed * 1_000_000, seed * 1_000_000 + histories)
    with ProcessPoolExecutor(workers) as pool:
        for each, breaches, things in pool.map(partial(_one, steps=steps, code=code), seeds, chunksize=4):
            reached.update(things)
            for breach in breaches:
                if first.setdefault(breach.cause, (each, breach))[0] == each:
                    print(f"History {each}: {breach.cause}", flush=True)
                counts[breach.cause] += 1
            if code and first:  # One breach shows that the rule is needed.
                pool.shutdown(cancel_futures=True)
                break
    return first, counts, reached


def _print_reach(reached):
    pairs = [f"pair {a} + {b}" for a, b in combinations(FEATURES, 2)]
    rules = [f"rule {code}" for code in codes_of("blocked")]
    print("In how many histories each was reached:")
    for kind in ("rule", "duty", "fault"):
        names = sorted({*(name for name in (*reached, *rules) if name.startswith(kind))})
        print(
            f"\n  {kind}: "
            + ", ".join(f"{name.removeprefix(kind).strip()} {reached[name]}" for name in names)
        )
    switches = [count for name, count in reached.items() if name.startswith("switch")]
    print(f"\n  switches: {len(switches)} were on, each at least {min(switches, default=0)} times")
    rarest = sorted(pairs, key=reached.__getitem__)[:5]
    print(
        f"\n  pairs of features: {sum(map(bool, map(reached.get, pairs)))} of {len(pairs)}. The rarest:",
        end=" ",
    )
    print(", ".join(f"{name.removeprefix('pair ')} {reached[name]}" for name in rarest))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--without", metavar="CODE", help="Switch off the rule with this code.")
    parser.add_argument("--shrink", type=int, default=_MOST_SHRUNK, help="How many breaches to shrink.")
    parser.add_argument("--only", default="", help="Shrink only the breaches whose cause matches this.")
    parser.add_argument(
        "--play", type=Path, metavar="FILE", help="Play this history, and print pipectl's log."
    )
    given = parser.parse_args()
    if given.without and given.without not in codes_of("blocked"):
        parser.error(f"No rule has the code {given.without}.")
    if given.play:
        world = outcome(given.play.read_text().splitlines(), given.without)
        print(*world.log, sep="\n")
        return int(bool(world.judge.breaches))
    began = time.monotonic()
    gc.set_threshold(50_000, 20)  # The default would take a good part of the time.
    first, counts, reached = search(given.histories, given.seed, given.steps, given.without)
    _print_reach(reached)
    print(f"\n{reached['played']:,} histories of {given.steps} steps took {time.monotonic() - began:.0f} s.")
    new = list(first.values())
    for cause, count in counts.most_common():
        print(
            "Broken",
            f"in {count}: {first[cause][1].promise}: {cause} (history {first[cause][0]})",
        )
    chosen = [found for found in new if found[1].detail and re.search(given.only, found[1].cause)][
        : given.shrink
    ]
    with ProcessPoolExecutor() as pool:
        shrinking = pool.map(partial(_shrunk_seed, given.steps, given.without), chosen)
        for (seed, breach), history in zip(chosen, shrinking, strict=True):
            print(f"\n{breach.promise}: {breach.cause} (history {seed})", *history, sep="\n    ", flush=True)
    return int(bool(new))


if __name__ == "__main__":
    sys.exit(main())
