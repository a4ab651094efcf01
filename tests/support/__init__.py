"""What the integration tests share: real servers on free loopback ports, and a raw connection to them."""

from .cluster import Cluster
from .differential import run_differential
from .node import run_node
from .ports import free_port
from .process import LOOPBACK, ROOT
from .proxy import LCNPROXY, Proxy
from .redis_server import REDIS_CLI, REDIS_SERVER, Redis
from .sentinel import SentinelSet
from .twins import Twins, commands
from .waiting import wait_until
from .wire import Connection, Error, Push, ReplyError, as_dict, encode, parse_info

__all__ = [
    "Cluster", "Connection", "Error", "LCNPROXY", "LOOPBACK", "Proxy", "Push", "REDIS_CLI", "REDIS_SERVER",
    "ROOT", "Redis", "ReplyError", "SentinelSet", "Twins", "as_dict", "commands", "encode", "free_port",
    "parse_info", "run_differential", "run_node", "wait_until",
]
