#!/usr/bin/env python3
"""Measures soakloop's speed and memory beside their baselines, and exits 1 if a target is missed."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from bench import (
    IDLE,
    QUICK,
    REFERENCE,
    Bench,
    add_config_map,
    add_definition,
    main,
    report,
    sweep,
    write_all,
)

CLUSTER_MEMORY = Path(__file__).resolve().with_name("cluster_memory.py")
BASH_LOOP = """for i in $(seq 300); do for phase in up test down; do
began=$(date +%s.%N); timeout 60 sh -c true; ended=$(date +%s.%N); done; done"""


def idle_iterations(bench: Bench) -> None:
    ours, theirs = [], []
    for _ in range(3):
        ours.append(bench.run(f"iterations = 300\n{IDLE}test = {{ run = 'true' }}").seconds / 0.3)
        began = time.monotonic()
        subprocess.run(["bash", "-c", BASH_LOOP], check=True)
        theirs.append((time.monotonic() - began) / 0.3)
    figure = f"{median(ours):.1f} ms; the bash loop {median(theirs):.1f} ms"
    report("an iteration of three no-op phases", figure, median(ours) <= median(theirs))


def start_of(bench: Bench, keys: str) -> tuple[float, float]:
    """The median time from the start to the first `up`, and the megabytes that the cluster holds then."""
    gauge = (
        f"gauge = [{{ name = 'mb', run = {json.dumps([sys.executable, str(CLUSTER_MEMORY)])} }}]"
    )
    scenario = f"iterations = 1\n{IDLE}{gauge}\ncluster = {{ embedded = true, {keys} }}"
    # The first run fills the caches.
    runs = [bench.run(scenario) for _ in range(4)][1:]
    seconds = median(ran.times("phase_started", "up")[0] - ran.exited + ran.seconds for ran in runs)
    return seconds, median(ran.events("measured")[0]["gauges"]["mb"] for ran in runs)


def embedded_start(bench: Bench) -> None:
    seconds, held = start_of(bench, "nodes = 2")
    report("embedded cluster, start to first up", f"{seconds:.1f} s, {held:.0f} MB", seconds < 8)
    image = bench.folder / "image.tar"
    subprocess.run([REFERENCE / "pod-image.sh", image], check=True)
    keys = f"pods = 'real', network = false, images = [{json.dumps(str(image))}]"
    later, larger = start_of(bench, keys)
    figure = f"{later - seconds:.1f} s and {larger - held:.0f} MB"
    report("what a real node adds", figure, later - seconds <= 5 and larger - held <= 300)


def verdict(bench: Bench, cluster: str) -> tuple[float, float]:
    """The median time from the end of `down` to the verdict, and the run's peak memory."""
    ran = bench.run(f"iterations = 11\n{IDLE}{QUICK}{cluster}")
    pairs = zip(ran.times("phase_ended", "down"), ran.times("iteration_ended"), strict=True)
    return median(end - start for start, end in pairs), ran.peak_mb


def against_sweep(name: str, seconds: float, share: int) -> float:
    baseline = median(sweep() for _ in range(3))
    figure = f"{seconds:.3f} s, 1/{baseline / seconds:.1f} of the sweep's {baseline:.2f} s"
    report(name, figure, seconds <= baseline / share)
    return baseline


def capture(bench: Bench, cluster: str) -> float:
    ran = bench.run(f"up = {{ run = 'false' }}\ndown = {{ run = 'true' }}\n{cluster}", code=1)
    if not ran.events("frozen")[0]["locked"] or not ran.events("bundle_written"):
        sys.exit("the run did not lock and capture")
    return ran.exited - ran.times("found")[0]


def sizes(bench: Bench) -> None:
    with bench.cluster() as cluster:
        against_sweep("down to verdict, empty cluster", verdict(bench, cluster)[0], 4)
        write_all(range(10_000), add_config_map)
        seconds, peak = verdict(bench, cluster)
        baseline = against_sweep("down to verdict, 10,000 objects", seconds, 10)
        report("peak memory, 10,000 objects", f"{peak:.0f} MB", peak < 100)
        frozen = median(capture(bench, cluster) for _ in range(3))
        figure = f"{frozen:.2f} s; the sweep {baseline:.2f} s"
        report("freeze and capture, 10,000 objects", figure, frozen <= baseline)
        write_all(range(10_000, 100_000), add_config_map)
        write_all(range(300), add_definition)
        slower, larger = verdict(bench, cluster)
        figure = f"{slower:.2f} s ({slower / seconds:.1f} times), {larger:.0f} MB ({larger / peak:.1f} times)"
        report(
            "100,000 objects and 300 CRDs", figure, slower <= 10 * seconds and larger <= 10 * peak
        )


def sleeping(bench: Bench) -> None:
    # The gauge's parent is soakloop. Fields 14 and 15 are its CPU time, in ticks.
    gauge = json.dumps("awk '{print $14 + $15}' /proc/$PPID/stat")
    with bench.cluster() as cluster:
        phases = (
            "up = { run = '[ $SOAKLOOP_ITERATION = 1 ] || sleep 30' }\ndown = { run = 'true' }\n"
        )
        ran = bench.run(
            f"iterations = 2\n{phases}{QUICK}{cluster}gauge = [{{ name = 'cpu', run = {gauge} }}]"
        )
    first, second = (event["gauges"]["cpu"] for event in ran.events("measured"))
    share = 100 * (second - first) / os.sysconf("SC_CLK_TCK") / 30
    report("CPU while a phase sleeps", f"{share:.2f}% of a core, with one settle", share < 1)


def recorder(bench: Bench) -> None:
    writes = 10_000
    script = f"""import sys; sys.path.insert(0, {str(Path(__file__).resolve().parent)!r})
from bench import add_config_map, kube, write_all
maps = kube.path("v1", "configmaps", "default")
write_all(range(8), add_config_map)
write_all(range({writes}), lambda api, n: api.patch(maps, f"c{{n % 8}}", {{"data": {{"n": str(n)}}}}))
"""
    up = f"up = {{ run = {json.dumps([sys.executable, '-c', script])} }}\n"
    down = "down = { run = 'kubectl delete configmap c{0..7}' }\n"
    ran = bench.run(f"iterations = 1\ncluster = {{ embedded = true }}\n{up}{down}")
    records = list(
        map(json.loads, (ran.out / "iterations/1/history.jsonl").read_text().splitlines())
    )
    changes = [r for r in records if r["record"] == "change" and r["id"]["kind"] == "ConfigMap"]
    kept = sum("update" in change["edit"] for change in changes)
    gaps = sum(record["record"] == "gap" for record in records)
    rate = writes / ran.events("phase_ended", "up")[0]["seconds"]
    figure = f"{kept} of {writes} changes at {rate:.0f} a second, {gaps} gaps marked"
    report("the recorder under the fastest writes", figure, kept == writes or gaps > 0)


def long_run(bench: Bench, cluster: str = "", install: str = IDLE) -> None:
    note = json.dumps(
        "case $SOAKLOOP_ITERATION in 100|10000) me=$(ps -o ppid= -p $PPID); cd /proc/$((me)); "
        "echo $(awk '/VmRSS/ {print $2}' status) $(ls fd | wc -l) >> $OLDPWD/held; esac"
    )
    phases = f"{install}test = {{ run = {note}, slow = false }}\n"
    ran = bench.run(f"iterations = 10000\n{phases}{QUICK}{cluster}")
    early, late = (
        [*map(int, line.split())] for line in (ran.out.parent / "held").read_text().splitlines()
    )
    figure = (
        f"{early[0] / 1024:.1f} to {late[0] / 1024:.1f} MiB, {early[1]} to {late[1]} descriptors"
    )
    holds = all(then * 1.1 >= now for then, now in zip(early, late, strict=True))
    report(f"iteration 100 to 10,000, {'with a' if cluster else 'no'} cluster", figure, holds)


def long_run_on_cluster(bench: Bench) -> None:
    manifest = bench.folder / "settings.yaml"
    manifest.write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: soak}, data: {a: b}}")
    install = "".join(
        f"{phase} = {{ {step} = {json.dumps(str(manifest))}, slow = false }}\n"
        for phase, step in (("up", "apply"), ("down", "delete"))
    )
    with bench.cluster() as cluster:
        long_run(bench, cluster, install)


if __name__ == "__main__":
    main(
        __doc__,
        [idle_iterations, embedded_start, sizes, sleeping, recorder, long_run, long_run_on_cluster],
    )
