"""Keeps a ConfigMap and a Service for each Listener, both with its port."""

import informer
import kube
from kube import Object

LISTENERS = kube.path("example.com/v1", "listeners", "default")
CONFIG_MAPS = kube.path("v1", "configmaps", "default")
SERVICES = kube.path("v1", "services", "default")

client = kube.Client("listener-operator")


def build(listener: Object) -> None:
    name, port = listener["metadata"]["name"], listener["spec"]["port"]
    data, ports = {"port": str(port)}, [{"name": "main", "port": port, "targetPort": port}]
    before = client.get(CONFIG_MAPS, name)
    informer.put(client, CONFIG_MAPS, name, data)
    service = client.get(SERVICES, name) or client.create(
        SERVICES, {"metadata": {"name": name}, "spec": {"clusterIP": "None", "ports": ports}}
    )
    if informer.FIXED:
        outdated = service["spec"]["ports"][0]["port"] != port
    else:
        # The flaw: once the ConfigMap is written, only this process knows that it was different.
        outdated = before is not None and before["data"] != data
    if outdated:
        client.patch(SERVICES, name, {"spec": {"ports": ports}})


def remove(listener: Object) -> None:
    client.delete(SERVICES, listener["metadata"]["name"])
    client.delete(CONFIG_MAPS, listener["metadata"]["name"])


def reconcile(name: str) -> None:
    informer.manage(client, LISTENERS, client.get(LISTENERS, name), build, remove)


queue = informer.Queue()
informer.Informer(client, LISTENERS, queue.handle).start()
queue.work(reconcile)
