#!/usr/bin/env python3
"""Times freezing and capturing 10,000 objects against one kubectl sweep over them.

Usage: tests/bench/capture.py target/release/soakloop
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scenarios/reference"))

import kube

OBJECTS = 10_000
ROUNDS = 5
WRITERS = 4

# The outer run only provides the cluster, and kubectl. Its `up` is this script again.
OUTER = "[cluster]\nembedded = true\n[up]\nrun = {}\n[down]\nrun = 'true'\n"
INNER = "[cluster]\nkubeconfig = {}\nlock = true\n[up]\nrun = 'false'\n[down]\nrun = 'true'\n"


def fill(writer: int) -> None:
    client = kube.Client("benchmark")
    for number in range(writer, OBJECTS, WRITERS):
        item = {"metadata": {"name": f"c{number}"}, "data": {"value": os.urandom(512).hex()}}
        client.create(kube.path("v1", "configmaps", "default"), item)


def sweep() -> float:
    began = time.monotonic()
    listing = ["kubectl", "api-resources", "--verbs=list", "-o", "name"]
    kinds = ",".join(subprocess.check_output(listing, text=True).split())
    get = ["kubectl", "get", kinds, "-A", "-o", "json"]
    subprocess.run(get, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def freeze(soakloop: str, out: Path) -> float:
    """The time from the failed phase's end to the command's exit, with lock and bundle in place."""
    run = [soakloop, "run", "inner.toml", "--out", str(out)]
    ran = subprocess.run(run, capture_output=True, check=False)
    exited = time.time()
    entries = [json.loads(line) for line in (out / "journal.jsonl").read_text().splitlines()]
    first = {entry["event"]: entry for entry in reversed(entries)}
    if ran.returncode != 1 or not first["frozen"]["locked"] or "bundle_written" not in first:
        sys.exit(f"the run did not freeze and capture:\n{ran.stdout.decode()}")
    subprocess.run([soakloop, "stop", out], check=True, stdout=subprocess.DEVNULL)
    return exited - datetime.fromisoformat(first["found"]["at"]).timestamp()


def measure(soakloop: str) -> None:
    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(fill, range(WRITERS)))
    Path("inner.toml").write_text(INNER.format(json.dumps(os.environ["KUBECONFIG"])))
    rounds = [(sweep(), freeze(soakloop, Path(f"inner-{n}"))) for n in range(ROUNDS)]
    lines = [
        f"{name}: median {statistics.median(times):.2f} s, {min(times):.2f} to {max(times):.2f}\n"
        for name, times in zip(["kubectl sweep", "freeze and capture"], zip(*rounds), strict=True)
    ]
    Path("figures").write_text("".join(lines))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    soakloop = str(Path(sys.argv[1]).resolve())
    if os.environ.get("SOAKLOOP_PHASE") == "up":
        measure(soakloop)
        return
    with tempfile.TemporaryDirectory() as folder:
        again = json.dumps([sys.executable, str(Path(__file__).resolve()), soakloop])
        allow = "[[allow]]\nkind = 'ConfigMap'\n"
        Path(folder, "outer.toml").write_text(OUTER.format(again) + allow)
        run = [soakloop, "run", "outer.toml", "--iterations=1", "--on-anomaly=abort"]
        subprocess.run(run, cwd=folder, stdout=sys.stderr, check=True)
        print(Path(folder, "figures").read_text(), end="")


if __name__ == "__main__":
    main()
