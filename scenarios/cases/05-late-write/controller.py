#!/usr/bin/env python3
"""Plays a controller's pod, which runs on for a moment after its release is deleted."""

import os
import time

import kube

CONFIG_MAPS = kube.path("v1", "configmaps", "default")
CACHE = {"metadata": {"name": "policy-cache"}, "data": {"policies": "none"}}


def main() -> None:
    client = kube.Client("policy-controller")
    for event, item in client.watch(CONFIG_MAPS):
        if event == "OPENED":
            print("watching", flush=True)
        if event != "DELETED" or item["metadata"]["name"] != "policy-release":
            continue
        if os.environ["FIXED"] != "1":
            # The flaw: a last reconcile on the way out finds the cache missing and repairs it.
            time.sleep(float(os.environ.get("LINGER_SECONDS", "1")))
            client.create(CONFIG_MAPS, CACHE)


if __name__ == "__main__":
    main()
