"""Runs soakloop for the benchmarks, and reads what it did."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scenarios/reference"))

import kube

REFERENCE = Path(kube.__file__).parent
WRITERS = 8
IDLE = "up = { run = 'true', slow = false }\ndown = { run = 'true', slow = false }\n"
QUICK = "settle = { quiet = '0s' }\n"
missed: list[str] = []


@dataclass
class Ran:
    """A run that has ended."""

    out: Path
    seconds: float
    exited: float
    peak_mb: float

    def events(self, name: str, phase: str | None = None) -> list[kube.Object]:
        entries = map(json.loads, (self.out / "journal.jsonl").read_text().splitlines())
        return [e for e in entries if e["event"] == name and phase in (None, e.get("phase"))]

    def times(self, name: str, phase: str | None = None) -> list[float]:
        return [datetime.fromisoformat(e["at"]).timestamp() for e in self.events(name, phase)]


class Bench:
    """One binary and a scratch folder."""

    def __init__(self, soakloop: Path, folder: Path) -> None:
        self.soakloop, self.folder = soakloop, folder

    def _start(self, scenario: str) -> tuple[Path, subprocess.Popen[bytes]]:
        home = Path(tempfile.mkdtemp(dir=self.folder))
        (home / "soak.toml").write_text(scenario)
        with (home / "log").open("w") as log:
            command = [str(self.soakloop), "run", "soak.toml", "--out", "out"]
            return home, subprocess.Popen(command, cwd=home, stdout=log, stderr=log)

    def run(self, scenario: str, code: int = 0) -> Ran:
        began = time.time()
        home, child = self._start(scenario)
        _, status, usage = os.wait4(child.pid, 0)
        exited = time.time()
        if os.waitstatus_to_exitcode(status) != code:
            sys.exit(f"a run did not exit {code}:\n{(home / 'log').read_text()[-3000:]}")
        subprocess.run([self.soakloop, "stop", home / "out"], check=True, capture_output=True)
        return Ran(home / "out", exited - began, exited, usage.ru_maxrss * 1024 / 1e6)

    @contextmanager
    def cluster(self) -> Iterator[str]:
        """A control plane with kubectl on the PATH. Yields the line by which a scenario uses it.

        The run that provides it is suspended, so that it does not watch and take the CPU.
        """
        setup = 'printf "%s\\n" "$PATH" "$KUBECONFIG" > said; mv said ready; sleep 86400'
        table = f"setup = {{ run = {json.dumps(setup)}, timeout = '1d' }}\n"
        home, child = self._start(f"{IDLE}{table}cluster = {{ embedded = true }}")
        try:
            kube.wait_until(lambda: (home / "ready").exists() or child.poll() is not None)
            os.environ["PATH"], os.environ["KUBECONFIG"] = (home / "ready").read_text().splitlines()
            subprocess.run(["kill", "-STOP", str(child.pid)], check=True)
            yield f"cluster = {{ kubeconfig = {json.dumps(os.environ['KUBECONFIG'])}, lock = true }}\n"
        finally:
            subprocess.run([self.soakloop, "stop", home / "out"], check=True, capture_output=True)


def report(name: str, figure: str, holds: bool) -> None:
    print(f"{'ok    ' if holds else 'MISSED'} {name}: {figure}", flush=True)
    if not holds:
        missed.append(name)


def main(description: str | None, parts: list[Callable[[Bench], None]]) -> None:
    """Runs the parts that the command line asks for, and exits 1 if one has missed a target."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("soakloop", type=Path, help="a release build")
    parser.add_argument("--only", choices=by_name, nargs="+", default=list(by_name))
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(flags.soakloop.resolve(), Path(folder))
        for name in flags.only:
            by_name[name](bench)
    sys.exit(bool(missed))


def write_all(numbers: range, write: Callable[[kube.Client, int], object]) -> None:
    """Calls `write` for each number, from several threads."""
    client = kube.Client("benchmark")
    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(lambda number: write(client, number), numbers))


def add_config_map(client: kube.Client, number: int) -> None:
    item = {"metadata": {"name": f"c{number}"}, "data": {"value": os.urandom(512).hex()}}
    client.create(kube.path("v1", "configmaps", "default"), item)


def add_definition(client: kube.Client, number: int) -> None:
    plural, group = f"thing{number}s", f"group{number % 30}.example.com"
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"plural": plural, "kind": f"Thing{number}"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definitions = kube.path("apiextensions.k8s.io/v1", "customresourcedefinitions")
    client.create(definitions, {"metadata": {"name": f"{plural}.{group}"}, "spec": spec})


def sweep() -> float:
    """The time that kubectl takes to read every object of every kind."""
    began = time.monotonic()
    listing = ["kubectl", "api-resources", "--verbs=list", "-o", "name"]
    kinds = ",".join(subprocess.check_output(listing, text=True).split())
    get = ["kubectl", "get", kinds, "-A", "-o", "json"]
    subprocess.run(get, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.monotonic() - began
