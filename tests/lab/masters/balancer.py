"""A TCP balancer in front of the API servers. Like a real one, it is a health check behind."""

import asyncio
import itertools
import sys
from pathlib import Path
from urllib.parse import urlsplit

from probe import Probe

# The connections to a server are cut once it has not been ready for this long.
CUT_AFTER = 6.0


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()
    except OSError:
        pass


async def until_dead(server: Probe) -> None:
    while server.good_within(CUT_AFTER):
        await asyncio.sleep(1)


async def relay(server: Probe, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    address = urlsplit(server.url)
    try:
        upstream, downstream = await asyncio.open_connection(address.hostname, address.port)
    except OSError:
        return
    work = (copy(reader, downstream), copy(upstream, writer), until_dead(server))
    tasks = [asyncio.create_task(part) for part in work]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    downstream.close()


async def main(lab: Path) -> None:
    servers = [Probe(lab, url, "/readyz") for url in sorted(lab.glob("master-*/api.url"))]
    turns = itertools.count()

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if ready := [server for server in servers if server.answers]:
            await relay(ready[next(turns) % len(ready)], reader, writer)
        writer.close()

    address = urlsplit((lab / "url").read_text().strip())
    listener = await asyncio.start_server(accept, address.hostname, address.port)
    await listener.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
