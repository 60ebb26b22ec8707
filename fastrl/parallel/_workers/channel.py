"""Length-prefixed messages over a stream socket."""

import socket

_HEADER = 8
_FIRST_READ = 16384
_NO_SIGPIPE = int(getattr(socket, "MSG_NOSIGNAL", 0))


class Channel:
    """One end of a request-reply connection, with one message in flight at a time.

    So the two sides never write at once, and cannot deadlock whatever the message sizes. On a
    non-blocking socket, `flush` and `receive` do what they can and are called again when it is ready.
    """

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self.unsent: bytes | memoryview = b""
        self._start = b""
        self._body: bytearray | None = None
        self._filled = 0

    def send(self, message: bytes) -> None:
        self.unsent = len(message).to_bytes(_HEADER, "little") + message
        self.flush()

    def flush(self) -> None:
        try:
            while (count := self.socket.send(self.unsent, _NO_SIGPIPE)) < len(self.unsent):
                self.unsent = memoryview(self.unsent)[count:]
        except BlockingIOError:
            return
        self.unsent = b""

    def receive(self) -> bytes | bytearray | None:
        """The next message, or None if it is incomplete. Raises EOFError once the peer has closed."""
        try:
            while self._body is None:
                if not (chunk := self.socket.recv(_FIRST_READ)):
                    raise EOFError
                data, self._start = self._start + chunk, b""
                size = int.from_bytes(data[:_HEADER], "little")
                if len(data) == _HEADER + size:
                    return data[_HEADER:]
                if len(data) < _HEADER:
                    self._start = data
                else:
                    self._body, self._filled = bytearray(size), len(data) - _HEADER
                    self._body[: self._filled] = data[_HEADER:]
            while self._filled < len(self._body):
                if not (count := self.socket.recv_into(memoryview(self._body)[self._filled :])):
                    raise EOFError
                self._filled += count
        except BlockingIOError:
            return None
        message, self._body = self._body, None
        return message
