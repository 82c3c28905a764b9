"""Makes a Tenant's ServiceAccounts, and lists all that it ever made in a ConfigMap."""

import informer
import kube
from kube import Object

TENANTS = kube.path("example.com/v1", "tenants", "default")
CONFIG_MAPS = kube.path("v1", "configmaps", "default")
ACCOUNTS = kube.path("v1", "serviceaccounts", "default")

client = kube.Client("tenant-operator")


def inventory(name: str) -> dict[str, str]:
    return dict((client.get(CONFIG_MAPS, name) or {}).get("data", {}))


def build(tenant: Object) -> None:
    if informer.is_ready(tenant):
        return
    name = tenant["metadata"]["name"]
    wanted = {f"{name}-{account}": "ServiceAccount" for account in tenant["spec"]["accounts"]}
    # An account is listed before it is made, so none can be forgotten.
    informer.put(client, CONFIG_MAPS, name, inventory(name) | wanted)
    for account in wanted:
        client.create(ACCOUNTS, {"metadata": {"name": account}})


def remove(tenant: Object) -> None:
    name = tenant["metadata"]["name"]
    accounts = [(ACCOUNTS, account) for account in inventory(name)]
    own = [(CONFIG_MAPS, name)]
    # The flaw: once the inventory has gone, only this process knows of the accounts.
    for collection, child in accounts + own if informer.FIXED else own + accounts:
        client.delete(collection, child)


def reconcile(name: str) -> None:
    informer.manage(client, TENANTS, client.get(TENANTS, name), build, remove)


queue = informer.Queue()
informer.Informer(client, TENANTS, queue.handle).start()
queue.work(reconcile)
