"""Keeps a ConfigMap for each Router, with an entry for each Route that names it."""

import informer
import kube
from kube import Object

ROUTERS = kube.path("example.com/v1", "routers", "default")
ROUTES = kube.path("example.com/v1", "routes", "default")
CONFIG_MAPS = kube.path("v1", "configmaps", "default")

client = kube.Client("router-operator")
queue = informer.Queue()
routes: dict[str, Object] = {}


def note_route(event: str, route: Object) -> None:
    if event == informer.VANISHED and not informer.FIXED:
        # The flaw: a deletion that only a new list reveals is dropped.
        return
    if event in ("DELETED", informer.VANISHED):
        routes.pop(route["metadata"]["name"], None)
    else:
        routes[route["metadata"]["name"]] = route
    queue.add(route["spec"]["router"])


def build(router: Object) -> None:
    name = router["metadata"]["name"]
    own = [route for route in routes.copy().values() if route["spec"]["router"] == name]
    table = {route["metadata"]["name"]: route["spec"]["backend"] for route in own}
    informer.put(client, CONFIG_MAPS, name, table)
    for route in own:
        informer.mark_ready(client, ROUTES, route)


def remove(router: Object) -> None:
    client.delete(CONFIG_MAPS, router["metadata"]["name"])


def reconcile(name: str) -> None:
    informer.manage(client, ROUTERS, client.get(ROUTERS, name), build, remove)


informer.Informer(client, ROUTES, note_route).start()
informer.Informer(client, ROUTERS, queue.handle).start()
queue.work(reconcile)
