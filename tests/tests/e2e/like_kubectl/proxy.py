"""A proxy on loopback that speaks HTTP, HTTPS and SOCKS 5, and notes each request in a file.

It leads only to loopback. Usage: proxy.py NOTES [CERTIFICATE KEY]. It prints its port.
The user `busy` gets 429 at the first try of discovery and of each request for the object `map`.
"""

import base64
import contextlib
import socket
import socketserver
import ssl
import sys
import threading
from urllib.parse import urlsplit

seen: set[str] = set()


def note(line: str) -> None:
    with open(sys.argv[1], "a") as notes:
        notes.write(line + "\n")


def copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while piece := source.recv(65536):
            sink.sendall(piece)
        sink.shutdown(socket.SHUT_RDWR)


def relay(client: socket.socket, port: int, first: bytes = b"") -> None:
    with socket.create_connection(("127.0.0.1", port)) as server:
        server.sendall(first)
        threading.Thread(target=copy, args=(client, server), daemon=True).start()
        copy(server, client)


def socks(client: socket.socket) -> None:
    def counted() -> bytes:
        return client.recv(client.recv(1)[0])

    client.recv(1)
    who = ""
    if 2 in counted():
        client.sendall(b"\5\2")
        client.recv(1)
        who = f"{counted().decode()}:{counted().decode()}"
        client.sendall(b"\1\0")
    else:
        client.sendall(b"\5\0")
    host = counted().decode() if client.recv(4)[3] == 3 else socket.inet_ntoa(client.recv(4))
    port = int.from_bytes(client.recv(2), "big")
    note(f"SOCKS {host}:{port} {who}")
    if host == "127.0.0.1":
        client.sendall(b"\5\0\0\1" + bytes(6))
        relay(client, port)


def http(client: socket.socket) -> None:
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += client.recv(1) or sys.exit()
    first, *lines = head.decode().strip().split("\r\n")
    verb, target, _ = first.split()
    secrets = [line.split()[-1] for line in lines if line.lower().startswith("proxy-authorization")]
    who = base64.b64decode("".join(secrets)).decode()
    url = urlsplit("//" + target if verb == "CONNECT" else target)
    note(f"{verb} {url.netloc} {who}")
    if url.hostname != "127.0.0.1":
        client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
    elif verb == "CONNECT":
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        relay(client, url.port or 443)
    elif who == "busy:" and first not in seen and ("/map" in target or url.path == "/apis"):
        seen.add(first)
        note(f"429 {verb} {url.path}")
        client.sendall(b"HTTP/1.1 429 Busy\r\nRetry-After: 1\r\nConnection: close\r\n\r\n")
        client.shutdown(socket.SHUT_WR)
        while client.recv(65536):
            pass
    else:
        relay(client, url.port or 80, head[:-2] + b"Connection: close\r\n\r\n")


class Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        first = self.request.recv(1, socket.MSG_PEEK)
        if first == b"\5":
            socks(self.request)
        elif first == b"\x16":
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(sys.argv[2], sys.argv[3])
            http(tls.wrap_socket(self.request, server_side=True))
        else:
            http(self.request)


socketserver.ThreadingTCPServer.request_queue_size = 256
with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
    print(listener.server_address[1], flush=True)
    listener.serve_forever()
