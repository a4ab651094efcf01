from support import wait_until

ON = {"changes_retention": "1h"}
STAMPS = "__lcnproxy:v1:stamps"
SHARED = "__lcnproxy:v1:shared"
STREAM = "__lcnproxy:v1:changes"


class Reader:
    """Follows the feed from now, or from a cursor."""

    def __init__(self, connection, cursor=None):
        self.connection, self.cursor = connection, cursor
        if cursor is None:
            self.cursor, changes = connection("LCN", "CHANGES", "$")
            assert changes == []

    def page(self, *options):
        self.cursor, changes = self.connection("LCN", "CHANGES", self.cursor, *options)
        return [(key.decode("latin-1"), lcn, state.decode()) for key, lcn, state in changes]

    def changes(self, *options):
        """All up to the first empty page."""
        return [change for page in iter(lambda: self.page(*options), []) for change in page]

    def keys(self, *options):
        """A key may be reported more than once, so each is given where it first appears."""
        return list(dict.fromkeys(key for key, _, _ in self.changes(*options)))

    def wait_for(self, key, state):
        wait_until(lambda: (key, state) in [(name, word) for name, _, word in self.page("BLOCK", 100)])

    def is_stale(self):
        return str(self.connection.reply("LCN", "CHANGES", self.cursor)).startswith("STALECURSOR ")


def calls(redis, command):
    fields = redis.info("commandstats").get(f"cmdstat_{command}", "calls=0,")
    return int(fields.split(",")[0].removeprefix("calls="))


def stream_bytes(redis, databases=(0,)):
    total = 0
    for db in databases:
        with redis.connect(db=db) as direct:
            total += direct("MEMORY", "USAGE", STREAM, "SAMPLES", 0) or 0
    return total
