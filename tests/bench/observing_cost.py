#!/usr/bin/env python3
"""Measures what observing and judging cost at a usual size and at ten times that.

Exits 1 if a cost grows faster than the work, or passes its limit.
"""

import base64
import json
import os
import sys
from functools import partial

from bench import IDLE, Bench, kube, main, report, write_all

ONCE = "iterations = 1\nsettle = { quiet = '0s', timeout = '1ms' }\n"
WARN = "on_anomaly = { default = 'warn' }\n"


def add_large_definition(client: kube.Client, number: int) -> None:
    fields = {f"field{n}": {"type": "string", "description": "x" * 60} for n in range(5000)}
    schema = {"openAPIV3Schema": {"type": "object", "properties": fields}}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"plural": f"large{number}s", "kind": f"Large{number}"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definition = {"metadata": {"name": f"large{number}s.example.com"}, "spec": spec}
    client.create(kube.path("apiextensions.k8s.io/v1", "customresourcedefinitions"), definition)


def orphans(bench: Bench) -> None:
    """Their owner's kind has no CRD, so the garbage collector leaves them."""
    owner = {"apiVersion": "example.com/v1", "kind": "Gone", "name": "gone", "uid": "1"}
    seconds = []
    with bench.cluster() as cluster:
        write_all(range(10), add_large_definition)
        for count in (20, 200):
            metadata = {"generateName": "orphan-", "ownerReferences": [owner]}
            item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
            manifest = bench.folder / "orphans.json"
            manifest.write_text(json.dumps(item) * count)
            up = f"up = {{ run = ['kubectl', 'create', '-f', {json.dumps(str(manifest))}] }}\n"
            ran = bench.run(f"{ONCE}{WARN}{up}down = {{ run = 'true' }}\n{cluster}")
            found = [event["finding"]["type"] for event in ran.events("found")]
            if found.count("leftover") != count:
                sys.exit(f"{count} orphans gave the findings {found}")
            seconds.append(ran.times("found")[0] - ran.times("phase_ended", "down")[0])
    figure = f"{seconds[0]:.2f} s and {seconds[1]:.2f} s from down to the first finding"
    report("20 and 200 orphans beside ten CRDs of 500 KB", figure, seconds[1] < seconds[0] + 0.5)


def add_release(release: str, client: kube.Client, number: int) -> None:
    secret = {
        "metadata": {"name": f"sh.helm.release.v1.app.v{number}", "labels": {"owner": "helm"}},
        "type": "helm.sh/release.v1",
        "stringData": {"release": release},
    }
    client.create(kube.path("v1", "secrets", "default"), secret)


def helm_releases(bench: Bench) -> None:
    release, peaks = base64.b64encode(os.urandom(750_000)).decode(), []
    with bench.cluster() as cluster:
        for numbers in (range(10), range(10, 100)):
            write_all(numbers, partial(add_release, release))
            peaks.append(bench.run(f"{ONCE}{IDLE}{cluster}").peak_mb)
    figure = f"{peaks[0]:.0f} MB and {peaks[1]:.0f} MB"
    report("10 and 100 Helm releases of 1 MB", figure, peaks[1] < 100)


def probe_output(bench: Bench) -> None:
    """Each listing gains one line, or is new from its first line to its last."""
    for what, before in (("one line leaks", "seq {count}"), ("all of them leak", "true")):
        runs, sizes = [], []
        for count in (400_000, 4_000_000):
            listing = f"if [ -e leaked ]; then seq 0 {count}; else {before.format(count=count)}; fi"
            probe = f"probe = [{{ name = 'p', run = '{listing}' }}]\n"
            phases = "up = { run = 'touch leaked' }\ndown = { run = 'true' }\n"
            runs.append(bench.run(f"{ONCE}{probe}{phases}", code=1))
            sizes.append(f"{runs[-1].seconds:.1f} s, {runs[-1].peak_mb:.0f} MB")
        holds = runs[1].seconds < 15 * runs[0].seconds and runs[1].peak_mb < 400
        report(f"a probe's 2.7 MB and 31 MB of lines; {what}", " and ".join(sizes), holds)


def long_line(bench: Bench) -> None:
    sizes = []
    for length in (2_000_000, 20_000_000):
        line = f"[ ! -e leaked ] || head -c {length} /dev/zero | tr -c x x"
        phases = "up = { run = 'touch leaked' }\ndown = { run = 'true' }\n"
        ran = bench.run(f"{ONCE}probe = [{{ name = 'p', run = '{line}' }}]\n{phases}", code=1)
        sizes.append(sum(file.stat().st_size for file in ran.out.rglob("*") if file.is_file()))
    figure = f"{sizes[0] / 1e3:.0f} KB and {sizes[1] / 1e3:.0f} KB in the run directory"
    report("a probe's line of 2 MB and of 20 MB", figure, max(sizes) < 500_000)


if __name__ == "__main__":
    main(__doc__, [orphans, helm_releases, probe_output, long_line])
