"""An informer, a work queue and an owner's life cycle, for the operators of the race scenarios."""

import os
import threading
import time
from collections.abc import Callable
from typing import NoReturn

import kube
from kube import Object

FIXED = os.environ.get("FIXED") == "1"
FINALIZER = "example.com/cleanup"
# The type of event for an object that a new list no longer has: client-go's tombstone.
VANISHED = "VANISHED"


def follow(
    client: kube.Client,
    collection: str,
    relist: Callable[[], str],
    handle: Callable[[str, Object], None],
) -> NoReturn:
    """Watches from the version that `relist` returns, and calls that again when it has expired."""
    version = None
    while True:
        try:
            version = version or relist()
            for event, item in client.events(collection, version):
                if event != "BOOKMARK":
                    handle(event, item)
                version = item["metadata"]["resourceVersion"]
        except (kube.ApiError, *kube.DROPPED, ValueError) as error:
            print(f"following {collection} again: {error}", flush=True)
            if isinstance(error, kube.ApiError) and error.status == 410:
                version = None
        time.sleep(0.1)


class Informer:
    """A cache of one collection, which tells `handle` of each change, in order.

    With `any_version`, the first list may come from an API server that is behind, as that of
    client-go's reflector may. Every other list is current.
    """

    def __init__(
        self,
        client: kube.Client,
        collection: str,
        handle: Callable[[str, Object], None] = lambda _event, _item: None,
        *,
        any_version: bool = False,
    ) -> None:
        self._client = client
        self._collection = collection
        self._handle = handle
        self._query = "?resourceVersion=0" if any_version else ""
        self._items: dict[str, Object] = {}
        self._listed = threading.Event()

    def start(self) -> None:
        """Returns once `handle` has been told of all that the first list holds."""
        arguments = (self._client, self._collection, self._list, self._store)
        threading.Thread(target=follow, args=arguments, daemon=True).start()
        self._listed.wait()

    def get(self, name: str) -> Object | None:
        """The object as last heard of."""
        return self._items.get(name)

    def _store(self, event: str, item: Object) -> None:
        if event in ("DELETED", VANISHED):
            self._items.pop(item["metadata"]["name"], None)
        else:
            self._items[item["metadata"]["name"]] = item
        self._handle(event, item)

    def _list(self) -> str:
        found = self._client.request("GET", self._collection + self._query)
        self._query = ""
        uids = {item["metadata"]["uid"] for item in found["items"]}
        for item in list(self._items.values()):
            if item["metadata"]["uid"] not in uids:
                self._store(VANISHED, item)
        for item in found["items"]:
            self._store("MODIFIED" if self.get(item["metadata"]["name"]) else "ADDED", item)
        self._listed.set()
        return str(found["metadata"]["resourceVersion"])


class Queue:
    """Names that wait for one worker, each at most once."""

    def __init__(self) -> None:
        self._names: dict[str, None] = {}
        self._filled = threading.Condition()

    def add(self, name: str) -> None:
        """Has the name reconciled, also if that is under way."""
        with self._filled:
            self._names[name] = None
            self._filled.notify()

    def handle(self, _event: str, item: Object) -> None:
        """An informer's handler that adds the object's own name."""
        self.add(item["metadata"]["name"])

    def work(self, reconcile: Callable[[str], None]) -> NoReturn:
        """Prints `watching`, then reconciles each name. One that fails is tried again."""
        print("watching", flush=True)
        while True:
            with self._filled:
                self._filled.wait_for(lambda: self._names)
                name = next(iter(self._names))
                del self._names[name]
            try:
                reconcile(name)
            except (kube.ApiError, LookupError, ValueError) as error:
                print(f"will reconcile {name} again: {error}", flush=True)
                threading.Timer(0.2, self.add, [name]).start()


def is_ready(item: Object) -> bool:
    """Whether the object's present spec has been carried out."""
    return bool(item.get("status", {}).get("observedGeneration") == item["metadata"]["generation"])


def mark_ready(client: kube.Client, collection: str, item: Object) -> None:
    """Says that the spec has been carried out. Raises a 409 if `item` is out of date."""
    if is_ready(item):
        return
    metadata = item["metadata"]
    status = {
        "observedGeneration": metadata["generation"],
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    change = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
    client.patch(collection, f"{metadata['name']}/status", change)


def manage(
    client: kube.Client,
    collection: str,
    owner: Object | None,
    build: Callable[[Object], None],
    remove: Callable[[Object], None],
) -> None:
    """Calls `build` for a living owner, and `remove` for one that is being deleted.

    A finalizer keeps the owner from before the first `build` until after `remove`. So if `owner`
    has just been read from the server, neither can outlast it or touch a namesake's children.
    """
    if owner is None:
        return
    metadata = owner["metadata"]
    finalizers = metadata.get("finalizers", [])

    def set_finalizers(names: list[str]) -> Object | None:
        change = {"resourceVersion": metadata["resourceVersion"], "finalizers": names}
        return client.patch(collection, metadata["name"], {"metadata": change})

    if kube.deleting(owner):
        if FINALIZER in finalizers:
            remove(owner)
            set_finalizers([name for name in finalizers if name != FINALIZER])
    elif held := owner if FINALIZER in finalizers else set_finalizers([*finalizers, FINALIZER]):
        build(held)
        mark_ready(client, collection, held)


def put(client: kube.Client, collection: str, name: str, data: dict[str, str]) -> Object:
    """Makes a ConfigMap or a Secret hold just `data`, and returns it as the server has it."""
    item = client.get(collection, name) or client.create(
        collection, {"metadata": {"name": name}, "data": data}
    )
    if item.get("data", {}) == data:
        return item
    return client.replace(collection, {**item, "data": data})
