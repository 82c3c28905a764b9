"""`out` moves a Cluster's Pool and Machines to a file, and `in` moves them back."""

import json
import os
import sys
from pathlib import Path

import fleet
import kube
from fleet import CLUSTERS, MACHINES, POOLS, name_of

ARCHIVE = Path(os.environ["SOAKLOOP_ARTIFACTS"]) / "moved.json"

client = kube.Client("mover")


def move_out(name: str) -> None:
    client.patch(CLUSTERS, name, {"spec": {"paused": "moving-out"}})
    paused = fleet.readiness(False, "Paused")
    kube.wait_until(lambda: (client.get(CLUSTERS, name) or {}).get("status") == paused)
    (pool,), machines = client.list(POOLS), client.list(MACHINES)
    ARCHIVE.write_text(json.dumps({"pool": pool, "machines": machines}))
    for machine in machines:
        # A machine that is only being moved must not be drained.
        fleet.release(client, MACHINES, machine)
        client.delete(MACHINES, name_of(machine))
    client.delete(POOLS, name_of(pool))


def move_in(name: str) -> None:
    archive = json.loads(ARCHIVE.read_text())
    cluster = client.patch(CLUSTERS, name, {"spec": {"paused": "moving-in"}})
    # The flaw: "already exists" counts as success, though the pool that exists may be the old one,
    # still terminating. The machines then get the uid of an owner that is about to go.
    if fleet.FIXED:
        kube.wait_until(lambda: client.get(POOLS, name_of(archive["pool"])) is None)
    pool = client.create(POOLS, fleet.copy_of(archive["pool"], cluster))
    for machine in archive["machines"]:
        client.create(MACHINES, fleet.copy_of(machine, pool))
    client.patch(CLUSTERS, name, {"spec": {"paused": None}})


if __name__ == "__main__":
    {"out": move_out, "in": move_in}[sys.argv[1]](sys.argv[2])
