#!/usr/bin/env python3
"""Measures what redaction costs as Secrets come and go, and exits 1 if a target is missed."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

from bench import QUICK, Bench, Ran, main, report

PODS = 1000
MEMORY_MB = 100
KEY = """echo '-----BEGIN PRIVATE KEY-----'; head -c 1218 /dev/urandom | base64 -w 64
echo '-----END PRIVATE KEY-----'"""
LARGE = "head -c 370000 /dev/urandom | base64"


def fresh_secret(make: str, iterations: int, then: str = "true") -> str:
    """A loop that keeps what `make` prints in a Secret, and ends by printing a line of the first."""
    up = f"""({make}) > value
[ -e line ] || sed -n 3p value > line
kubectl create secret generic fresh --from-file value
{then}"""
    return f"""iterations = {iterations}
up = {{ run = {json.dumps(up)}, slow = false }}
down = {{ run = 'kubectl delete secret fresh --wait=false', slow = false }}
teardown = {{ run = 'cat line' }}
on_anomaly = {{ default = 'capture' }}
{QUICK}"""


def check_first_is_hidden(ran: Ran) -> None:
    if not (ran.out / "teardown.log").read_text().startswith("[redacted:"):
        sys.exit("the first value was forgotten")


def pod(number: int) -> str:
    variables = [{"name": f"SETTING_{n}", "value": os.urandom(16).hex()} for n in range(20)]
    container = {"name": "app", "image": "example.com/app:1", "env": variables}
    spec = {"containers": [container], "schedulerName": "nobody"}
    metadata = {"name": f"p{number}"}
    return json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def unpacked_mb(bundle: Path) -> float:
    with tarfile.open(bundle) as archive:
        return sum(member.size for member in archive) / 1e6


def last_scrub(bench: Bench) -> None:
    """The key that is made last has to be searched for in every bundle before it."""
    with bench.cluster() as cluster:
        pods = "\n".join(map(pod, range(PODS))).encode()
        create = ["kubectl", "create", "--validate=false", "-f", "-"]
        subprocess.run(create, input=pods, stdout=subprocess.DEVNULL, check=True)
        for bundles in (2, 20):
            fails = f"[ $SOAKLOOP_ITERATION -gt {bundles} ]"
            scenario = fresh_secret(KEY, bundles + 1, fails) + cluster
            last = f"({KEY}) | kubectl create secret generic last{bundles} --from-file=a=/dev/stdin"
            ran = bench.run(scenario.replace("'cat line'", json.dumps(f"cat line; {last}")), code=1)
            check_first_is_hidden(ran)
            seconds = ran.times("finished")[0] - ran.times("phase_ended", "teardown")[0]
            size = unpacked_mb(ran.out / "bundles/iteration-1.tar.gz")
            report(
                f"the last scrub, {bundles} bundles of {PODS:,} pods",
                f"{seconds:.2f} s, {ran.peak_mb:.0f} MB; a bundle holds {size:.1f} MB",
                seconds < 0.1 * bundles + 0.3 and ran.peak_mb < MEMORY_MB,
            )


def large_secrets(bench: Bench) -> None:
    with bench.cluster() as cluster:
        elsewhere = cluster.replace("lock = true", "namespaces = ['kube-public']")
        for name, table in (("", cluster), (" outside `namespaces`", elsewhere)):
            for iterations in (5, 50):
                ran = bench.run(fresh_secret(LARGE, iterations) + table)
                check_first_is_hidden(ran)
                report(
                    f"{iterations} fresh Secrets of 500 KB{name}",
                    f"{ran.peak_mb:.0f} MB",
                    ran.peak_mb < MEMORY_MB,
                )


if __name__ == "__main__":
    main(__doc__, [last_scrub, large_secrets])
