"""PROXY STATS and PROXY CLIENTS."""

import re

from support import ROOT, parse_info, wait_until


def test_the_statistics_follow_the_work(proxy, client):
    client.pipeline([("SET", key, 1) for key in "abc"] + [("GET", "a")])
    client("LCN", "SWEEP", "BELOW", 3)
    client("TIMEOUT", "SET", "later", "EX", 1000)
    client("TIMEOUT", "SET", "now", "PX", 1)
    wait_until(lambda: client("LLEN", "timeout-task-list"))
    wait_until(lambda: proxy.stats()["timeouts_dispatched"] == 1)
    stats = proxy.stats()
    expected = {"writes_stamped": 3, "stamp_failures": 0, "keys_swept": 2, "timeouts_scheduled": 2,
                "timeouts_pending": 1, "timeouts_dead": 0, "upstream_up": 1, "process_id": proxy.pid}
    assert {name: stats[name] for name in expected} == expected
    assert stats["commands_total"] >= 8 and stats["upstream_connections"] >= 1
    assert stats["cmdstat_set"].startswith("calls=3,")
    assert re.fullmatch(r"p50=\d+,p99=\d+,p99\.9=\d+", stats["latency_percentiles_usec_get"])
    assert 0 < stats["latency_p50_usec"] <= stats["latency_p99_usec"]


def test_sections_are_chosen_by_name(proxy, client):
    assert re.findall(rb"# (\w+)\r\n", client("proxy", "stats", "STAMPS", "server")) == [b"Server", b"Stamps"]
    assert "'nope'. The sections are Server, Clients" in client.error("PROXY", "STATS", "nope")
    assert proxy.connect(protocol=3).frame("PROXY", "STATS", "server").startswith(b"=")


def test_the_manual_explains_every_field(start_redis, start_proxy):
    proxy = start_proxy(start_redis(maxmemory="1gb", maxmemory_policy="allkeys-lru"))
    wait_until(lambda: proxy.stats()["eviction_risk"] == 1)
    fields = {re.sub(r"^(cmdstat|latency_percentiles_usec)_.*", r"\1_NAME", name) for name in proxy.stats()}
    fields = {re.sub(r"_\d+$", "", name) for name in fields}
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert sorted(fields - set(re.findall(r"`(\w+)`", manual))) == []
    table = (ROOT / "docs/operations.md").read_text().partition("| Section |")[2].partition("\n\n")[0]
    listed = " ".join(row.split("|")[2] for row in table.splitlines()[2:])
    assert set(re.findall(r"`(\w+)`", listed)) <= fields | {"upstream_problem", "health_problem"}


def test_it_answers_without_the_tasks_while_redis_is_down(redis, client):
    assert "timeouts_pending" in parse_info(client("PROXY", "STATS"))
    redis.kill()
    wait_until(lambda: parse_info(client("PROXY", "STATS"))["upstream_up"] == 0)
    stats = parse_info(client("PROXY", "STATS"))
    assert stats["upstream_problem"] and "timeouts_pending" not in stats


def test_it_does_not_wait_for_a_redis_that_hangs(redis, client):
    client("PROXY", "STATS")
    with redis.paused():
        assert "timeouts_pending" not in parse_info(client("PROXY", "STATS"))
    wait_until(lambda: "timeouts_pending" in parse_info(client("PROXY", "STATS")))


def test_clients_are_listed_with_the_reason_for_a_connection_of_their_own(proxy, client):
    client("CLIENT", "SETNAME", "sharer")
    watcher = proxy.connect(db=3)
    watcher("CLIENT", "SETNAME", "watcher")
    watcher("WATCH", "key")
    lines = client("PROXY", "CLIENTS").decode().splitlines()
    clients = {re.search(r" name=(\S*)", line)[1]: dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines}
    assert clients["sharer"]["private"] == "no"
    assert clients["watcher"]["private"] != "no" and clients["watcher"]["db"] == "3"
