"""Makes each Cluster the owner of its Template, once for every change to the Cluster's spec."""

import fleet
import kube
from fleet import CLUSTERS, TEMPLATES, name_of
from kube import Object

client = kube.Client("cluster-controller")


def adopt_template(cluster: Object) -> None:
    template = client.get(TEMPLATES, cluster["spec"]["template"])
    if template is None:
        fleet.set_status(client, CLUSTERS, cluster, fleet.readiness(False, "WaitingForTemplate"))
        return
    if not fleet.owns(cluster, template):
        owners = [kube.owner_reference(cluster)]
        client.patch(TEMPLATES, name_of(template), {"metadata": {"ownerReferences": owners}})
    observed = {"observedGeneration": cluster["metadata"]["generation"]}
    fleet.set_status(client, CLUSTERS, cluster, fleet.readiness(True, "Provisioned") | observed)


def reconcile() -> None:
    for cluster in client.list(CLUSTERS):
        observed = cluster.get("status", {}).get("observedGeneration")
        if observed != cluster["metadata"]["generation"] and not cluster["spec"].get("paused"):
            adopt_template(cluster)


if __name__ == "__main__":
    kube.control(client, [CLUSTERS, TEMPLATES], reconcile)
