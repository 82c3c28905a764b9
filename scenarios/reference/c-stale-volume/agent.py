"""Runs the server's workloads on podman. With --once it exits after one pass.

It keeps no state of its own: each instance's manifest is stored in the label of a volume, so that
an agent that starts later knows what runs and how to remove it.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass

from server import POLL_SECONDS, call

FIXED = os.environ.get("FIXED") == "1"
IMAGE = "localhost/soakloop-workload"
MANIFEST_LABEL = "soakloop.example/manifest"
INSTANCE_LABEL = "soakloop.example/instance"


@dataclass(frozen=True, order=True)
class Instance:
    """One version of a workload. Its manifest is a command line."""

    workload: str
    manifest: str

    @property
    def volume(self) -> str:
        digest = hashlib.sha256(self.manifest.encode()).hexdigest()[:8]
        return f"{self.workload}.{digest}.config"

    def command(self) -> list[str]:
        """Raises ValueError if the manifest is invalid."""
        return shlex.split(self.manifest)


def podman(*arguments: str) -> str:
    return subprocess.check_output(["podman", *arguments], text=True)


def stored() -> set[Instance]:
    listing = podman("volume", "ls", "--format=json", f"--filter=label={MANIFEST_LABEL}")
    return {
        Instance(volume["Name"].rsplit(".", 2)[0], volume["Labels"][MANIFEST_LABEL])
        for volume in json.loads(listing)
    }


def start(instance: Instance) -> None:
    podman("volume", "create", f"--label={MANIFEST_LABEL}={instance.manifest}", instance.volume)
    options = [f"--name={instance.workload}", f"--label={INSTANCE_LABEL}={instance.volume}"]
    podman("run", "--detach", "--network=none", *options, IMAGE, *instance.command())
    print(f"INFO started {instance.workload}", flush=True)


def remove(instance: Instance) -> None:
    if FIXED:
        own = f"--filter=label={INSTANCE_LABEL}={instance.volume}"
        for container in podman("ps", "--all", "--quiet", own).split():
            podman("rm", "--force", "--time=0", container)
    else:
        # The first flaw: the container of this name may belong to a newer instance.
        podman("rm", "--force", "--time=0", "--ignore", instance.workload)
        # The second: a manifest that could not be read for starting cannot be read now either.
        print(f"INFO ended {instance.command()[0]}", flush=True)
    podman("volume", "rm", instance.volume)
    print(f"INFO removed {instance.workload}", flush=True)


def reconcile(workloads: dict[str, str]) -> None:
    wanted = {Instance(name, manifest) for name, manifest in workloads.items()}
    present = stored()
    for act, instances in ((remove, present - wanted), (start, wanted - present)):
        for instance in sorted(instances):
            try:
                act(instance)
            except ValueError as error:
                print(f"WARN cannot {act.__name__} {instance.workload}: {error}", flush=True)


def main() -> None:
    observed = 0
    while True:
        state = call()
        if observed == 0:
            print("INFO connected", flush=True)
        if state["generation"] != observed:
            reconcile(state["workloads"])
            observed = state["generation"]
            call({"observed": observed})
        if "--once" in sys.argv:
            return
        time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    main()
