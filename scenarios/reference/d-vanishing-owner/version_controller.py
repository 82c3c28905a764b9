"""Writes into each new Template which version of each component it gets."""

import fleet
import kube
from fleet import TEMPLATES, name_of
from kube import Object

PINS = kube.path("v1", "configmaps", "default")

client = kube.Client("version-controller")


def version_of(component: str) -> str:
    pin = client.get(PINS, f"pin-{component}")
    return str(pin["data"]["version"]) if pin else "stable"


def save(template: Object) -> None:
    try:
        client.replace(TEMPLATES, template)
    except kube.ApiError as error:
        if error.status != 409 or fleet.FIXED:
            raise
        # The flaw: this answers a conflict by sending the old copy under the new version, which
        # undoes whatever was written in between. The fix is to start over from a fresh read.
        if latest := client.get(TEMPLATES, name_of(template)):
            template["metadata"]["resourceVersion"] = latest["metadata"]["resourceVersion"]
            client.replace(TEMPLATES, template)


def resolve(template: Object) -> None:
    spec = template["spec"]
    spec["versions"] = {component: version_of(component) for component in spec["components"]}
    template["status"] = fleet.readiness(True, "Resolved")
    fleet.widen(until=lambda: is_adopted(template), seconds=20)
    save(template)


def is_adopted(template: Object) -> bool:
    latest = client.get(TEMPLATES, name_of(template))
    return latest is None or "ownerReferences" in latest["metadata"]


def reconcile() -> None:
    for template in client.list(TEMPLATES):
        if "versions" not in template["spec"]:
            resolve(template)


if __name__ == "__main__":
    kube.control(client, [TEMPLATES], reconcile)
