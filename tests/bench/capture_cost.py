#!/usr/bin/env python3
"""Measures what findings and bundles cost, at a usual size and at ten times that.

It exits 1 if a cost grows much faster than the work. The part `soak` takes far longer than the rest.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from bench import Bench, Ran, main, report

HASTY = "settle = { quiet = '0s', timeout = '1ms' }\n"
NOTHING = "{ run = 'true', slow = false }"
# Ten times the work may cost this many times as much.
LINEAR = 20


def size_mb(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def written_mb(bench: Bench, scenario: str, code: int) -> tuple[Ran, float]:
    """Runs a scenario, and counts what it writes to files. The folder must be on a disk."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock
    ran = bench.run(scenario, code)
    blocks = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock - before
    if not blocks:
        sys.exit(f"writes to {bench.folder} are not counted; set TMPDIR to a folder on a disk")
    return ran, blocks * 512 / 1e6


def leak(name: str, value: str = "a") -> str:
    """A manifest of a ConfigMap."""
    item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
    return json.dumps({**item, "data": {"value": value}}) + "\n"


def leaking(bench: Bench, size: int, has_key: bool = False) -> str:
    """Phases that leak a ConfigMap in each iteration, and may install a Secret with a new key.

    A command writes the manifests and soakloop applies them, which is quicker than kubectl.
    """
    folder = Path(tempfile.mkdtemp(dir=bench.folder))
    script = f"cat > {folder}/leak.json <<END\n"
    noise = f"$(head -c {size * 3 // 4} /dev/urandom | base64 -w0)"
    script += leak("leak-$SOAKLOOP_SEED-$SOAKLOOP_ITERATION", noise) + "END\n"
    steps = [f"{{ apply = '{folder}/leak.json' }}"]
    down = NOTHING
    if has_key:
        key = "$(openssl genpkey -quiet -algorithm RSA -pkeyopt rsa_keygen_primes:3 | base64 -w0)"
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}}
        script += f"cat > {folder}/key.json <<END\n"
        script += json.dumps({**secret, "data": {"tls.key": key}}) + "\nEND\n"
        steps.append(f"{{ apply = '{folder}/key.json' }}")
        down = f"{{ delete = '{folder}/key.json', slow = false }}"
    steps.insert(0, f"{{ run = {json.dumps(script)} }}")
    return f"up = {{ steps = [{', '.join(steps)}], slow = false }}\ndown = {down}\n{HASTY}"


def growing_bundles(bench: Bench) -> None:
    with bench.cluster() as cluster:
        action = "on_anomaly = { default = 'capture' }\nbundle = { budget_mib = 8 }\n"
        ran = bench.run(f"iterations = 60\n{leaking(bench, 20_000)}{action}{cluster}", code=1)
    usual, more = (ran.out / f"bundles/iteration-{n}.tar.gz" for n in (1, 60))
    first, last, total = usual.stat().st_size, more.stat().st_size, size_mb(more.parent)
    figure = f"bundle 1: {first / 1e3:.0f} KB; 60: {last / 1e3:.0f} KB; {total:.1f} MB in 8 MiB"
    holds = last < first + 500_000 and total * 1e6 <= 8 << 20
    report("a 20 KB leak in each iteration under capture", figure, holds)


def leftovers_at_once(bench: Bench) -> None:
    figures = []
    with bench.cluster() as cluster:
        for count in (500, 5000):
            script = f"""import sys; sys.path.insert(0, {str(Path(__file__).resolve().parent)!r})
from bench import add_config_map, write_all
write_all(range({count}, {2 * count}), add_config_map)
"""
            up = f"up = {{ run = {json.dumps([sys.executable, '-c', script])} }}\n"
            ran, written = written_mb(bench, f"{up}down = {NOTHING}\n{HASTY}{cluster}", code=1)
            if len(ran.events("found")) < count or not ran.events("frozen")[0]["locked"]:
                sys.exit("the run did not find every leftover and lock")
            delay = ran.times("frozen")[0] - ran.times("phase_ended", "settle")[0]
            figures.append((count, written, delay))
    figure = "; ".join(f"{n}: {mb:.0f} MB, {seconds:.1f} s" for n, mb, seconds in figures)
    (_, usual, _), (_, more, delay) = figures
    name = "leftovers at once; bytes written, and from settle to the lock"
    report(name, figure, more <= LINEAR * usual and delay < 3)


def write_journal(run: Path, iterations: int) -> None:
    """A run in which each iteration has a fault of its own and a bundle."""
    start = {"format": 1, "run": "r", "scenario": "s", "version": "0.1.0", "seed": 1}
    events: list[dict[str, object]] = [{"event": "run_started", **start}]
    for number in range(1, iterations + 1):
        phase = {"iteration": number, "phase": "up"}
        fault = {"type": "failed", "action": "capture", "message": "exited 1", "folded": []}
        events += [
            {"event": "iteration_started", "number": number},
            {"event": "phase_started", **phase},
            {"event": "found", "finding": {**fault, **phase, "signature": f"failed:{number}"}},
            {"event": "bundle_written", "path": f"bundles/iteration-{number}.tar.gz"},
            {"event": "phase_ended", **phase, "seconds": 1, "outcome": "failed"},
            {"event": "iteration_ended", "number": number, "seconds": 1, "outcome": "anomaly"},
        ]
    run.mkdir()
    lines = (json.dumps({"at": "2026-01-05T02:00:00Z", **event}) + "\n" for event in events)
    (run / "journal.jsonl").write_text("".join(lines))


def reports(bench: Bench) -> None:
    runs = [bench.folder / f"run-{iterations}" for iterations in (10_000, 100_000)]
    write_journal(runs[0], 10_000)
    write_journal(runs[1], 100_000)
    for form in ("text", "json", "csv", "junit", "markdown", "html", "hdr", "prometheus", "trace"):
        times = []
        for run in runs:
            began = time.monotonic()
            command = [str(bench.soakloop), "report", str(run), "--format", form]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            times.append(time.monotonic() - began)
        figure = f"10,000: {times[0]:.2f} s; 100,000: {times[1]:.2f} s"
        report(f"{form} report, a bundle in each iteration", figure, times[1] <= LINEAR * times[0])


def warnings(bench: Bench) -> None:
    figures = []
    for iterations in (60, 600):
        with bench.cluster() as cluster:
            scenario = f"iterations = {iterations}\non_anomaly = {{ default = 'warn' }}\n"
            figures.append(written_mb(bench, scenario + leaking(bench, 20_000) + cluster, 0)[1])
    figure = f"60: {figures[0]:.0f} MB; 600: {figures[1]:.0f} MB"
    name = "a 20 KB leak in each iteration under warn; bytes written"
    report(name, figure, figures[1] <= LINEAR * figures[0])


def watch_memory(folder: Path, peaks: list[float]) -> None:
    """Notes the run's peak memory until it ends. The figure from `wait` may be a child's."""
    while not (noted := folder / "pid").exists():
        time.sleep(0.1)
    try:
        with open(f"/proc/{int(noted.read_text())}/status", "rb", buffering=0) as status:
            while b"VmHWM:" in (text := os.pread(status.fileno(), 4096, 0)):
                peaks.append(int(text.split(b"VmHWM:")[1].split()[0]) * 1024 / 1e6)
                time.sleep(0.02)
    except ProcessLookupError:
        pass


def soak(bench: Bench, iterations: int = 2000, budget_mib: int = 64) -> None:
    # A phase's parent is its keeper, whose parent is the run.
    setup = f"ps -o ppid= -p $PPID > {bench.folder}/new; mv {bench.folder}/new {bench.folder}/pid"
    scenario = f"iterations = {iterations}\nsetup = {{ run = {json.dumps(setup)} }}\n"
    scenario += "cluster = { embedded = true }\non_anomaly = { default = 'capture' }\n"
    scenario += f"bundle = {{ budget_mib = {budget_mib} }}\n{leaking(bench, 100, has_key=True)}"
    peaks: list[float] = []
    threading.Thread(target=watch_memory, args=(bench.folder, peaks), daemon=True).start()
    ran = bench.run(scenario, code=1)
    leaks = sum(event["finding"]["type"] == "leftover" for event in ran.events("found"))
    if leaks != iterations or ran.events("trouble"):
        sys.exit(f"{leaks} leaks were found, and these troubles: {ran.events('trouble')}")
    name = f"soak of {iterations} iterations with a fresh key and a leak"
    figure = f"{peaks[-1]:.0f} MB; halfway {peaks[len(peaks) // 2]:.0f} MB"
    report(f"{name}, peak memory", figure, peaks[-1] < 100)
    bundles, left_out = size_mb(ran.out / "bundles"), len(ran.events("bundle_left_out"))
    figure = f"{size_mb(ran.out):.0f} MB, of which bundles {bundles:.0f} MB in {budget_mib} MiB"
    report(f"{name}, disk", f"{figure}; {left_out} left out", bundles * 1e6 <= budget_mib << 20)
    ends, tenth = ran.times("iteration_ended"), max(iterations // 10, 1)
    early, late = (ends[tenth] - ends[0]) / tenth, (ends[-1] - ends[-1 - tenth]) / tenth
    print(
        f"       {ran.seconds:.0f} s in all, {ran.exited - ends[-1]:.0f} s of them after the loop; "
        f"an iteration takes {early:.2f} s at first and {late:.2f} s at last"
    )


if __name__ == "__main__":
    main(__doc__, [growing_bundles, leftovers_at_once, reports, warnings, soak])
