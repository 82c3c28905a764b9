"""Measures how soon `hunt` finds the races, and how long whole hunts of references A, B and D take.

Usage: hunt.py SOAKLOOP races [--seeds N] [--jobs N] [--only NAME...]
       hunt.py SOAKLOOP references --against OTHER_SOAKLOOP [--seeds N] [--only NAME...]
"""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SCENARIOS = Path(__file__).resolve().parents[2] / "scenarios"
RACES = sorted(file.parent.name for file in SCENARIOS.glob("races/*/soak.toml"))
# What a failure's signature starts with if it is the reference failure, and no other.
REFERENCES = {
    "a-daemonset": "failed:down",
    "b-recreated-child": "leftover:main/Machine",
    "d-vanishing-owner": "timeout:test",
}


@dataclass
class Hunt:
    """One that has ended."""

    seconds: float
    result: dict[str, Any]

    def found_in(self, signature: str = "") -> float:
        """The first iteration with such an anomaly. Infinite if there is none."""
        anomalies = [it for it in self.result["findings"] if it["action"] != "warn"]
        hits = [it["iteration"] for it in anomalies if it["signature"].startswith(signature)]
        return float(min(hits, default=math.inf))

    def culprits(self) -> str:
        provocations = (self.result["repro"] or {}).get("provocations", [])
        return " and ".join(sorted(it.split()[0] for it in provocations)) or str(
            self.result["verdict"]
        )


def hunt(soakloop: Path, folder: Path, *flags: str) -> Hunt:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work:
        out = Path(work, "out")
        command = [str(soakloop), "hunt", str(folder / "soak.toml"), f"--out={out}", *flags]
        if (folder / "image.sh").exists():
            command = [str(SCENARIOS / "reference/scratch-podman.sh"), f"{work}/podman", *command]
        began = time.monotonic()
        subprocess.run(command, capture_output=True, check=False)
        return Hunt(time.monotonic() - began, json.loads((out / "result.json").read_text()))


def race(soakloop: Path, name: str, seeds: range, jobs: int) -> None:
    def one(seed: int) -> Hunt:
        return hunt(soakloop, SCENARIOS / "races" / name, f"--seed={seed}", "--trials=1")

    with ThreadPoolExecutor(jobs) as pool:
        hunts = list(pool.map(one, seeds))
    found = [it.found_in() for it in hunts]
    each = " ".join(f"{it:g}" for it in found)
    culprits = dict(Counter(it.culprits() for it in hunts))
    print(f"{name}: median iteration {statistics.median(found):g} ({each}); {culprits}", flush=True)


def reference(binaries: list[Path], name: str, seeds: range) -> None:
    """The binaries take turns, one hunt at a time."""
    folder, medians = SCENARIOS / "reference" / name, []
    turns = [[hunt(it, folder, f"--seed={seed}") for it in binaries] for seed in seeds]
    for binary, hunts in zip(binaries, zip(*turns, strict=True), strict=True):
        medians.append(statistics.median(it.seconds for it in hunts))
        for it in hunts:
            rate = (it.result["repro"] or {}).get("rate", {"hits": 0, "trials": 0})
            print(
                f"  {binary}: {it.seconds:.1f} s, found in {it.found_in(REFERENCES[name]):g},"
                f" {it.culprits()} reproduces {rate['hits']} of {rate['trials']}"
            )
    own, other = medians
    print(f"{name}: {own:.1f} s against {other:.1f} s, or {own / other:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("soakloop", type=Path)
    parser.add_argument("part", choices=["races", "references"])
    parser.add_argument("--against", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", choices=[*RACES, *REFERENCES], nargs="+")
    flags = parser.parse_args()
    soakloop, seeds = flags.soakloop.resolve(), range(1, flags.seeds + 1)
    if flags.part == "races":
        subprocess.run([SCENARIOS / "races/image.sh"], check=True)
        for name in flags.only or RACES:
            race(soakloop, name, seeds, flags.jobs)
    elif flags.against:
        for name in flags.only or REFERENCES:
            reference([soakloop, flags.against.resolve()], name, seeds)
    else:
        parser.error("references needs --against")


if __name__ == "__main__":
    main()
