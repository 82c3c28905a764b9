"""Keeps a ConfigMap for each Greeting."""

import os
from typing import Any

import kopf
import kube

client = kube.Client("greeter")


@kopf.on.create("example.com", "greetings")
def create(*, body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
    child = {"metadata": {"name": body.meta.name}, "data": {"text": body.spec["text"]}}
    kopf.adopt(child)
    client.create(kube.path("v1", "configmaps", body.meta.namespace), child)
    patch.status["conditions"] = [{"type": "Ready", "status": "True"}]


@kopf.on.delete("example.com", "greetings")
def delete(*, name: str, namespace: str | None, logger: kopf.Logger, **_: Any) -> None:
    if os.environ.get("TIDY") == "1":
        client.delete(kube.path("v1", "configmaps", namespace), name)
    else:
        logger.info("Leaving the ConfigMap to the garbage collector.")
