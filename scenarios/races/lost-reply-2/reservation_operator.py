"""Counts the Reservations' seats in a ledger, a ConfigMap that cannot go while any are taken."""

import informer
import kube
from kube import Object

RESERVATIONS = kube.path("example.com/v1", "reservations", "default")
CONFIG_MAPS = kube.path("v1", "configmaps", "default")
LEDGER = "ledger"

client = kube.Client("reservation-operator")


def read_ledger() -> Object:
    return client.request("GET", f"{CONFIG_MAPS}/{LEDGER}")


def entry(reservation: Object) -> str:
    return f"held.{reservation['metadata']['name']}"


def count(ledger: Object, seats: int) -> None:
    ledger["data"]["taken"] = str(int(ledger["data"].get("taken", 0)) + seats)


def take(reservation: Object) -> None:
    key, seats = entry(reservation), reservation["spec"]["seats"]
    ledger = read_ledger()
    if key in ledger["data"]:
        return
    while True:
        ledger["data"][key] = str(seats)
        count(ledger, seats)
        try:
            client.replace(CONFIG_MAPS, ledger)
            return
        except kube.ApiError as error:
            if error.status != 409:
                raise
        ledger = read_ledger()
        # The flaw is not to look again: the other writer may have been this very update.
        if informer.FIXED and key in ledger["data"]:
            return


def give_back(reservation: Object) -> None:
    ledger = client.get(CONFIG_MAPS, LEDGER)
    if ledger and (seats := ledger["data"].pop(entry(reservation), None)):
        count(ledger, -int(seats))
        client.replace(CONFIG_MAPS, ledger)


def close_ledger() -> None:
    ledger = client.get(CONFIG_MAPS, LEDGER)
    if ledger and kube.deleting(ledger) and ledger["data"].get("taken", "0") == "0":
        ledger["metadata"]["finalizers"] = []
        client.replace(CONFIG_MAPS, ledger)


def reconcile(name: str) -> None:
    informer.manage(client, RESERVATIONS, client.get(RESERVATIONS, name), take, give_back)
    close_ledger()


queue = informer.Queue()
informer.Informer(client, CONFIG_MAPS, queue.handle).start()
informer.Informer(client, RESERVATIONS, queue.handle).start()
queue.work(reconcile)
