"""Does what each pre-install pod would do, because no container runs on a simulated node."""

import os

import kube

PODS = kube.path("v1", "pods", "runtime-system")
NODES = kube.path("v1", "nodes")
DONE = "example.com/done"


def is_running(pod: kube.Object | None) -> bool:
    return pod is not None and pod["status"]["phase"] == "Running" and not kube.deleting(pod)


def main() -> None:
    client = kube.Client("pre-install")
    finished: set[str] = set()

    def reconcile() -> None:
        if os.environ.get("IMAGE"):
            # The pods run for real.
            return
        pods = {pod["metadata"]["uid"]: pod for pod in client.list(PODS, "app=pre-install")}
        finished.intersection_update(pods)
        for uid, pod in pods.items():
            if is_running(pod) and uid not in finished:
                name = pod["spec"]["nodeName"]
                node = client.get(NODES, name) or {}
                # A real pod cannot write once it has gone, so this one looks again after a restart or a stall.
                is_done = DONE in node.get("metadata", {}).get("labels", {})
                if not is_done and is_running(client.get(PODS, pod["metadata"]["name"])):
                    client.patch(NODES, name, {"metadata": {"labels": {DONE: "true"}}})
                finished.add(uid)

    kube.control(client, [PODS], reconcile)


if __name__ == "__main__":
    main()
