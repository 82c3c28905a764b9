"""A small Kubernetes client and reconcile loop for the reference scenarios' controllers."""

import base64
import http.client
import json
import os
import ssl
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlencode, urlsplit

Object = dict[str, Any]

# Long enough for an API server to restart.
RETRY_SECONDS = 60
# The server ends each watch after this long, so a longer silence means a dead connection.
WATCH_SECONDS = 50
DROPPED = (OSError, http.client.HTTPException)
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class ApiError(Exception):
    """The API server refused a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


def path(api_version: str, plural: str, namespace: str | None = None) -> str:
    """The URL path of a collection, as in `path("apps/v1", "daemonsets", "default")`."""
    root = "apis" if "/" in api_version else "api"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/{root}/{api_version}{scope}/{plural}"


def owner_reference(owner: Object) -> Object:
    """An entry for `metadata.ownerReferences` that points at `owner`."""
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
    }


def deleting(item: Object) -> bool:
    """Whether an object's deletion has begun."""
    return "deletionTimestamp" in item["metadata"]


def _read_kubeconfig(file: str | None) -> tuple[Object, Object]:
    """The cluster and the user of the current context, or those of the pod that this runs in."""
    if not file and "KUBECONFIG" not in os.environ and SERVICE_ACCOUNT.exists():
        authority = {"certificate-authority": SERVICE_ACCOUNT / "ca.crt"}
        user = {"token": (SERVICE_ACCOUNT / "token").read_text()}
        return {"server": f"https://{os.environ['KUBERNETES_SERVICE_HOST']}", **authority}, user
    file = file or os.environ["KUBECONFIG"]
    try:
        config = json.loads(Path(file).read_text())
    except ValueError:
        # The standard library reads no YAML, so kubectl translates.
        view = ["kubectl", "--kubeconfig", file, "config", "view", "--raw", "--flatten", "-ojson"]
        config = json.loads(subprocess.check_output(view))

    def entry(kind: str, name: str) -> Object:
        found: Object = next(item[kind] for item in config[f"{kind}s"] if item["name"] == name)
        return found

    context = entry("context", config["current-context"])
    return entry("cluster", context["cluster"]), entry("user", context["user"])


def _tls(cluster: Object, user: Object) -> ssl.SSLContext:
    def pem(table: Object, key: str) -> str:
        if table.get(key):
            return Path(table[key]).read_text()
        return base64.b64decode(table.get(f"{key}-data") or "").decode()

    context = ssl.create_default_context(cadata=pem(cluster, "certificate-authority") or None)
    # Python 3.13 demands certificate extensions that many clusters' authorities lack.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if certificate := pem(user, "client-certificate"):
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(f"{certificate}\n{pem(user, 'client-key')}")
            file.flush()
            context.load_cert_chain(file.name)
    return context


class Client:
    """One cluster, as the program `name`. Threads may share it."""

    def __init__(self, name: str, kubeconfig: str | None = None) -> None:
        cluster, user = _read_kubeconfig(kubeconfig)
        self._server = urlsplit(cluster["server"])
        self._tls = _tls(cluster, user)
        self._headers = {"User-Agent": name, "Accept": "application/json"}
        if user.get("token"):
            self._headers["Authorization"] = f"Bearer {user['token']}"
        self._thread = threading.local()

    def _connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(
            self._server.netloc, context=self._tls, timeout=WATCH_SECONDS + 10
        )

    def _send(self, method: str, url: str, body: Object | None) -> tuple[int, bytes]:
        if not hasattr(self._thread, "connection"):
            self._thread.connection = self._connect()
        connection: http.client.HTTPSConnection = self._thread.connection
        form = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else json.dumps(body).encode()
        try:
            headers = {**self._headers, "Content-Type": form}
            connection.request(method, self._server.path.rstrip("/") + url, data, headers)
            response = connection.getresponse()
            return response.status, response.read()
        except DROPPED:
            connection.close()
            raise

    def request(self, method: str, url: str, body: Object | None = None) -> Object:
        """Sends one request, again after a 429, a 5xx or a dropped connection."""
        deadline, pause = time.monotonic() + RETRY_SECONDS, 0.05
        while True:
            try:
                status, text = self._send(method, url, body)
            except DROPPED as error:
                status, text = 503, str(error).encode()
            if status < 300:
                answer: Object = json.loads(text)
                return answer
            if (status != 429 and status < 500) or time.monotonic() > deadline:
                raise ApiError(status, f"{method} {url}: {text.decode(errors='replace').strip()}")
            time.sleep(pause)
            pause = min(2 * pause, 1)

    def _unless(self, status: int, method: str, url: str, body: Object | None) -> Object | None:
        try:
            return self.request(method, url, body)
        except ApiError as error:
            if error.status != status:
                raise
            return None

    def get(self, collection: str, name: str) -> Object | None:
        """The object, or None if there is none."""
        return self._unless(404, "GET", f"{collection}/{name}", None)

    def create(self, collection: str, item: Object) -> Object:
        """Creates the object. If its name is taken, as after a retry, returns what is there."""
        while True:
            made = self._unless(409, "POST", collection, item)
            if found := made or self.get(collection, item["metadata"]["name"]):
                return found

    def replace(self, collection: str, item: Object) -> Object:
        """Writes the whole object. Raises a 409 if it has changed since it was read."""
        return self.request("PUT", f"{collection}/{item['metadata']['name']}", item)

    def patch(self, collection: str, name: str, change: Object) -> Object | None:
        """Applies a merge patch; None if the object is gone. `name` may end in `/status`."""
        while True:
            try:
                return self._unless(404, "PATCH", f"{collection}/{name}", change)
            except ApiError as error:
                # Only a patch that names a version has to be worked out anew after a conflict.
                if error.status != 409 or "resourceVersion" in change.get("metadata", {}):
                    raise
                time.sleep(0.05)

    def delete(self, collection: str, name: str, propagation: str = "Background") -> None:
        """Begins the object's deletion, if it exists."""
        self._unless(404, "DELETE", f"{collection}/{name}", {"propagationPolicy": propagation})

    def watch(self, collection: str) -> Iterator[tuple[str, Object]]:
        """Yields events for ever. Each connection starts with `("OPENED", {})` and all objects."""
        # Without a version, the server may wait for seconds until its cache has caught up.
        query = urlencode({"watch": 1, "resourceVersion": 0, "timeoutSeconds": WATCH_SECONDS})
        url = f"{self._server.path.rstrip('/')}{collection}?{query}"
        while True:
            connection = self._connect()
            try:
                connection.request("GET", url, headers=self._headers)
                response = connection.getresponse()
                if response.status == 200:
                    yield "OPENED", {}
                    for line in response:
                        event = json.loads(line)
                        if event["type"] == "ERROR":
                            break
                        yield event["type"], event["object"]
            except (*DROPPED, ValueError) as error:
                print(f"watching {collection} again: {error}", flush=True)
            finally:
                connection.close()
            time.sleep(0.2)

    def events(self, collection: str, version: str) -> Iterator[tuple[str, Object]]:
        """Yields the events after `version` until one connection ends. Raises if it fails."""
        query = urlencode(
            {
                "watch": 1,
                "resourceVersion": version,
                "allowWatchBookmarks": "true",
                "timeoutSeconds": WATCH_SECONDS,
            }
        )
        url = f"{self._server.path.rstrip('/')}{collection}?{query}"
        with closing(self._connect()) as connection:
            connection.request("GET", url, headers=self._headers)
            response = connection.getresponse()
            if response.status != 200:
                raise ApiError(response.status, f"GET {url}")
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], f"GET {url}")
                yield event["type"], event["object"]

    def list(self, collection: str, labels: str = "") -> list[Object]:
        """The objects that match a label selector, each with its `apiVersion` and `kind`."""
        found = self.request("GET", f"{collection}?{urlencode({'labelSelector': labels})}")
        kind = {"apiVersion": found["apiVersion"], "kind": found["kind"].removesuffix("List")}
        return [{**kind, **item} for item in found["items"]]


def wait_until(done: Callable[[], object]) -> None:
    """Polls until `done` gives something true. The caller's phase sets the limit."""
    while not done():
        time.sleep(0.05)


def control(
    client: Client, collections: list[str], reconcile: Callable[[], None], resync: float = 5
) -> NoReturn:
    """Calls `reconcile` after any change to the collections, and after `resync` idle seconds.

    `reconcile` is told nothing and reads the world afresh. If the API server refuses one of its
    requests, it runs again. The line `watching` is printed once all watches are open.
    """
    dirty = threading.Event()

    def follow(collection: str, opened: threading.Event) -> None:
        for _ in client.watch(collection):
            opened.set()
            dirty.set()

    watches = {collection: threading.Event() for collection in collections}
    for watch in watches.items():
        threading.Thread(target=follow, args=watch, daemon=True).start()
    for opened in watches.values():
        opened.wait()
    print("watching", flush=True)
    while True:
        dirty.wait(resync)
        dirty.clear()
        try:
            reconcile()
        except ApiError as error:
            print(f"will reconcile again: {error}", flush=True)
            time.sleep(0.1)
            dirty.set()
