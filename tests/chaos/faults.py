"""What goes wrong in a chaos run.

A master is never removed by a timer of Redis's own, and in all faults but one only once its replica holds
all that it acknowledged. So the checker excuses only what was acknowledged during `lose_last_writes`.
"""

import itertools
import time

from support import LOOPBACK, Cluster, ReplyError, SentinelSet, wait_until
from support.acl import PROXY_RIGHTS

from .stopping import stop_under_blocked_workers
from .workers import Worker

# In each node's settings, so that they outlast its restarts.
USERS = [("app", "on", ">pw", "~app:*", "+@all"), ("lcnproxy", "on", ">pw", *PROXY_RIGHTS)]


def is_master(node):
    return node.call("ROLE")[0] == b"master"


def owner_port(node, slot):
    """In the eyes of this node."""
    return next((master[1] for first, last, master, *_ in node.call("CLUSTER", "SLOTS")
                 if first <= slot <= last), None)


def tag_served_by(master):
    """Asks no other node, since one may be hung."""
    tags = map("{{{}}}".format, itertools.count())
    return next(tag for tag in tags
                if owner_port(master, master.call("CLUSTER", "KEYSLOT", tag)) == master.port)


def freeze_writes(master, replica):
    replica.wait_for_sync()
    master.call("CLIENT", "PAUSE", 60_000, "WRITE")
    offset = master.info("replication")["master_repl_offset"]
    wait_until(lambda: replica.info("replication")["slave_repl_offset"] >= offset)


class Faults:
    """Subclasses give `redis`, `pairs` of a master and its replica, and the steps of a failover."""

    NAMES = ["kill_proxy", "stop_proxy", "cut_connections", "flush_scripts", "kill_master", "hang_master",
             "lose_last_writes"]

    def __init__(self, random):
        self.random = random
        self.proxies = []
        self.workers = []
        self.violations = []

    def kill_proxy(self):
        self.random.choice(self.proxies).restart()

    def stop_proxy(self):
        proxy, (master, _) = self.random.choice(self.proxies), self.random.choice(self.pairs)
        self.wait_for_recovery()
        self.violations += stop_under_blocked_workers(proxy, master, "app:jobs" + self.tag_on(master))
        proxy.start()

    def cut_connections(self):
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

    def kill_master(self):
        self.replace_killed(*self.take_pair())

    def hang_master(self):
        """It keeps its connections open and answers nothing, until its replica has taken over."""
        master, replica = self.take_pair()
        with master.paused():
            self.check_service_without(master)
            self.promote(replica)
        self.demote(master, replica)

    def lose_last_writes(self):
        """The replica is cut off for a moment before it takes over."""
        self.wait_for_recovery()
        warned = self.workers if len(self.pairs) > 1 else []
        with self.proxies[0].connect() as client:
            for worker in warned:
                worker.before_partial_loss(client)
        Worker.loss_phase += 1
        master, replica = self.take_pair()
        marker = "lost" + self.tag_on(master)
        replica.call("CONFIG", "SET", "masterauth", "wrong")
        replica.call("CLIENT", "KILL", "TYPE", "master")
        master.call("CLIENT", "UNPAUSE")
        master.call("SET", marker, 1)
        time.sleep(0.3)
        self.replace_killed(master, replica)
        replica.call("CONFIG", "SET", "masterauth", "")
        Worker.loss_phase += 1
        for worker in warned:
            worker.after_partial_loss()
        if replica.call("EXISTS", marker):
            self.violations.append("the run proves nothing: the failover lost no write")

    def take_pair(self):
        """A master that takes no more writes and its replica, already listed the other way round."""
        pair = self.random.choice(self.pairs)
        freeze_writes(*pair)
        pair.reverse()
        return reversed(pair)

    def wait_for_recovery(self):
        """Until each proxy can write to every master."""
        for proxy in self.proxies:
            for key in "abc":
                wait_until(lambda: proxy.call("SET", key, 1), ignoring=(ReplyError, ConnectionError))


class SentinelFaults(Faults):
    NAMES = [*Faults.NAMES, "demote_master"]

    def __init__(self, random, directory):
        super().__init__(random)
        patient = f"sentinel down-after-milliseconds {SentinelSet.NAME} 600000"
        self.redis = SentinelSet(directory, sentinel_lines=[patient], user=USERS)
        self.pairs = [list(self.redis.nodes)]

    def tag_on(self, master):
        return ""

    def check_service_without(self, master):
        """There is no other master to serve."""

    def promote(self, replica):
        failover = "SENTINEL", "FAILOVER", SentinelSet.NAME
        with self.redis.sentinels[0].connect() as sentinel:
            wait_until(lambda: is_master(replica) or not sentinel.reply(*failover), ignoring=ConnectionError)
        wait_until(lambda: self.redis.master is replica)

    def demote(self, master, replica):
        master.call("REPLICAOF", LOOPBACK, replica.port)
        master.call("CLIENT", "UNPAUSE")

    def replace_killed(self, master, replica):
        master.kill()
        self.promote(replica)
        master.config["replicaof"] = (LOOPBACK, replica.port)
        master.start()

    def demote_master(self):
        master, replica = self.take_pair()
        self.promote(replica)
        self.demote(master, replica)


class ClusterFaults(Faults):
    NAMES = [*Faults.NAMES, "move_slot"]
    BUSY_KEYS = ["appender0", "app:restrictedappender2", "scheduler6:list", "scheduler7:stream"]
    # Far less than upstream-timeout, which a client that waited for a hung master would sit out.
    SOON = 8

    def __init__(self, random, directory):
        super().__init__(random)
        self.redis = Cluster(directory, replicas=1, cluster_node_timeout=15000, user=USERS)
        self.pairs = [list(pair) for pair in zip(self.redis.masters, self.redis.replicas)]

    def tag_on(self, master):
        return tag_served_by(master)

    def check_service_without(self, master):
        other = next(pair[0] for pair in self.pairs if master not in pair)
        try:
            with self.random.choice(self.proxies).connect(timeout=self.SOON) as client:
                client.pipeline([("AUTH", "app", "pw"), ("GET", "app:" + self.tag_on(other))])
        except TimeoutError:
            self.violations.append("hang: a new client waited for a master that has none of its keys")
        except ConnectionError:
            pass

    def promote(self, replica):
        replica.call("CLUSTER", "FAILOVER", "TAKEOVER")
        wait_until(lambda: is_master(replica))

    def demote(self, master, replica):
        wait_until(lambda: not is_master(master))
        master.call("CLIENT", "UNPAUSE")
        master.wait_for_sync()
        self.redis.wait_until_ok()

    def replace_killed(self, master, replica):
        master.kill()
        self.promote(replica)
        master.start().wait_for_sync()
        self.redis.wait_until_ok()

    def move_slot(self):
        """A key in use goes ahead of its stamp and the rest of its slot."""
        streams = self.pairs[0][0].call("KEYS", "__lcnproxy:v1:changes*")
        key = self.random.choice(self.BUSY_KEYS + streams[:1])
        with self.redis.migrating(key) as move:
            move(key)
            time.sleep(0.2)
        slot = self.redis.slot_of(key)
        wait_until(lambda: len({owner_port(node, slot) for node in self.redis.nodes}) == 1)
