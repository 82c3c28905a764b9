"""Gives each Machine its pool as an owner, and deletes the machines of a pool that is going."""

import os

import fleet
import kube
from fleet import MACHINES, POOLS, name_of

SWEEP = os.environ.get("SWEEP") == "1"

client = kube.Client("machine-controller")


def reconcile() -> None:
    machines = client.list(MACHINES)
    pools = {name_of(pool): pool for pool in client.list(POOLS)}
    for machine in machines:
        name, pool = name_of(machine), pools.get(machine["spec"]["pool"])
        if pool and fleet.owns(pool, machine):
            if kube.deleting(pool):
                client.delete(MACHINES, name)
        elif pool and not kube.deleting(pool):
            owners = [kube.owner_reference(pool)]
            client.patch(MACHINES, name, {"metadata": {"ownerReferences": owners}})
        elif SWEEP:
            client.delete(MACHINES, name)
        else:
            print(f"machine {name} is waiting for an owner", flush=True)


if __name__ == "__main__":
    kube.control(client, [POOLS, MACHINES], reconcile)
