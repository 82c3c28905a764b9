#!/usr/bin/env python3
"""Measures what a fresh start and a comparison cost, at a usual size and at ten times that.

Exits 1 if a cost grows faster than the work, or passes its limit.
"""

import json
import sys
from pathlib import Path
from statistics import median

from bench import Bench, Ran, main, report

SIZES = (200, 2000)


def creating(count: int) -> str:
    """A command that creates so many ConfigMaps."""
    script = f"""import sys; sys.path.insert(0, {str(Path(__file__).resolve().parent)!r})
from bench import add_config_map, write_all
write_all(range({count}), add_config_map)"""
    return json.dumps([sys.executable, "-c", script])


def pauses(ran: Ran) -> float:
    """The median time from the end of one iteration to the start of the next."""
    pairs = zip(ran.times("iteration_ended"), ran.times("iteration_started")[1:], strict=False)
    return median(start - end for end, start in pairs)


def leaking(count: int) -> str:
    return f"""iterations = 4
settle.quiet = '0s'
allow = [{{ kind = 'ConfigMap' }}]
up.run = {creating(count)}
down.run = 'true'
"""


def fresh_start(bench: Bench) -> None:
    cluster = "cluster = { embedded = true, fresh = true }"
    usual, large = (pauses(bench.run(leaking(count) + cluster)) for count in SIZES)
    figure = f"{usual:.2f} s and {large:.2f} s"
    report("putting back 200 and 2,000 objects", figure, usual < 1 and large < 10 * usual)


def comparison(bench: Bench) -> None:
    """Each ConfigMap has a random value, so each pair is compared field by field."""
    seconds = []
    for count in SIZES:
        upgrade = f"upgrade.from.run = {creating(count)}\nupgrade.to.run = 'true'\n"
        ran = bench.run(f"{leaking(count)}{upgrade}cluster.embedded = true")
        if ran.events("found"):
            sys.exit("a random value was taken for a difference")
        seconds.append(ran.times("phase_started", "down")[-1] - ran.times("phase_ended", "up")[-1])
    figure = f"{seconds[0]:.2f} s and {seconds[1]:.2f} s, with 1 s of holding still"
    report("comparing 200 and 2,000 objects", figure, seconds[1] < 10 * seconds[0])


if __name__ == "__main__":
    main(__doc__, [fresh_start, comparison])
