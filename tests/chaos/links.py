"""A loopback proxy between one client and one server, which can be made to fail."""

import asyncio
from collections import Counter
from contextlib import contextmanager

from qjs_infra.embedded.programs import free_port

CUT, STALLED, DEAF = "cut", "stalled", "deaf"


class _End(asyncio.Protocol):
    def __init__(self, link, other=None):
        self.link, self.other, self.is_server = link, other, other is not None
        self.transport, self.waiting, self.has_closed, self.is_spoilt = None, [], False, False

    def connection_made(self, transport):
        self.transport = transport
        self.link.ends.add(self)
        if self.link.faults[CUT]:
            transport.abort()
        elif not self.is_server:
            self.other = _End(self.link, self)
            self._dialling = asyncio.create_task(self._dial())

    async def _dial(self):
        try:
            await asyncio.get_running_loop().create_connection(lambda: self.other, "127.0.0.1", self.link.target)
        except OSError:
            self.other.has_closed = True
            self.transport.abort()
        self.pass_on()

    def data_received(self, data):
        self.is_spoilt |= self.is_server and bool(self.link.faults[DEAF])
        if not self.is_spoilt:
            self.link.awaited -= {text for text in self.link.awaited if self.is_server and text in data}
            self.waiting.append(data)
            self.pass_on()

    def connection_lost(self, error):
        self.has_closed = True
        self.pass_on()

    def pass_on(self):
        other = self.other
        if self.link.faults[STALLED] or (other and not (other.transport or other.has_closed)):
            return
        if other and other.transport and not other.transport.is_closing():
            other.transport.write(b"".join(self.waiting))
            if self.has_closed:
                other.transport.close()
        self.waiting.clear()
        if self.has_closed:
            self.link.ends.discard(self)


class Link:
    """`cut` resets every connection. `stalled` holds back both ways, and later delivers. `deaf` lets requests through,
    loses their answers, and in the end resets those connections."""

    def __init__(self, target):
        self.target, self.port = target, free_port()
        self.ends, self.faults = set(), Counter()
        self.awaited = set()
        """Each of these texts is taken out once the server has sent it."""

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(lambda: _End(self), "127.0.0.1", self.port)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self._reset(self.ends)

    @property
    def connections(self):
        return sum(end.is_server for end in self.ends)

    @staticmethod
    def _reset(ends):
        for end in list(ends):
            end.waiting.clear()
            end.transport.abort()

    @contextmanager
    def failing(self, how):
        self.faults[how] += 1
        if how == CUT:
            self._reset(self.ends)
        try:
            yield
        finally:
            self.faults[how] -= 1
            if how == DEAF:
                self._reset(end for end in self.ends if end.is_spoilt)
            for end in list(self.ends):
                end.pass_on()
