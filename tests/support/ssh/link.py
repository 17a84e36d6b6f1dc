"""A TCP proxy on loopback that plays a slow or failing network, and counts what crosses it.

    with Link(server.port, rtt_s=0.02) as link:
        SshTransport(server.address_at(link.port))
        link.freeze(after_bytes=100_000)

Benchmarks use this too, so it does not import pytest.
"""

import asyncio
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field

HOST = "127.0.0.1"
UP, DOWN = 0, 1


@dataclass
class _Connection:
    writers: list = field(default_factory=list)
    depth: list = field(default_factory=lambda: [1, 0])
    """For each direction, the longest chain of request and answer behind what it has delivered."""

    def abort(self):
        for writer in self.writers:
            writer.transport.abort()


class Link:
    """`rtt_s` delays the TCP handshake as well as the data. `bytes_per_s` is for each direction."""

    def __init__(self, target_port, rtt_s=0.0, bytes_per_s=None):
        self._target_port = target_port
        self._rtt_s = rtt_s
        self._bytes_per_s = bytes_per_s
        self._connections = []
        self._bytes = [0, 0]
        self._fault, self._freezes_at_answer = None, False
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._server = None
        self.port = 0
        self.faulted = threading.Event()
        """Set once a cut or freeze has happened."""

    @property
    def connections(self):
        return len(self._connections)

    @property
    def bytes_up(self):
        return self._bytes[UP]

    @property
    def bytes_down(self):
        return self._bytes[DOWN]

    @property
    def round_trips(self):
        """Over all connections, TCP handshakes included. Meaningful only with some `rtt_s`.

        It errs upwards: whatever the client sends is taken to depend on all it had received.
        """
        return sum(1 + connection.depth[DOWN] for connection in self._connections)

    def cut(self, after_bytes=0):
        """Drops the open connections, now or after so many more bytes. New ones are served."""
        self._call(self._arm(self._cut, after_bytes))

    def freeze(self, after_bytes=0):
        """Passes nothing, not even a close, until `thaw`. New connections freeze too."""
        self._call(self._arm(self._flowing.clear, after_bytes))

    def freeze_at_next_answer(self):
        self._freezes_at_answer = True

    def thaw(self):
        self._loop.call_soon_threadsafe(self._flowing.set)

    def refuse(self):
        """Stops listening until `listen`. Open connections go on."""
        self._call(self._refuse())

    def listen(self):
        self._call(self._listen())

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.listen()
        return self

    def __exit__(self, *_):
        self._call(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self):
        self._server = await asyncio.start_server(self._serve, HOST, self.port, backlog=256)
        self.port = self._server.sockets[0].getsockname()[1]

    async def _refuse(self):
        self._server.close()

    async def _shut_down(self):
        self._server.close()
        self._cut()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _arm(self, action, after_bytes):
        self.faulted.clear()
        self._fault = (sum(self._bytes) + after_bytes, action)
        self._strike_if_due()

    def _strike_if_due(self):
        if self._fault and sum(self._bytes) >= self._fault[0]:
            (_, action), self._fault = self._fault, None
            action()
            self.faulted.set()

    def _cut(self):
        for connection in self._connections:
            connection.abort()

    async def _serve(self, client_reader, client_writer):
        connection = _Connection([client_writer])
        self._connections.append(connection)
        with suppress(OSError, asyncio.CancelledError, ExceptionGroup):
            await asyncio.sleep(self._rtt_s)
            up, down = asyncio.Queue(256), asyncio.Queue(256)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._read(connection, UP, client_reader, client_writer, up))
                # The server learns of a connection with the handshake's third packet.
                await asyncio.sleep(self._rtt_s / 2)
                reader, writer = await asyncio.open_connection(HOST, self._target_port)
                connection.writers.append(writer)
                tasks.create_task(self._read(connection, DOWN, reader, writer, down))
                tasks.create_task(self._deliver(connection, UP, up, writer))
                tasks.create_task(self._deliver(connection, DOWN, down, client_writer))
        for writer in connection.writers:
            writer.close()

    async def _read(self, connection, direction, reader, writer, in_flight):
        data = True
        while data:
            data = b""
            with suppress(OSError):
                data = await reader.read(16 << 10 if self._bytes_per_s else 64 << 10)
                # The proxy's own delayed acknowledgements are no part of the network it plays.
                if hasattr(socket, "TCP_QUICKACK"):
                    sock = writer.get_extra_info("socket")
                    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            depth = connection.depth[DOWN] + 1 if direction == UP else connection.depth[UP]
            await in_flight.put((self._loop.time() + self._rtt_s / 2, depth, data))

    async def _deliver(self, connection, direction, in_flight, writer):
        while True:
            due, depth, data = await in_flight.get()
            if (wait_s := due - self._loop.time()) > 0:
                await asyncio.sleep(wait_s)
            if direction == DOWN and self._freezes_at_answer:
                self._freezes_at_answer = False
                self._flowing.clear()
            await self._flowing.wait()
            if not data:
                writer.write_eof()
                return
            connection.depth[direction] = max(connection.depth[direction], depth)
            if self._bytes_per_s:
                await asyncio.sleep(len(data) / self._bytes_per_s)
            await self._write(direction, data, writer)

    async def _write(self, direction, data, writer):
        while data:
            await self._flowing.wait()
            if writer.is_closing():
                raise ConnectionResetError
            count = self._fault[0] - sum(self._bytes) if self._fault else len(data)
            part, data = data[:count], data[count:]
            writer.write(part)
            self._bytes[direction] += len(part)
            self._strike_if_due()
            await writer.drain()
