"""Runs a pool's containers, and keeps a Machine for each container that it finds."""

import subprocess

import fleet
import kube
from fleet import MACHINES, POOLS, name_of
from kube import Object

client = kube.Client("pool-controller")


def podman(*arguments: str) -> str:
    return subprocess.check_output(["podman", *arguments], text=True)


def label(pool: Object) -> str:
    return f"{fleet.GROUP}/pool={name_of(pool)}"


def containers(pool: Object) -> list[str]:
    found = podman("ps", "--all", "--filter", f"label={label(pool)}", "--format", "{{.Names}}")
    return sorted(found.split())


def machines(pool: Object) -> list[Object]:
    return [machine for machine in client.list(MACHINES) if fleet.owns(pool, machine)]


def scale_up(pool: Object) -> list[str]:
    wanted = [f"{name_of(pool)}-{index}" for index in range(pool["spec"]["replicas"])]
    for name in sorted(set(wanted) - set(containers(pool))):
        options = ["--detach", "--network=none", f"--name={name}", f"--label={label(pool)}"]
        podman("run", *options, pool["spec"]["image"], "/busybox", "sleep", "86400")
    return wanted


def is_going(pool: Object) -> bool:
    now = client.get(POOLS, name_of(pool))
    return now is None or kube.deleting(now)


def keep_machine(pool: Object, container: str) -> None:
    if client.get(MACHINES, container) is None:
        # The flaw: `pool` is as old as this pass. If its deletion has begun since, the machine is
        # missing because it was deleted, and its container has merely not been removed yet.
        if fleet.FIXED and is_going(pool):
            return
        client.create(MACHINES, fleet.new("Machine", container, {"pool": name_of(pool)}))
    client.patch(MACHINES, f"{container}/status", {"status": {"container": "running"}})


def maintain(pool: Object) -> None:
    running = scale_up(pool)
    ready = len(machines(pool)) == len(running)
    fleet.set_status(client, POOLS, pool, fleet.readiness(ready, "Running" if ready else "Scaling"))
    for container in running:
        if ready and container == running[-1]:
            fleet.widen(until=lambda: not machines(pool), seconds=20)
        keep_machine(pool, container)


def dismantle(pool: Object) -> None:
    if machines(pool):
        return
    if running := containers(pool):
        podman("rm", "--force", "--time=0", *running)
    fleet.release(client, POOLS, pool)


def reconcile() -> None:
    for pool in client.list(POOLS):
        if kube.deleting(pool):
            dismantle(pool)
        else:
            maintain(pool)


if __name__ == "__main__":
    kube.control(client, [POOLS, MACHINES], reconcile)
