"""Keeps a ConfigMap for each shard of a Store, and seals for good those that it no longer wants."""

import informer
import kube
from kube import Object

STORES = kube.path("example.com/v1", "stores", "default")
CONFIG_MAPS = kube.path("v1", "configmaps", "default")

client = kube.Client("store-operator")
queue = informer.Queue()
stores = informer.Informer(client, STORES, queue.handle, any_version=True)


def shards(store: Object) -> dict[str, Object]:
    found = client.list(CONFIG_MAPS, f"example.com/store={store['metadata']['name']}")
    return {shard["metadata"]["name"]: shard for shard in found}


def build(store: Object) -> None:
    owner = store["metadata"]["name"]
    wanted = [f"{owner}-{index}" for index in range(store["spec"]["shards"])]
    present = shards(store)
    for name in wanted:
        if name not in present:
            metadata = {"name": name, "labels": {"example.com/store": owner}}
            client.create(CONFIG_MAPS, {"metadata": metadata, "data": {"state": "open"}})
    for name, shard in present.items():
        if name not in wanted and shard["data"]["state"] != "sealed":
            client.replace(CONFIG_MAPS, {**shard, "data": {"state": "sealed"}})


def remove(store: Object) -> None:
    for name in shards(store):
        client.delete(CONFIG_MAPS, name)


def reconcile(name: str) -> None:
    # The flaw: after a restart, the cache can be older than what this operator has already done.
    store = client.get(STORES, name) if informer.FIXED else stores.get(name)
    informer.manage(client, STORES, store, build, remove)


stores.start()
queue.work(reconcile)
