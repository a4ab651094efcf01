from support import as_dict, wait_until

OLD = ("UNUSED-FOR", "30d", "UNSTAMPED")
SHARED = "__lcnproxy:v1:shared"

_MAKE = """
redis.call('SET', KEYS[1], 'value')
local dump = redis.call('DUMP', KEYS[1])
redis.call('DEL', KEYS[1])
for i = 1, ARGV[1] do redis.call('RESTORE', KEYS[1] .. i, 0, dump, 'IDLETIME', 40 * 86400) end
"""


def make_old(node, prefix, count):
    """Makes keys without stamps that nobody has used for 40 days. In a Cluster the prefix needs a tag."""
    node.call("EVAL", _MAKE, 1, prefix, count)


def count_keys(node, prefix):
    return node.call("EVAL", "return #redis.call('KEYS', ARGV[1])", 0, prefix + "*")


def passes(proxy, *count):
    return [{name: value.decode() if isinstance(value, bytes) else value
             for name, value in as_dict(each).items()}
            for each in proxy.call("LCN", "PASSES", *count)]


def status(proxy):
    return as_dict(proxy.call("LCN", "STATUS"))


def wait_for_state(proxy, state):
    """Returns the newest pass, once it is in this state."""
    return wait_until(lambda: [each for each in passes(proxy, 1) if each["state"] == state])[0]
