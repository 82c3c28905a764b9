"""Prepares every node for a Runtime, and undoes that when the Runtime is deleted."""

import os
import signal
import sys
import threading
import time

import kube

RUNTIMES = kube.path("example.com/v1", "runtimes")
DAEMON_SETS = kube.path("apps/v1", "daemonsets", "runtime-system")
NODES = kube.path("v1", "nodes")
FINALIZER = "example.com/uninstall"
DONE = "example.com/done"
# How many seconds a reconcile in progress may take once the operator has been told to stop.
GRACE = float(os.environ["GRACE"])

PRE_INSTALL = f"""
set -e
kubectl label node "$NODE" {DONE}=true --overwrite --field-manager=pre-install
trap 'exit 0' TERM
while true; do sleep 3600 & wait; done
"""


def daemon_set() -> kube.Object:
    labels = {"app": "pre-install"}
    container: kube.Object = {
        "name": "pre-install",
        "image": os.environ.get("IMAGE", "example.com/pre-install:1"),
        "command": ["sh", "-c", PRE_INSTALL],
        "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
    }
    pod = {"serviceAccountName": "pre-install", "hostNetwork": True, "containers": [container]}
    if os.environ.get("ON_PODS") == "1":
        container["command"] = ["python3", "pre_install.py"]
        container["volumeMounts"] = [{"name": "opt", "mountPath": "/node/opt"}]
        pod["volumes"] = [{"name": "opt", "hostPath": {"path": "/opt"}}]
    return {
        "metadata": {"name": "pre-install"},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def widened() -> bool:
    first = "1" if os.environ.get("WIDEN") == "1" else os.environ.get("WIDEN_FROM")
    return first is not None and int(os.environ["SOAKLOOP_ITERATION"]) >= int(first)


def set_finalizers(client: kube.Client, runtime: kube.Object, finalizers: list[str]) -> None:
    metadata = runtime["metadata"]
    change = {"finalizers": finalizers, "resourceVersion": metadata["resourceVersion"]}
    client.patch(RUNTIMES, metadata["name"], {"metadata": change})


def install(client: kube.Client, runtime: kube.Object) -> None:
    found = client.get(DAEMON_SETS, "pre-install") or client.create(DAEMON_SETS, daemon_set())
    wanted = found["status"]["desiredNumberScheduled"]
    prepared = 0 < wanted == found["status"]["numberReady"] <= len(client.list(NODES, DONE))
    if prepared and "status" not in runtime:
        ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
        client.patch(RUNTIMES, f"{runtime['metadata']['name']}/status", ready)


def clean_up(client: kube.Client) -> None:
    if widened():
        time.sleep(2 * GRACE + 2)
    client.delete(DAEMON_SETS, "pre-install")
    for node in client.list(NODES, DONE):
        client.patch(NODES, node["metadata"]["name"], {"metadata": {"labels": {DONE: None}}})
    print("cleaned up", flush=True)


def uninstall(client: kube.Client, runtime: kube.Object) -> None:
    others = [name for name in runtime["metadata"]["finalizers"] if name != FINALIZER]
    if os.environ.get("FIXED") == "1":
        clean_up(client)
        set_finalizers(client, runtime, others)
    else:
        # The flaw: once the Runtime is gone, nothing says that there is work left to do.
        set_finalizers(client, runtime, others)
        clean_up(client)


def main() -> None:
    client = kube.Client("runtime-operator")
    busy = threading.Lock()

    def reconcile() -> None:
        with busy:
            for runtime in client.list(RUNTIMES):
                finalizers = runtime["metadata"].get("finalizers", [])
                if kube.deleting(runtime):
                    if FINALIZER in finalizers:
                        uninstall(client, runtime)
                elif FINALIZER in finalizers:
                    install(client, runtime)
                else:
                    set_finalizers(client, runtime, [*finalizers, FINALIZER])

    def shut_down() -> None:
        signal.sigwait([signal.SIGTERM])
        if not busy.acquire(timeout=GRACE):
            print("stopping in the middle of a reconcile", file=sys.stderr, flush=True)
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    threading.Thread(target=shut_down, daemon=True).start()
    kube.control(client, [RUNTIMES, DAEMON_SETS, NODES], reconcile)


if __name__ == "__main__":
    main()
