"""A Redis connection that hides nothing: bytes out, and exact frames or decoded values back."""

import select
import socket

from .waiting import PATIENCE


class Error(str):
    """An error reply as a value, without its leading dash."""


class Push(list):
    """A RESP3 push."""


class ReplyError(Exception):
    """An error reply to a call that had to succeed."""


def encode(*words):
    """One command as RESP. Words are bytes, or anything that prints."""
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)


def as_dict(reply):
    """A map reply of either protocol, with str keys."""
    pairs = reply.items() if isinstance(reply, dict) else zip(reply[::2], reply[1::2])
    return {name.decode(): value for name, value in pairs}


def _number_or_text(text):
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return text


def parse_info(text):
    """Text in the format of INFO as a dict, with numbers as numbers."""
    lines = (line.partition(":") for line in text.decode().splitlines() if not line.startswith("#"))
    return {name: _number_or_text(value) for name, colon, value in lines if colon}


_SCALARS = {
    b"+": bytes,
    b"-": lambda line: Error(line.decode(errors="replace")),
    b":": int,
    b"(": int,
    b",": float,
    b"#": lambda line: line == b"t",
    b"_": lambda line: None,
}
_BLOBS = {b"$": bytes, b"=": lambda blob: blob[4:], b"!": _SCALARS[b"-"]}
_SEQUENCES = {b"*": list, b"~": list, b">": Push}


def becomes_ready(connection, event, seconds):
    """By poll, since a long run holds more descriptors than select can take."""
    poll = select.poll()
    poll.register(connection, event)
    return bool(poll.poll(seconds * 1000))


class Connection:
    """Strings decode to bytes, sets to lists and maps to dicts. Reading at the end raises ConnectionError."""

    def __init__(self, target, timeout=PATIENCE):
        """`target` is a loopback port, the path of a Unix socket, or a connected socket."""
        if isinstance(target, socket.socket):
            self.socket = target
        elif isinstance(target, int):
            self.socket = socket.create_connection(("127.0.0.1", target), timeout)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            try:
                self.socket.connect(str(target))
            except OSError:
                self.socket.close()
                raise
        self.socket.settimeout(timeout)
        self._input = bytearray()
        self._position = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def __call__(self, *words):
        """Runs a command and returns its value. An error reply raises ReplyError."""
        reply = self.reply(*words)
        if isinstance(reply, Error):
            raise ReplyError(reply)
        return reply

    def reply(self, *words):
        """Runs a command and returns its value, which may be an Error."""
        self.send(*words)
        return self.read()

    def error(self, *words):
        """Runs a command that must fail, and returns the message."""
        reply = self.reply(*words)
        assert isinstance(reply, Error), f"{words} did not fail: {reply!r}"
        return reply

    def frame(self, *words):
        """Runs a command and returns the exact bytes of its reply."""
        self.send(*words)
        return self.read_frame()

    def pipeline(self, commands):
        """Sends the commands in one write and returns their values, Errors among them."""
        encoded = [encode(*words) for words in commands]
        self.send_bytes(b"".join(encoded))
        return [self.read() for _ in encoded]

    def send(self, *words):
        self.send_bytes(encode(*words))

    def send_bytes(self, data):
        self.socket.sendall(data)

    def read(self):
        return self.read_both()[0]

    def read_frame(self):
        return self.read_both()[1]

    def read_both(self):
        """The next reply's value and its exact bytes."""
        self._position = 0
        value = self._parse()
        frame = bytes(self._input[:self._position])
        del self._input[:self._position]
        return value, frame

    def read_to_end(self):
        """Everything up to the moment when the peer closes."""
        try:
            while True:
                self._receive()
        except ConnectionError:
            rest = bytes(self._input)
            self._input.clear()
            return rest

    def is_silent(self, seconds=0.0):
        """Whether nothing arrives in that time, not even a close."""
        return not self._input and not becomes_ready(self.socket, select.POLLIN, seconds)

    def _receive(self):
        data = self.socket.recv(1 << 18)
        if not data:
            raise ConnectionError("the peer closed the connection")
        self._input += data

    def _take(self, length):
        """The next `length` bytes, and the line end after them."""
        start, end = self._position, self._position + length
        while len(self._input) < end + 2:
            self._receive()
        assert self._input[end:end + 2] == b"\r\n", f"no line end after {self._input[start:end][:80]!r}"
        self._position = end + 2
        return bytes(self._input[start:end])

    def _parse(self):
        while (end := self._input.find(b"\r\n", self._position)) < 0:
            self._receive()
        line = self._take(end - self._position)
        kind, rest = line[:1], line[1:]
        if kind in _SCALARS:
            return _SCALARS[kind](rest)
        assert kind in b"$=!*~>%|", f"not RESP: {line[:80]!r}"
        count = int(rest)
        if count < 0:
            return None
        if kind in _BLOBS:
            return _BLOBS[kind](self._take(count))
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](self._parse() for _ in range(count))
        pairs = {self._parse(): self._parse() for _ in range(count)}
        # An attribute is part of the frame of the reply that follows it.
        return self._parse() if kind == b"|" else pairs
