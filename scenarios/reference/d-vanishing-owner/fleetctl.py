"""`create` makes the Cluster in the source. `move` copies it, and what it owns, to the target."""

import json
import os
import sys
from pathlib import Path

import fleet
import kube
from fleet import CLUSTERS, TEMPLATES, name_of

source = kube.Client("fleetctl", os.environ["SOAKLOOP_KUBECONFIG_SOURCE"])


def create() -> None:
    source.create(CLUSTERS, json.loads(Path("cluster.json").read_text()))


def move() -> None:
    target = kube.Client("fleetctl", os.environ["SOAKLOOP_KUBECONFIG_TARGET"])
    for cluster in source.list(CLUSTERS):
        source.patch(CLUSTERS, name_of(cluster), {"spec": {"paused": True}})
        owned = [template for template in source.list(TEMPLATES) if fleet.owns(cluster, template)]
        moved = target.create(CLUSTERS, fleet.copy_of(cluster))
        for template in owned:
            target.create(TEMPLATES, fleet.copy_of(template, moved))
        source.patch(CLUSTERS, name_of(cluster), {"spec": {"paused": None}})
        print(f"moved cluster {name_of(cluster)} with templates {[name_of(t) for t in owned]}")


if __name__ == "__main__":
    {"create": create, "move": move}[sys.argv[1]]()
