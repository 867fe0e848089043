"""Every entry that Redis ever held, from its append-only files: workers trim the streams themselves."""

from collections import defaultdict

import hiredis

from tests.support import wait_until


class Journal:
    def __init__(self, server, folder):
        self._server, self._folder = server, folder
        folder.mkdir()

    def compact(self):
        """Keeps restarts quick. The files that Redis then deletes live on under a second name."""
        self._keep_files()
        with self._server.client() as redis:
            redis.bgrewriteaof()
            wait_until(
                lambda: not any(redis.info()[f"aof_rewrite_{is_}"] for is_ in ("in_progress", "scheduled"))
            )

    def entries(self):
        self._keep_files()
        streams = defaultdict(list)
        for file in sorted(self._folder.iterdir(), key=lambda file: int(file.name.split(".")[2])):
            for name, *arguments in _commands(file):
                if name.upper() == b"XADD":
                    key, entry_id, *flat = (part for part in arguments if part != b"NOMKSTREAM")
                    fields = dict(zip(flat[::2], flat[1::2], strict=True))
                    fields.pop(b"data", None)  # a delta, of which only the place matters
                    streams[key.decode()].append((entry_id, fields))
        return streams

    def _keep_files(self):
        for file in self._server.folder.glob("appendonlydir/*.incr.aof"):
            if not (kept := self._folder / file.name).exists():
                kept.hardlink_to(file)


def _commands(file):
    reader = hiredis.Reader()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            reader.feed(block)
            yield from iter(reader.gets, False)
