"""Saying the same to a plain Redis and to the proxy, and requiring the same bytes back."""

import re
import shlex

from .wire import encode

_HELLO_ID = re.compile(rb"(\$2\r\nid\r\n:)\d+")


def commands(text):
    """'SET k "a b"; GET k' as lists of words."""
    return [shlex.split(command) for command in text.split(";") if command.strip()]


def assert_same_bytes(actual, expected, context):
    """The connection's number in the reply to HELLO is the one thing that two servers cannot agree on."""
    assert _HELLO_ID.sub(rb"\1", actual) == _HELLO_ID.sub(rb"\1", expected), context


class TwinConnection:
    """Used as a Connection is, except that error replies are returned as values."""

    def __init__(self, proxied, plain):
        self.proxied, self.plain = proxied, plain

    def send_bytes(self, data):
        self.proxied.send_bytes(data)
        self.plain.send_bytes(data)

    def send(self, *words):
        self.send_bytes(encode(*words))

    def read(self, context=None):
        value, expected = self.plain.read_both()
        assert_same_bytes(self.proxied.read_frame(), expected, context)
        return value

    def __call__(self, *words):
        return self.pipeline([words])[0]

    def pipeline(self, batch):
        self.send_bytes(b"".join(encode(*words) for words in batch))
        return [self.read(words) for words in batch]

    def run(self, text):
        """Runs the commands one at a time, and returns their values."""
        return [self(*words) for words in commands(text)]

    def read_to_end(self, context=None):
        expected = self.plain.read_to_end()
        assert_same_bytes(self.proxied.read_to_end(), expected, context)
        return expected


class Twins:
    def __init__(self, proxy, plain):
        self.proxy, self.plain = proxy, plain

    def connect(self, **options):
        return TwinConnection(self.proxy.connect(**options), self.plain.connect(**options))

    def transcript(self, text, **options):
        """Sends the commands and QUIT in one write, and returns all that comes back."""
        twin = self.connect(**options)
        twin.send_bytes(b"".join(encode(*words) for words in commands(text + "; QUIT")))
        return twin.read_to_end(text)
