"""LCN REPORT."""

import html.parser
import itertools
import json
import random
import shlex
import string
import uuid

import pytest

from integration.sweeping.helpers import DAY, create_idle, keys_of, names, plant, set_idle, settled, write
from support import as_dict, parse_info, wait_until
from support.acl import add_proxy_user, add_user


@pytest.fixture
def client(proxy):
    return settled(proxy)


def rows_of(report):
    """The tables of families and ages."""
    rows = [line.split("  ") for line in report.decode("ascii").splitlines() if line.endswith("#")]
    return {cells[0]: int([cell for cell in cells if cell][1]) for cells in rows}


def report_of(client, *options):
    return json.loads(client("LCN", "REPORT", *options, "JSON"))


def rehearsal_of(client, *options):
    """The words of the command that the report suggests, if any."""
    _, _, rest = client("LCN", "REPORT", *options).decode().partition("To rehearse a sweep: ")
    return shlex.split(rest.partition("\n")[0])


def families_of(report):
    return {family["pattern"]: family["keys"] for family in report["families"]}


def keys_by(bands):
    return {band["band"]: band["keys"] for band in bands}


def fill(direct, keys):
    keys = iter(keys)
    while some := list(itertools.islice(keys, 1000)):
        direct("MSET", *(word for key in some for word in (key, "value")))


def test_report_counts_by_family_and_by_age(client, direct):
    plant(direct, "user:", 300, age=40 * DAY)
    plant(direct, "cart:", 20, age=7200)
    client("SET", "plain", "x" * 100000)
    write(direct, names("user:old:", 7))
    report = client("LCN", "REPORT")
    assert report.startswith(b"328 keys, about ") and b"7 of them have no stamp" in report
    assert list(rows_of(report).items()) == [
        ("plain", 1), ("user:*", 300), ("cart:*", 20), ("user:old:*", 7),
        ("under 1 minute", 1), ("1 to 24 hours", 20), ("30 to 90 days", 300), ("no stamp", 7)]
    assert len({line.index(b"%") for line in report.splitlines() if b"#" in line}) == 1
    assert b"user:* would also match keys of other families" in report and b"cart:* would" not in report

    report = client("LCN", "REPORT", "MATCH", "user:*", "OLDER-THAN", "1d")
    assert rows_of(report) == {"user:*": 300, "30 to 90 days": 300}
    assert b"7 other keys have no stamp" in report


def test_report_stays_short_and_printable(proxy, client):
    assert client("LCN", "REPORT").startswith(b"0 keys")
    words = ["".join(letters) for letters in itertools.product("ghijklmnop", "qrstuvwx")]
    write(client, [f"{word}:1" for word in words] + [b"\x1b\n\xff%s:" + bytes(1000), "größe:" + "x" * 30])
    rows = rows_of(client("LCN", "REPORT"))
    assert rows['"gr\\xc3\\xb6\\xc3\\x9fe:' + "x" * 30 + '"'] == 1 and rows["(all others)"] == 52
    assert proxy.connect(protocol=3).frame("LCN", "REPORT").startswith(b"=")


def test_report_learns_which_words_are_identifiers(client, direct):
    rng = random.Random(1)

    def text(alphabet, size):
        return "".join(rng.choices(alphabet, k=size))

    people = {text(string.ascii_lowercase, 7) + "z" for _ in range(9000)}
    expected = {
        "user:*:cart": [f"user:{name}:cart" for name in people],
        "user:*:profile": [f"user:{name}.{text('ghijk', 5)}:profile" for name in list(people)[:500]],
        "user:settings:*": names("user:settings:", 400),
        "sess_*": [f"sess_{text(string.hexdigits[:16], 32)}" for _ in range(300)],
        "token:*": [f"token:{text(string.ascii_letters + string.digits + '-_', 32)}" for _ in range(1000)],
        ":1:page.*": [f":1:page.{uuid.UUID(int=rng.getrandbits(128))}" for _ in range(200)],
        "views/products/*": [f"views/products/{i}-20240131/{rng.randbytes(16).hex()}" for i in range(100)],
        "flag:*": [f"flag:{text('ghijklmnop', 9)}" for _ in range(30)],
        "report:daily": ["report:daily"],
    }
    fill(direct, itertools.chain(*expected.values()))
    families = families_of(report_of(client))
    assert families == {glob: len(keys) for glob, keys in expected.items()}
    assert all(len(direct("KEYS", glob)) == count for glob, count in families.items())


@pytest.mark.parametrize("pieces", [["go:", "to:"], list(":;-_/|+=~"), list(string.ascii_letters + ":")],
                         ids=["deep", "separators", "wide"])
def test_names_built_to_make_families_are_all_counted_by_globs_that_match_them(client, direct, pieces):
    rng = random.Random(2)
    keys = {"x:" + "".join(rng.choices(pieces, k=15)) for _ in range(15000)}
    fill(direct, [*keys, *names("order:", 1000)])
    report = report_of(client)
    families = families_of(report)
    assert sum(families.values()) + report["others"]["keys"] == report["keys"] == len(keys) + 1000
    assert families["order:*"] == 1000
    assert all(len(direct("KEYS", glob)) >= count for glob, count in list(families.items())[:20])


def test_report_shows_what_is_stale_without_a_stamp_and_touches_nothing(start_proxy, redis, direct):
    write(direct, names("session:", 10))
    direct("HSET", "session:10", "field", "x" * 5000)
    direct("EXPIRE", "session:10", 1000)
    direct("RPUSH", "log", "line")
    for key in ("session:1", "session:2", "session:10"):
        set_idle(direct, key, 40 * DAY)
    direct("EXPIRE", "session:3", 1000)
    other = redis.connect()
    other("SELECT", 3)
    write(other, names("k", 5))
    client = settled(start_proxy(redis, **add_proxy_user(redis)))
    client.pipeline([("SELECT", 3), ("SET", "stamped", 1, "EX", 1000), ("SELECT", 0)])

    report = report_of(client)
    sessions = report["families"][0]
    assert (sessions["pattern"], sessions["keys"], sessions["without_ttl"]["keys"]) == ("session:*", 11, 10)
    assert sessions["bytes"] == sum(direct("MEMORY", "USAGE", key) for key in names("session:", 11))
    assert {name: amount["keys"] for name, amount in sessions["types"].items()} == {"string": 10, "hash": 1}
    assert keys_by(sessions["idle"]) == {"under 1 minute": 8, "30 to 90 days": 3}
    assert keys_by(sessions["age"]) == {"unknown": 11}
    assert report["largest"][0]["key"] == "session:10"
    assert report["other_databases"] == [{"db": 3, "keys": 6, "keys_with_ttl": 1}]
    assert families_of(report_of(client, "UNUSED-FOR", "30d", "UNSTAMPED")) == {"session:*": 3}
    assert report_of(client, "UNUSED-FOR", "30d")["keys"] == 0

    assert [as_dict(plan)["keys"] for plan in client(*rehearsal_of(client))] == [3]
    assert direct("OBJECT", "IDLETIME", "session:10") >= 40 * DAY and len(keys_of(direct)) == 12


def test_a_shared_integer_is_not_called_stale(client, direct):
    keys = ["n", "n" * 45, "n" * 300]
    direct("MSET", *(word for key in keys for word in (key, 7)))
    set_idle(direct, "n", 40 * DAY)
    would_go = client("LCN", "SWEEP", "UNUSED-FOR", "30d", "UNSTAMPED", "DRYRUN")
    assert report_of(client)["unused_30_days"]["keys"] == would_go <= 1


def test_report_works_without_idle_times(start_redis, start_proxy):
    client = settled(start_proxy(start_redis(maxmemory_policy="allkeys-lfu")))
    write(client, names("k:", 3))
    report = report_of(client)
    assert keys_by(report["idle"]) == {"unknown": 3} and "LFU" in report["caveats"][0]
    assert b"k:*" in client("LCN", "REPORT", "HTML")


def test_report_works_without_memory_and_object(start_proxy, redis, direct):
    write(direct, ["a:1", "b:1", "b:2"])
    report = report_of(start_proxy(redis, **add_proxy_user(redis, "-memory", "-object")).connect())
    assert list(families_of(report).items()) == [("b:*", 2), ("a:*", 1)]
    of_sizes, of_idle_times = report["caveats"]
    assert "MEMORY USAGE" in of_sizes and "no idle times" in of_idle_times


def test_what_the_rules_would_free_is_what_they_delete(start_proxy, redis, direct):
    rules = [("a:7*", "never"), ("a:*", "OLDER-THAN", "1h"), ("b:*", "UNUSED-FOR", "1h", "UNSTAMPED")]
    client = settled(start_proxy(redis, sweep=rules, sweep_interval="1d"))
    plant(direct, "a:", 20)
    plant(direct, "c:", 5)
    write(client, ["a:0"])
    write(direct, names("b:", 4))
    set_idle(direct, "b:1", DAY)
    freed = {row["pattern"]: row["rules_would_free"]["keys"] for row in report_of(client)["families"]}
    assert freed == {"a:*": 18, "b:*": 1, "c:*": 0}
    assert b"The rules would free: 19 keys" in client("LCN", "REPORT")
    assert client("LCN", "SWEEP", "RULES") == 19


def test_job_queues_are_named_and_neither_suggested_nor_counted_as_freed(start_proxy, redis, direct):
    client = settled(start_proxy(redis, sweep=[("*", "UNUSED-FOR", "30d", "UNSTAMPED")], sweep_interval="1d"))
    write(direct, ["user:1:meta", "user:1:id"])
    assert report_of(client)["job_queues"] == []
    jobs = [*names("bull:mail:", 20), "bull:mail:meta", "rq:job:1", "asynq:{default}:t:1"]
    for key in jobs:
        direct("HSET", key, "data", "x" * 1000)
        set_idle(direct, key, 40 * DAY)
    create_idle(redis, ["cache:1"], 40 * DAY)

    report = report_of(client)
    assert {queue["system"]: queue["keys"] for queue in report["job_queues"]} == {
        "BullMQ": 21, "RQ": 1, "asynq": 1}
    assert report["rules_would_free"]["keys"] == 1
    assert b"There are job queues here: BullMQ, RQ, asynq" in client("LCN", "REPORT")
    assert rehearsal_of(client)[-1].startswith("cache:* ")


def test_a_restarted_redis_gets_a_report_with_a_caveat_and_nothing_is_written(start_proxy, redis):
    create_idle(redis, names("session:", 5), 40 * DAY)
    redis.restart(save=True)
    report = report_of(start_proxy(redis).connect(), "UNUSED-FOR", "30d", "UNSTAMPED")
    assert any("restart" in caveat or "loaded" in caveat for caveat in report["caveats"])
    assert redis.call("DBSIZE") == 5


def java(text):
    return b"\xac\xed\x00\x05t" + len(text).to_bytes(2, "big") + text.encode()


def test_serialized_names_make_readable_families(client, redis, direct):
    create_idle(redis, [java(f"cart:{i:0{width}}") for i in range(50) for width in (5, 60)], 40 * DAY)
    write(direct, [java(f"user:{i:05}") for i in range(50)])
    assert families_of(report_of(client)) == {"???????cart:*": 100, "???????user:*": 50}
    assert len(direct("KEYS", rehearsal_of(client)[-1].split()[0])) == 100


def test_a_glob_without_a_word_is_never_suggested(client, redis, direct):
    create_idle(redis, [bytes([1, 200, i] * 6) for i in range(128, 200)], 40 * DAY)
    assert rehearsal_of(client) == []
    write(direct, [f"user:{10 ** digits}" for digits in range(16)])
    assert report_of(client)["families"][0]["overlaps"]


def test_an_overlap_is_marked_even_if_the_conditions_leave_the_other_family_out(client, redis, direct):
    create_idle(redis, names("user:", 30), 40 * DAY)
    write(direct, [f"user:{i}:prefs" for i in range(30)])
    conditions = ["UNUSED-FOR", "30d", "UNSTAMPED"]
    assert [(row["pattern"], row["overlaps"]) for row in report_of(client, *conditions)["families"]] == [
        ("user:*", True)]
    assert rehearsal_of(client, *conditions) == rehearsal_of(client, "MATCH", "user:?") == []


@pytest.mark.parametrize("conditions", [[], ["UNUSED-FOR", "30d", "UNSTAMPED"]])
def test_counters_that_share_a_clock_are_counted_in_a_caveat(client, direct, conditions):
    direct.pipeline([("INCRBY", key, 3) for key in names("throttle:", 500)])
    caveats = [caveat for caveat in report_of(client, *conditions)["caveats"] if "small integer" in caveat]
    shares = direct("OBJECT", "REFCOUNT", "throttle:1") > 1
    assert [caveat.split()[0] for caveat in caveats] == (["500"] if shares else [])


def test_the_report_says_that_the_idle_clock_wraps(client, redis):
    create_idle(redis, ["ancient"], 400 * DAY)
    for options in ([], ["HTML"], ["JSON"], ["UNUSED-FOR", "30d", "UNSTAMPED"]):
        assert b"wraps after 194 days" in client("LCN", "REPORT", *options)


@pytest.mark.parametrize("shape, glob", [
    ("flag:{}_{}", "flag:*"), ("flag:{}-{}:on", "flag:*:on"), ("app:flag:{}.{}", "app:flag:*"),
    ("app_flag_{}_{}", "app_flag_*")])
def test_names_that_end_in_phrases_are_one_family(client, direct, shape, glob):
    phrases = itertools.product("dark new quick old wide small".split(),
                                "mode checkout search menu login_form theme list grid".split())
    write(direct, [*(shape.format(*words) for words in phrases), *names("user:", 50)])
    assert families_of(report_of(client)) == {glob: 48, "user:*": 50}


def test_direction_marks_and_terminal_controls_are_escaped(client, direct):
    write(direct, ["invoice\u202efdp.exe", "title\u009b31m", "mark\u061c:1"])
    for form in ([], ["HTML"], ["JSON"]):
        assert not set(client("LCN", "REPORT", *form).decode()) & set("\u202e\u009b\u061c")


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source.decode())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_html_and_json(client, direct):
    markup = '<script>alert("x")</script><img src=x>&amp;'
    write(direct, [markup, markup + ":bull:jobs", b"caf\xc3\xa9\x00\xff"])
    set_idle(direct, markup, 40 * DAY)
    page = Page(client("LCN", "REPORT", "MATCH", "[^<>]*", "HTML") + client("LCN", "REPORT", "HTML"))
    assert not page.tags & {"script", "img", "link", "a"} and not page.attributes & {"src", "href"}
    assert "rect" in page.tags and markup in page.text and "café\\x00\\xff" in page.text
    assert {markup, "café\\x00\\xff"} < {key["key"] for key in report_of(client)["largest"]}


def test_a_user_learns_nothing_beyond_its_rights(proxy, client, redis, direct):
    write(direct, ["app:1", "secret:1", "bull:secret:1"])
    client.pipeline([("SELECT", 2), ("SET", "k", 1)])
    app = proxy.connect(**add_user(redis, "app", "~app:*", "+@read", "+@connection"))
    report = report_of(app)
    assert families_of(report) == {"app:*": 1} and report["keys"] == 1
    assert (report["other_databases"], report["job_queues"], report["used_memory"]) == ([], [], None)
    assert all(b"secret" not in app("LCN", "REPORT", *form) for form in ([], ["HTML"], ["JSON"]))


def test_the_memory_in_use_is_that_of_this_moment(client, direct):
    for _ in range(3):
        direct("SETRANGE", "large", 20_000_000, "x")
        assert report_of(client)["used_memory"] > 20_000_000
        direct("DEL", "large")
        wait_until(lambda: parse_info(direct("INFO", "memory"))["used_memory"] < 20_000_000)
        assert report_of(client)["used_memory"] < 20_000_000


def test_report_covers_a_cluster(start_proxy, cluster):
    client = settled(start_proxy(cluster))
    write(client, [f"user:{i}:{kind}" for i in range(300) for kind in ("cart", "profile")])
    report = report_of(client)
    assert families_of(report) == {"user:*:cart": 300, "user:*:profile": 300}
    assert report["unstamped"]["keys"] == 0
