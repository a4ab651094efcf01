"""What goes wrong in a chaos run.

A master is removed only once its replica holds all that it acknowledged, and never by a timer of Redis's own.
Replication then drops nothing, so the checker need excuse nothing.
"""

import time

from support import LOOPBACK, Cluster, SentinelSet, wait_until


def is_master(node):
    return node.call("ROLE")[0] == b"master"


def owner_port(node, slot):
    """In the eyes of this node."""
    return next((master[1] for first, last, master, *_ in node.call("CLUSTER", "SLOTS")
                 if first <= slot <= last), None)


def freeze_writes(master, replica):
    replica.wait_for_sync()
    master.call("CLIENT", "PAUSE", 60_000, "WRITE")
    offset = master.info("replication")["master_repl_offset"]
    wait_until(lambda: replica.info("replication")["slave_repl_offset"] >= offset)


class Faults:
    """Subclasses give `redis`, `pairs` of a master and its replica, and the faults that swap those."""

    def __init__(self, random):
        self.random = random
        self.proxies = []

    def kill_proxy(self):
        self.random.choice(self.proxies).restart()

    def cut_links(self):
        """Commands pile up ahead of the cut, so that Redis runs them but their replies are lost."""
        master, _ = self.random.choice(self.pairs)
        with master.connect() as connection:
            connection("PING")
            with master.paused():
                time.sleep(0.05)
                connection.send("CLIENT", "KILL", "TYPE", "normal")
            connection.read()

    def flush_scripts(self):
        self.random.choice(self.pairs)[0].call("SCRIPT", "FLUSH")

    def take_pair(self):
        """A master that takes no more writes and its replica, already listed the other way round."""
        pair = self.random.choice(self.pairs)
        freeze_writes(*pair)
        pair.reverse()
        return reversed(pair)


class SentinelFaults(Faults):
    NAMES = ["kill_proxy", "cut_links", "flush_scripts", "kill_master", "demote_master"]

    def __init__(self, random, directory):
        super().__init__(random)
        patient = f"sentinel down-after-milliseconds {SentinelSet.NAME} 600000"
        self.redis = SentinelSet(directory, sentinel_lines=[patient])
        self.pairs = [list(self.redis.nodes)]

    def promote(self, replica):
        failover = "SENTINEL", "FAILOVER", SentinelSet.NAME
        with self.redis.sentinels[0].connect() as sentinel:
            wait_until(lambda: is_master(replica) or not sentinel.reply(*failover), ignoring=ConnectionError)
        wait_until(lambda: self.redis.master is replica)

    def kill_master(self):
        master, replica = self.take_pair()
        master.kill()
        self.promote(replica)
        master.config["replicaof"] = (LOOPBACK, replica.port)
        master.start()

    def demote_master(self):
        master, replica = self.take_pair()
        self.promote(replica)
        master.call("REPLICAOF", LOOPBACK, replica.port)
        master.call("CLIENT", "UNPAUSE")


class ClusterFaults(Faults):
    NAMES = ["kill_proxy", "cut_links", "flush_scripts", "kill_master", "move_slot"]
    BUSY_KEYS = ["appender0", "appender1", "scheduler6:list", "scheduler7:stream"]

    def __init__(self, random, directory):
        super().__init__(random)
        self.redis = Cluster(directory, replicas=1, cluster_node_timeout=15000)
        self.pairs = [list(pair) for pair in zip(self.redis.masters, self.redis.replicas)]

    def kill_master(self):
        master, replica = self.take_pair()
        master.kill()
        replica.call("CLUSTER", "FAILOVER", "TAKEOVER")
        wait_until(lambda: is_master(replica))
        master.start().wait_for_sync()
        self.redis.wait_until_ok()

    def move_slot(self):
        """A key in use goes ahead of its stamp and the rest of its slot."""
        key = self.random.choice(self.BUSY_KEYS)
        with self.redis.migrating(key) as move:
            move(key)
            time.sleep(0.2)
        slot = self.redis.slot_of(key)
        wait_until(lambda: len({owner_port(node, slot) for node in self.redis.nodes}) == 1)
