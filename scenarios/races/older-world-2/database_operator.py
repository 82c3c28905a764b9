"""Keeps two ConfigMaps for each Database: its settings, and a volume that its users fill."""

import informer
import kube
from kube import Object

DATABASES = kube.path("example.com/v1", "databases", "default")
CONFIG_MAPS = kube.path("v1", "configmaps", "default")

client = kube.Client("database-operator")
queue = informer.Queue()
databases = informer.Informer(client, DATABASES, queue.handle, any_version=True)


def build(database: Object) -> None:
    name = database["metadata"]["name"]
    if client.get(CONFIG_MAPS, f"{name}-volume") is None:
        client.create(CONFIG_MAPS, {"metadata": {"name": f"{name}-volume"}})
    settings = {"connections": str(database["spec"]["connections"])}
    informer.put(client, CONFIG_MAPS, f"{name}-settings", settings)


def remove(database: Object) -> None:
    for part in ("settings", "volume"):
        client.delete(CONFIG_MAPS, f"{database['metadata']['name']}-{part}")


def confirm(cached: Object) -> Object | None:
    """The same Database as the server has it. For a namesake, an event is still to come."""
    current = client.get(DATABASES, cached["metadata"]["name"])
    return current if current and current["metadata"]["uid"] == cached["metadata"]["uid"] else None


def reconcile(name: str) -> None:
    database = databases.get(name)
    # The flaw: a deletion cannot be taken back, so it seems to need no confirming.
    if database and (informer.FIXED or not kube.deleting(database)):
        database = confirm(database)
    informer.manage(client, DATABASES, database, build, remove)


databases.start()
queue.work(reconcile)
