"""Keeps a token in a Secret for each Credential, and a client's settings that use it."""

import base64
import time

import informer
import kube
from kube import Object

CREDENTIALS = kube.path("example.com/v1", "credentials", "default")
CONFIG_MAPS = kube.path("v1", "configmaps", "default")
SECRETS = kube.path("v1", "secrets", "default")

client = kube.Client("credential-operator")
secrets = informer.Informer(client, SECRETS)


def from_cache(written: Object) -> Object:
    """The cache's copy of a Secret, after up to 0.7 s for the write to show there."""
    name = written["metadata"]["name"]
    for _ in range(14):
        if (secrets.get(name) or {}).get("data") == written["data"]:
            break
        time.sleep(0.05)
    if cached := secrets.get(name):
        return cached
    raise LookupError(f"the cache has no Secret {name}")


def build(credential: Object) -> None:
    if informer.is_ready(credential):
        return
    name, token = credential["metadata"]["name"], f"token-{credential['spec']['rotation']}"
    data = {"token": base64.b64encode(token.encode()).decode()}
    secret = informer.put(client, SECRETS, name, data)
    if not informer.FIXED:
        # The flaw: a cache that is later than that still has the token before this one.
        secret = from_cache(secret)
    settings = {"bearer": base64.b64decode(secret["data"]["token"]).decode()}
    informer.put(client, CONFIG_MAPS, name, settings)


def remove(credential: Object) -> None:
    client.delete(CONFIG_MAPS, credential["metadata"]["name"])
    client.delete(SECRETS, credential["metadata"]["name"])


def reconcile(name: str) -> None:
    informer.manage(client, CREDENTIALS, client.get(CREDENTIALS, name), build, remove)


queue = informer.Queue()
secrets.start()
informer.Informer(client, CREDENTIALS, queue.handle).start()
queue.work(reconcile)
