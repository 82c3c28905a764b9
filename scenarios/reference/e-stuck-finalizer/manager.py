"""Three controllers: a Cluster has a Pool, a Pool has a Machine, and each waits for its child."""

import fleet
import kube
from fleet import CLUSTERS, MACHINES, POOLS, name_of
from kube import Object

as_cluster = kube.Client("cluster-controller")
as_pool = kube.Client("pool-controller")
as_machine = kube.Client("machine-controller")


def child(kind: str, name: str, owner: Object) -> Object:
    return fleet.new(
        kind,
        name,
        {owner["kind"].lower(): name_of(owner)},
        finalizers=[f"{fleet.GROUP}/{kind.lower()}"],
        ownerReferences=[kube.owner_reference(owner)],
    )


def machines_of(pool: Object) -> list[Object]:
    return [item for item in as_pool.list(MACHINES) if item["spec"]["pool"] == name_of(pool)]


def reconcile_cluster(cluster: Object) -> None:
    pool = as_cluster.get(POOLS, cluster["spec"]["pool"])
    if kube.deleting(cluster):
        if pool is None:
            fleet.release(as_cluster, CLUSTERS, cluster)
        elif not kube.deleting(pool):
            as_cluster.delete(POOLS, name_of(pool))
    elif cluster["spec"].get("paused"):
        fleet.set_status(as_cluster, CLUSTERS, cluster, fleet.readiness(False, "Paused"))
    elif pool is None:
        as_cluster.create(POOLS, child("Pool", cluster["spec"]["pool"], cluster))
    elif not kube.deleting(pool) and machines_of(pool):
        fleet.set_status(as_cluster, CLUSTERS, cluster, fleet.readiness(True, "Provisioned"))


def is_moving_in(cluster: str) -> bool:
    latest = as_pool.get(CLUSTERS, cluster)
    return latest is None or latest["spec"].get("paused") != "moving-out"


def finalize(pool: Object) -> None:
    for plural in ["secrets", "configmaps", "services", "serviceaccounts", "pods"]:
        collection = kube.path("v1", plural, "default")
        for item in as_pool.list(collection, f"{fleet.GROUP}/pool={name_of(pool)}"):
            as_pool.delete(collection, name_of(item))
    fleet.release(as_pool, POOLS, pool)


def reconcile_pool(pool: Object, paused: bool) -> None:
    if paused:
        # The pool is being moved, so it goes without its machines.
        if kube.deleting(pool):
            fleet.widen(until=lambda: is_moving_in(pool["spec"]["cluster"]), seconds=20)
            fleet.widen(until=lambda: machines_of(pool), seconds=1)
            finalize(pool)
        return
    machines = machines_of(pool)
    if not kube.deleting(pool):
        if not machines:
            as_pool.create(MACHINES, child("Machine", f"{name_of(pool)}-0", pool))
    elif not machines:
        finalize(pool)
    else:
        for machine in machines:
            if not kube.deleting(machine):
                as_pool.delete(MACHINES, name_of(machine))


def reconcile_machine(machine: Object) -> None:
    if not kube.deleting(machine):
        return
    pool = as_machine.get(POOLS, machine["spec"]["pool"])
    if pool and fleet.owns(pool, machine):
        fleet.release(as_machine, MACHINES, machine)
    else:
        print(f"machine {name_of(machine)} cannot be drained without its pool", flush=True)


def reconcile() -> None:
    for cluster in as_cluster.list(CLUSTERS):
        reconcile_cluster(cluster)
        if pool := as_pool.get(POOLS, cluster["spec"]["pool"]):
            reconcile_pool(pool, bool(cluster["spec"].get("paused")))
    for machine in as_machine.list(MACHINES):
        reconcile_machine(machine)


if __name__ == "__main__":
    kube.control(as_cluster, [CLUSTERS, POOLS, MACHINES], reconcile)
