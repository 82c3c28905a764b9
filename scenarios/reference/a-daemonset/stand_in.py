"""Does what each pre-install pod would do, because no container runs on a simulated node."""

import os

import kube

PODS = kube.path("v1", "pods", "runtime-system")
NODES = kube.path("v1", "nodes")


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
            running = pod["status"]["phase"] == "Running" and not kube.deleting(pod)
            if running and uid not in finished:
                label = {"metadata": {"labels": {"example.com/done": "true"}}}
                client.patch(NODES, pod["spec"]["nodeName"], label)
                finished.add(uid)

    kube.control(client, [PODS], reconcile)


if __name__ == "__main__":
    main()
