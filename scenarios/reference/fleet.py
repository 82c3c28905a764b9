"""What the scenarios about clusters, pools and machines share: their API group and switches."""

import os
import time
from collections.abc import Callable

import kube
from kube import Client, Object

GROUP = "fleet.example.com"
API_VERSION = f"{GROUP}/v1"
CLUSTERS = kube.path(API_VERSION, "clusters", "default")
POOLS = kube.path(API_VERSION, "pools", "default")
MACHINES = kube.path(API_VERSION, "machines", "default")
TEMPLATES = kube.path(API_VERSION, "templates", "default")

FIXED = os.environ.get("FIXED") == "1"


def widen(until: Callable[[], object], seconds: float) -> None:
    """Marks the window of a race, and does nothing unless WIDEN or WIDEN_FROM asks for it.

    Then the caller stalls, as on a slow request, until its rival has acted or `seconds` are over.
    """
    first = "1" if os.environ.get("WIDEN") == "1" else os.environ.get("WIDEN_FROM")
    if first and int(os.environ["SOAKLOOP_ITERATION"]) >= int(first):
        deadline = time.monotonic() + seconds
        kube.wait_until(lambda: until() or time.monotonic() > deadline)


def new(kind: str, name: str, spec: Object, **metadata: object) -> Object:
    """An object to create."""
    return {
        "apiVersion": API_VERSION,
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": spec,
    }


def name_of(item: Object) -> str:
    """An object's name."""
    return str(item["metadata"]["name"])


def owns(owner: Object, item: Object) -> bool:
    """Whether `item` refers to this very incarnation of `owner`."""
    references = item["metadata"].get("ownerReferences", [])
    return any(reference["uid"] == owner["metadata"]["uid"] for reference in references)


def copy_of(item: Object, owner: Object | None = None) -> Object:
    """What a move creates at its destination, where the owner has another uid."""
    return new(
        item["kind"],
        name_of(item),
        item["spec"],
        finalizers=item["metadata"].get("finalizers", []),
        ownerReferences=[kube.owner_reference(owner)] if owner else [],
    )


def readiness(ready: bool, reason: str) -> Object:
    """A status with one condition, Ready."""
    return {"conditions": [{"type": "Ready", "status": str(ready), "reason": reason}]}


def set_status(client: Client, collection: str, item: Object, status: Object) -> None:
    """Writes an object's status if it differs."""
    if item.get("status") != status:
        client.patch(collection, f"{name_of(item)}/status", {"status": status})


def release(client: Client, collection: str, item: Object) -> None:
    """Removes an object's finalizer, so that its deletion can finish."""
    client.patch(collection, name_of(item), {"metadata": {"finalizers": None}})
