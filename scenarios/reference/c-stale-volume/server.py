"""Holds the workloads that should run, and the agent's report on them.

server.py serve STATE   serve, starting with the workloads in the file STATE
server.py set STATE     replace the workloads, and wait until the agent has acted
server.py wait          wait until the agent has acted
"""

import json
import os
import sys
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

POLL_SECONDS = 0.05


def port_file() -> Path:
    """The server takes any free port, and names it here."""
    return Path(os.environ["SOAKLOOP_ARTIFACTS"], "server.port")


def call(change: dict[str, Any] | None = None) -> Any:
    """Makes a change, if one is given, and returns the server's state."""
    connection = HTTPConnection("127.0.0.1", int(port_file().read_text()), timeout=30)
    try:
        connection.request("POST", "/", json.dumps(change or {}))
        return json.load(connection.getresponse())
    finally:
        connection.close()


def serve(workloads: dict[str, str]) -> None:
    state: dict[str, Any] = {"workloads": workloads, "generation": 1, "observed": 0}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            change = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.update(change)
            if "workloads" in change:
                state["generation"] += 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(state).encode())

        def log_message(self, format: str, *args: Any) -> None:
            """The agent's polling would drown everything else."""

    server = HTTPServer(("127.0.0.1", 0), Handler)
    port_file().write_text(str(server.server_port))
    print(f"INFO listening on port {server.server_port}", flush=True)
    server.serve_forever()


def wait_for_agent() -> None:
    while (state := call())["observed"] < state["generation"]:
        time.sleep(POLL_SECONDS)


def main() -> None:
    match sys.argv[1:]:
        case ["serve", path]:
            serve(json.loads(Path(path).read_text()))
        case ["set", path]:
            call({"workloads": json.loads(Path(path).read_text())})
            wait_for_agent()
        case ["wait"]:
            wait_for_agent()
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
