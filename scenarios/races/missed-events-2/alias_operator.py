"""Keeps an ExternalName Service for each Alias. It uses no finalizer."""

import threading

import informer
import kube
from kube import Object

ALIASES = kube.path("example.com/v1", "aliases", "default")
SERVICES = kube.path("v1", "services", "default")
LABEL = "example.com/alias"

client = kube.Client("alias-operator")
queue = informer.Queue()
# The metadata of each Alias as last heard of. A new list is matched with it by name.
known: dict[str, Object] = {}
listed = threading.Event()


def note(new: Object) -> None:
    old = known.get(new["name"])
    known[new["name"]] = new
    # The flaw: a namesake starts at generation 1 too.
    keys = ["generation", "uid"] if informer.FIXED else ["generation"]
    if old is None or any(old[key] != new[key] for key in keys):
        queue.add(new["name"])


def forget(name: str) -> None:
    known.pop(name, None)
    queue.add(name)


def relist() -> str:
    found = client.request("GET", ALIASES)
    for name in known.keys() - {alias["metadata"]["name"] for alias in found["items"]}:
        forget(name)
    for alias in found["items"]:
        note(alias["metadata"])
    listed.set()
    return str(found["metadata"]["resourceVersion"])


def handle(event: str, alias: Object) -> None:
    if event == "DELETED":
        forget(alias["metadata"]["name"])
    else:
        note(alias["metadata"])


def reconcile(name: str) -> None:
    alias = client.get(ALIASES, name)
    # Only a known Alias has a Service, since the end of any other might never be heard of.
    if alias is None or known.get(name, {}).get("uid") != alias["metadata"]["uid"]:
        client.delete(SERVICES, name)
        return
    spec = {"type": "ExternalName", "externalName": alias["spec"]["target"]}
    service = client.get(SERVICES, name) or client.create(
        SERVICES, {"metadata": {"name": name, "labels": {LABEL: name}}, "spec": spec}
    )
    if service["spec"]["externalName"] != spec["externalName"]:
        client.patch(SERVICES, name, {"spec": spec})
    informer.mark_ready(client, ALIASES, alias)


threading.Thread(
    target=informer.follow, args=(client, ALIASES, relist, handle), daemon=True
).start()
listed.wait()
# An Alias may have gone while the operator was not running.
for made in client.list(SERVICES, LABEL):
    queue.add(made["metadata"]["name"])
queue.work(reconcile)
