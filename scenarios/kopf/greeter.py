"""Keeps a ConfigMap for each Greeting."""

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
def delete(*, logger: kopf.Logger, **_: Any) -> None:
    logger.info("Leaving the ConfigMap to the garbage collector.")
