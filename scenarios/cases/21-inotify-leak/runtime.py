"""Watches a workload's files from `start` to `stop`, the two words that it takes on a port."""

import ctypes
import os
import socket


def main() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    server = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
    print("listening", flush=True)
    watcher = -1
    while True:
        with server.accept()[0] as client:
            if client.recv(16).startswith(b"start"):
                watcher = libc.inotify_init()
                if watcher < 0:
                    raise OSError(ctypes.get_errno(), "cannot create an inotify instance")
                continue
            if os.environ["FIXED"] == "1":
                os.close(watcher)
            client.sendall(b"stopped\n")


if __name__ == "__main__":
    main()
