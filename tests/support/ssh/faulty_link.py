"""A `Link` that fails at a given point of each connection, and notes when it was in use."""

import time
from collections import Counter

from tests.support.ssh.link import DOWN, UP, Link


class FaultyLink(Link):
    def __init__(self, target_port, rtt_s=0.0):
        super().__init__(target_port, rtt_s)
        self.first_connection_at = self.last_answer_at = None
        self.one_way = False
        """While this is set, what the client sends is dropped."""
        self._sent = Counter()
        self._strike, self._after_bytes, self._times = None, 0, 0

    def fail(self, how, after_bytes, times=1000):
        """`how` is "cut" or "freeze". It strikes once a client has sent `after_bytes`."""
        self._strike = {"cut": self._cut, "freeze": self._flowing.clear}[how]
        self._after_bytes, self._times = after_bytes, times

    def mend(self):
        self._times = 0
        self.cut()
        self.thaw()
        if not self._server.is_serving():
            self.listen()

    async def _serve(self, client_reader, client_writer):
        self.first_connection_at = self.first_connection_at or time.monotonic()
        await super()._serve(client_reader, client_writer)

    async def _write(self, direction, data, writer):
        if direction == UP and self.one_way:
            return
        if direction == UP:
            room = self._after_bytes - self._sent[writer]
            self._sent[writer] += len(data)
            if self._times and 0 <= room < len(data):
                await super()._write(direction, data[:room], writer)
                self._times -= 1
                self._strike()
                data = data[room:]
        await super()._write(direction, data, writer)
        if direction == DOWN:
            self.last_answer_at = time.monotonic()
