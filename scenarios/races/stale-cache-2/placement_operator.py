"""Places each Task once, as a ConfigMap, and evicts the placements on a cordoned Host."""

import informer
import kube
from kube import Object

HOSTS = kube.path("example.com/v1", "hosts", "default")
TASKS = kube.path("example.com/v1", "tasks", "default")
CONFIG_MAPS = kube.path("v1", "configmaps", "default")

client = kube.Client("placement-operator")
# One worker serves both kinds, so no Task is placed during an eviction.
queue = informer.Queue()
hosts = informer.Informer(client, HOSTS, lambda _, item: enqueue("host", item))


def enqueue(kind: str, item: Object) -> None:
    queue.add(f"{kind}/{item['metadata']['name']}")


def place(task: Object) -> None:
    if informer.is_ready(task):
        return
    wanted = task["spec"]["host"]
    host = client.get(HOSTS, wanted)
    if host is None or host["spec"]["cordoned"]:
        raise LookupError(f"the Host {wanted} takes no Tasks")
    metadata = {"name": task["metadata"]["name"], "labels": {"example.com/host": wanted}}
    client.create(CONFIG_MAPS, {"metadata": metadata, "data": {"host": wanted}})


def remove(task: Object) -> None:
    client.delete(CONFIG_MAPS, task["metadata"]["name"])


def drain(name: str) -> None:
    # The flaw: the cached Host can be older than the placements, which come from the server.
    host = client.get(HOSTS, name) if informer.FIXED else hosts.get(name)
    if host is None:
        return
    if host["spec"]["cordoned"]:
        for placement in client.list(CONFIG_MAPS, f"example.com/host={name}"):
            client.delete(CONFIG_MAPS, placement["metadata"]["name"])
    informer.mark_ready(client, HOSTS, host)


def reconcile(key: str) -> None:
    kind, name = key.split("/")
    if kind == "host":
        drain(name)
    else:
        informer.manage(client, TASKS, client.get(TASKS, name), place, remove)


hosts.start()
informer.Informer(client, TASKS, lambda _, item: enqueue("task", item)).start()
queue.work(reconcile)
