"""Measures how much sooner `hunt` reaches reference failures A, B and D than the plain loop does.

Usage: hunt.py SOAKLOOP [--seeds N] [--jobs N] [--only a|b|d]
"""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

REFERENCE = Path(__file__).resolve().parents[2] / "scenarios/reference"
FOLDERS = {"a": "a-daemonset", "b": "b-recreated-child", "d": "d-vanishing-owner"}
# What a failure must have for it to be the reference failure, and no other.
MARKS = {"a": "failed:down", "b": "leftover:main/Machine", "d": "timeout:test"}


@dataclass
class Outcome:
    """How far a run got, and whether that was to the failure."""

    failed: bool
    iterations: int
    seconds: float
    result: dict[str, Any]


def run(soakloop: Path, case: str, out: Path, *arguments: object) -> Outcome:
    command = [str(soakloop), *map(str, arguments), "--out", str(out)]
    if case == "b":
        command = [str(REFERENCE / "scratch-podman.sh"), f"{out}-podman", *command]
    subprocess.run(command, capture_output=True, check=False)
    result = json.loads((out / "result.json").read_text())
    hits = [f["iteration"] for f in result["findings"] if f["signature"].startswith(MARKS[case])]
    last = result["iterations"][min(hits, default=0) - 1]
    began = datetime.fromisoformat(last["started_at"]) - datetime.fromisoformat(
        result["started_at"]
    )
    return Outcome(bool(hits), last["number"], began.total_seconds() + last["seconds"], result)


def median(outcomes: list[Outcome]) -> str:
    """A run that never failed counts as its length, so the median may be only a lower bound."""
    bound = "over " if 2 * sum(outcome.failed for outcome in outcomes) <= len(outcomes) else ""
    iterations = statistics.median(outcome.iterations for outcome in outcomes)
    seconds = statistics.median(outcome.seconds for outcome in outcomes)
    failed = sum(outcome.failed for outcome in outcomes)
    return f"{bound}{iterations:g} iterations, {bound}{seconds:.0f} s ({failed} of {len(outcomes)} failed)"


def measure(soakloop: Path, case: str, seeds: range, jobs: int, work: Path) -> None:
    scenario, abort = REFERENCE / FOLDERS[case] / "soak.toml", "--on-anomaly=abort"

    def hunt(seed: int) -> Outcome:
        return run(
            soakloop, case, work / f"hunt-{seed}", "hunt", scenario, f"--seed={seed}", "--trials=2"
        )

    def repeat(seed: int) -> Outcome:
        repro = work / f"hunt-{seed}/repro.toml"
        return run(soakloop, case, work / f"repro-{seed}", "run", repro, "--iterations=1", abort)

    def plain(seed: int) -> Outcome:
        limit = f"--iterations={10 * math.ceil(statistics.median(h.iterations for h in hunts))}"
        return run(soakloop, case, work / f"plain-{seed}", "run", scenario, limit, abort)

    with ThreadPoolExecutor(jobs) as pool:
        hunts = list(pool.map(hunt, seeds))
        found = [
            seed for seed, outcome in zip(seeds, hunts, strict=True) if outcome.result["repro"]
        ]
        repeats = list(pool.map(repeat, found))
        plains = list(pool.map(plain, seeds))
    rates = [outcome.result["repro"]["rate"] for outcome in hunts if outcome.result["repro"]]
    hits = sum(rate["hits"] for rate in rates) + sum(outcome.failed for outcome in repeats)
    trials = sum(rate["trials"] for rate in rates) + len(repeats)
    print(f"{case.upper()}  hunt   {median(hunts)}  {[outcome.iterations for outcome in hunts]}")
    print(f"   plain  {median(plains)}  {[outcome.iterations for outcome in plains]}")
    print(
        f"   repro  {hits} of {trials}; by `run`, {sum(r.failed for r in repeats)} of {len(repeats)}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("soakloop", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", choices=FOLDERS)
    flags = parser.parse_args()
    for case in [flags.only] if flags.only else FOLDERS:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work:
            measure(
                flags.soakloop.resolve(), case, range(1, flags.seeds + 1), flags.jobs, Path(work)
            )


if __name__ == "__main__":
    main()
