#!/usr/bin/env python3
"""Lets two controllers take turns, each of which wants its own value in one field."""

import os

import kube

CONFIG_MAPS = kube.path("v1", "configmaps", "default")
ROUNDS = 5


def reconcile(client: kube.Client, wanted: str, yields: bool) -> None:
    trust = client.get(CONFIG_MAPS, "webhook-trust")
    if trust is None:
        raise SystemExit("webhook-trust is missing")
    found = trust["data"]["caBundle"]
    if found != wanted and not (found and yields):
        client.patch(CONFIG_MAPS, "webhook-trust", {"data": {"caBundle": wanted}})


def main() -> None:
    injector, syncer = kube.Client("cert-injector"), kube.Client("chart-syncer")
    for _ in range(ROUNDS):
        reconcile(injector, "issued", yields=False)
        reconcile(syncer, "placeholder", yields=os.environ["FIXED"] == "1")


if __name__ == "__main__":
    main()
