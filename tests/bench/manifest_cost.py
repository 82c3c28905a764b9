#!/usr/bin/env python3
"""Measures the time and memory that reading a large manifest takes, and exits 1 past a target."""

import itertools
import json

from bench import Bench, main, report

HEAD = "apiVersion: example.com/v1\nkind: Row\nmetadata: {name: row}\n"
SMALL = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: b, c: d}}"
AS_JSON = json.dumps({"apiVersion": "v1", "kind": "Row", "metadata": {"name": "a"}, "a": [{}] * 50})

# What a file begins with, what is repeated, and what it ends with.
SHAPES = {
    "documents": ("", f"---\n{SMALL}\n", ""),
    "dense": ("", f"---\n{HEAD}spec: [{'{a: 1},' * 20_000}]\n", ""),
    "list": ("apiVersion: v1\nkind: List\nitems:\n", f"- {SMALL}\n", ""),
    "json": ('{"kind": "List", "items": [', f"{AS_JSON},", f"{AS_JSON}]}}"),
    "oversized": (f"{HEAD}spec:\n", "- a: 1\n", ""),
}
SIZES_MB = (5.8, 58)
IDLE_MB = 60
MOST_MB_FOR_EACH_MB = 10


def measure(bench: Bench, cluster: str, shape: str, size_mb: float) -> None:
    """A mistake in a last file ends the step when all is read and nothing is sent."""
    first, repeated, last = SHAPES[shape]
    large, mistake = bench.folder / "large.yaml", bench.folder / "mistake.yaml"
    with large.open("w") as file:
        file.write(first)
        file.writelines(repeated for _ in range(int(size_mb * 1e6) // len(repeated)))
        file.write(last)
    mistake.write_text("kind: Row")
    paths = json.dumps([str(large), str(mistake)])
    rest = "down.run = 'true'\nsettle.quiet = '0s'\non_anomaly.default = 'warn'\n"
    ran = bench.run(f"iterations = 1\n{cluster}up.apply = {paths}\n{rest}")
    result = json.loads((ran.out / "result.json").read_text())
    seconds = result["iterations"][0]["phases"][0]["seconds"]
    expected = "larger than 4 MiB" if shape == "oversized" else "mistake.yaml"
    holds = ran.peak_mb < IDLE_MB + MOST_MB_FOR_EACH_MB * size_mb
    holds = holds and expected in result["findings"][0]["message"]
    report(f"{shape}, {size_mb} MB", f"{seconds:.1f} s, {ran.peak_mb:.0f} MB", holds)


def manifests(bench: Bench) -> None:
    with bench.cluster() as cluster:
        for shape, size in itertools.product(SHAPES, SIZES_MB):
            measure(bench, cluster, shape, size)


if __name__ == "__main__":
    main(__doc__, [manifests])
