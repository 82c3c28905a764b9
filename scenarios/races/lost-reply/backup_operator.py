"""Books a slot, which is a ConfigMap in the namespace `vault`, for each Backup."""

import itertools
import os
from typing import Any

import kopf
import kube

FIXED = os.environ.get("FIXED") == "1"
BACKUPS = kube.path("example.com/v1", "backups", "default")
SLOTS = kube.path("v1", "configmaps", "vault")

# Under kopf's own User-Agent, so that the operator's writes and watches are those of one client.
client = kube.Client("kopf")


@kopf.on.startup()
def configure(*, settings: kopf.OperatorSettings, **_: Any) -> None:
    # One write then holds both kopf's notes and `Ready`, so a crash cannot part them.
    settings.persistence.diffbase_storage = kopf.StatusDiffBaseStorage()
    settings.persistence.progress_storage = kopf.StatusProgressStorage()
    settings.persistence.finalizer = "example.com/cleanup"
    settings.networking.error_backoffs = itertools.repeat(0.5)
    settings.posting.enabled = False


def current(body: kopf.Body) -> kube.Object | None:
    """The Backup as the server has it, unless the event was about one that has gone."""
    backup = client.get(BACKUPS, body["metadata"]["name"])
    return backup if backup and backup["metadata"]["uid"] == body.meta.uid else None


def find_slot(body: kopf.Body) -> kube.Object | None:
    return next(iter(client.list(SLOTS, f"example.com/backup={body.meta.name}")), None)


@kopf.on.create("example.com", "backups", backoff=0.5)
def book(*, body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
    backup = current(body)
    if backup is None or kube.deleting(backup):
        return
    if find_slot(body) is None:
        # The flaw: the client sends a request again that had no answer, and each makes a slot.
        name = {"name": body.meta.name} if FIXED else {"generateName": f"{body.meta.name}-"}
        metadata = {**name, "labels": {"example.com/backup": body.meta.name}}
        client.create(SLOTS, {"metadata": metadata, "data": {"source": body.spec["source"]}})
    patch.status["conditions"] = [{"type": "Ready", "status": "True"}]


@kopf.on.delete("example.com", "backups", backoff=0.5)
def release(*, body: kopf.Body, **_: Any) -> None:
    if current(body) and (slot := find_slot(body)):
        client.delete(SLOTS, slot["metadata"]["name"])
