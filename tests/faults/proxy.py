"""A loopback relay in front of a test's own Redis, which can drop connections and lose replies."""

import contextlib
import socket
import threading


class Proxy:
    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = set()
        self._marker = None
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        _cut(self._listener)
        self.drop_connections()

    def drop_connections(self):
        _cut(*self._sockets.copy())

    def lose_reply_to(self, marker):
        """The next request that holds `marker` is carried out, but its sender sees the connection break."""
        self._marker = marker

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self._listener.accept()[0]], daemon=True).start()

    def _relay(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(self._target) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets.add(client)
            is_doomed = threading.Event()
            threading.Thread(target=_pass_replies, args=(server, client, is_doomed), daemon=True).start()
            try:
                while request := client.recv(1 << 20):
                    if (marker := self._marker) and marker in request:
                        self._marker = None
                        is_doomed.set()
                    server.sendall(request)
            finally:
                self._sockets.discard(client)
                _cut(server)


def _pass_replies(server, client, is_doomed):
    with contextlib.suppress(OSError):
        while (reply := server.recv(1 << 20)) and not is_doomed.is_set():
            client.sendall(reply)
    _cut(client)


def _cut(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
