"""Each screen's job, done in Chromium."""

import json

from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from integration.sweeping.helpers import DAY, create_idle, keys_on, names, write
from support import as_dict, wait_until
from support.acl import add_user

MARKUP = "<img src=x onerror=alert(1)>"


def state_of(client, task):
    return as_dict(client("TIMEOUT", "GET", task) or []).get("state")


def test_overview_shows_memory_traffic_proxies_and_a_hold_with_its_remedy(tab, start_redis, start_proxy):
    redis = start_redis(maxmemory="20mb")
    redis.call("SETRANGE", "large", 9_000_000, "x")
    other = start_proxy(redis)
    other.call("LCN", "STOP")
    tab.open(redis, "overview")
    other_id = as_dict(other.call("PROXY", "PEERS")[0])["id"].decode()
    tab.sees("% full", "of 20.0 MB", other_id, "Deleting is held back", "LCN RESUME", "Through this proxy")
    tab.click("End the hold")
    tab.sees("End the hold?")
    tab.click("End the hold")
    tab.sees("All is well")
    assert as_dict(other.call("LCN", "STATUS"))["holds"] == b""
    wait_until(lambda: tab.browser.find_elements("css selector", ".chart path.commands"))

    redis.kill()
    tab.sees("Redis cannot be reached")


def test_overview_sums_up_a_cluster(tab, cluster):
    tab.open(cluster, "overview")
    tab.sees("All is well", "Cluster of 3 masters", "Redis has no maxmemory")


def test_keys_shows_families_their_keys_and_why_one_is_kept(tab, server):
    create_idle(server, names("session:", 1200), 40 * DAY)
    create_idle(server, ["billing:1", b"raw:\xff\x00"], 40 * DAY)
    tab.open(server, "keys", sweep=[("billing:*", "never")])
    tab.click("Run the report")
    tab.sees("has not been used for 30 days")
    assert tab.row("session:*")[2] == "1,200"

    tab.click("raw:*")
    tab.click("raw:\\xff\\x00")
    tab.sees("This key is kept", "40 days")
    tab.press(Keys.ESCAPE)
    tab.press(Keys.ESCAPE)
    tab.click("session:*")
    wait_until(lambda: tab.text().count("session:") > 20)
    tab.press(Keys.ESCAPE)
    tab.type("key", "billing:1\n")
    tab.sees("This key is kept", "billing:* never")


def test_a_family_is_cleaned_by_a_plan_and_brought_back_from_history(tab, server):
    create_idle(server, [*names("session:", 300), "session:admin:1", "other:1"], 40 * DAY)
    create_idle(server, names("session:9999", 7), 20 * DAY)
    before = keys_on(server)
    tab.open(server, "clean")
    tab.type("pattern", "session:admin:*")
    tab.click("Protect")
    tab.sees("session:admin:* never")

    tab.click("List the families")
    tab.click("session:*")
    tab.sees("300 keys", "8 keys", "sweep session:* DB 0 UNUSED-FOR 30d UNSTAMPED")
    tab.click("Delete 300 keys")
    tab.sees("Delete 300 keys?", "LCN SWEEP MATCH session:* UNUSED-FOR 30d UNSTAMPED LIMIT 300 ASYNC")
    assert keys_on(server) == before
    tab.click("Delete 300 keys")
    tab.sees("The sweep is done: 300 keys deleted")
    assert before - keys_on(server) == set(names("session:", 300))

    tab.click("Unprotect")
    tab.sees("End this protection?")
    tab.click("Unprotect")
    tab.sees("No rule and no protection yet")

    tab.click("History")
    assert tab.row("LCN SWEEP MATCH session:*")[2:5] == ["default", "done", "300"]
    tab.click("Undo")
    tab.sees("300 keys can be brought back")
    tab.click("Restore")
    tab.click("Restore 300 keys")
    tab.sees("300 keys restored")
    assert keys_on(server) == before


def test_a_running_sweep_shows_its_progress_and_can_be_stopped(tab, redis):
    create_idle(redis, names("session:", 12000), 40 * DAY)
    tab.open(redis, "clean?pattern=session:*", sweep_time_percent=1)
    tab.click("Show the plan")
    tab.sees("12,000 keys")
    tab.type("amount", "20")
    assert "12,000 keys" not in tab.text(), "a plan stands only for the choice that it was made for"
    tab.click("Show the plan")
    tab.click("Delete 12,000 keys")
    tab.sees("UNUSED-FOR 20d")
    tab.click("Delete 12,000 keys")
    tab.sees("Sweeping:")
    tab.click("Stop")
    tab.sees("The sweep has stopped")
    left = len(keys_on(redis))
    assert left > 0
    tab.sees(f"{12000 - left:,} key")


def test_queues_shows_states_and_handles_tasks(tab, server):
    client = tab.open(server, "history").connect()
    client.pipeline([("TIMEOUT", "SET", task, "EX", 8000, "QUEUE", "mail", "PAYLOAD", f"to {task}")
                     for task in names("welcome:", 3)])
    client("TIMEOUT", "SET", "invoice:1", "PX", 0, "QUEUE", "billing", "RETRY", "1h")
    token = json.loads(client("BRPOP", "billing", 20)[1])["token"]
    assert wait_until(lambda: client("TIMEOUT", "FAIL", "invoice:1", token, "REASON", "card declined"))
    tab.click("Queues")
    assert tab.row("Requeue dead")[:6] == ["billing", "0", "0", "0", "0", "1"]
    assert tab.row("mail")[1] == "3"

    tab.click("Pause", beside="billing")
    tab.sees("paused")
    tab.click("invoice:1")
    tab.sees("Failures", "card declined")
    tab.click("Requeue")
    wait_until(lambda: state_of(client, "invoice:1") == b"pending")
    tab.press(Keys.ESCAPE)
    assert client("LLEN", "billing") == 0
    tab.click("Resume", beside="billing")
    assert client("BRPOP", "billing", 20)

    tab.type("id", "welcome:1\n")
    wait_until(lambda: "welcome:2" not in tab.text())
    tab.click("welcome:1")
    tab.sees("to welcome:1", "in 2 hours")
    tab.click("Run now")
    assert json.loads(client("BRPOP", "mail", 20)[1])["id"] == "welcome:1"
    tab.press(Keys.ESCAPE)

    tab.type("id", "welc*2\n")
    tab.click("welcome:2")
    tab.click("Cancel")
    tab.click("Cancel the task")
    tab.sees("This task is gone")
    assert [state_of(client, task) for task in names("welcome:", 3)] == [b"pending", None, None]


def test_queues_finds_a_failed_run_of_a_repeating_task_and_runs_it_again(tab, redis):
    client = tab.open(redis, "history").connect()
    client("TIMEOUT", "SET", "healthy", "EX", 9000, "QUEUE", "nightly", "EVERY", "1d")
    client("TIMEOUT", "SET", "backup", "PX", 0, "QUEUE", "nightly", "EVERY", "1d", "RETRY", "1h")
    token = json.loads(client("TIMEOUT", "POP", "nightly", "BLOCK", 20000)[1])["token"]
    client("TIMEOUT", "FAIL", "backup", token, "REASON", "disk full")
    tab.click("Queues")
    tab.sees("healthy", "last run failed")
    Select(tab.browser.find_element("name", "state")).select_by_value("failed")
    tab.click("Find")
    wait_until(lambda: "healthy" not in tab.text())
    tab.click("backup")
    tab.sees("disk full", "every 1 day")
    tab.click("Run now")
    assert json.loads(client("TIMEOUT", "POP", "nightly", "BLOCK", 20000)[1])["id"] == "backup"


def test_a_restricted_user_signs_in_and_sees_and_does_only_what_redis_allows(tab, start_redis):
    redis = start_redis(requirepass="secret-7")
    add_user(redis, "app", "~app:*", "+@read", "+@list", "+@connection")
    client = tab.open(redis, "keys").connect(password="secret-7")
    write(client, ["app:1", "secret:1"])
    client.pipeline([("TIMEOUT", "SET", f"{owner}-task", "EX", 9000, "QUEUE", f"{owner}:jobs")
                     for owner in ("app", "secret")])
    tab.sign_in("app", "wrong")
    tab.sees("does not accept")
    tab.sign_in("app", "pw")
    tab.click("Run the report")
    tab.sees("app:*", "may not read are left out")
    assert "secret" not in tab.text()

    tab.click("Queues")
    tab.sees("app-task", "Pause")
    assert "secret" not in tab.text()
    tab.click("Overview")
    tab.sees("Your Redis user may not do this")
    tab.click("Clean")
    tab.type("pattern", "app:*")
    tab.click("Protect")
    tab.sees("LCN PROTECT app:*", "Your Redis user may not do this")
    assert client("LCN", "RULES") == []

    tab.browser.refresh()
    tab.click("Sign out")
    tab.sees("Sign in with a Redis user")
    tab.sign_in("", "secret-7")
    tab.click("Keys")
    tab.click("Run the report")
    tab.sees("secret:*")


def test_names_payloads_and_reasons_stay_text_and_fit_a_narrow_window(tab, redis):
    name = f"{MARKUP}\u202e{'wide' * 30}"
    shown = name.replace("\u202e", "\\xe2\\x80\\xae")
    create_idle(redis, [name], 40 * DAY)
    tab.set_width(380)
    client = tab.open(redis, "keys").connect()
    client("TIMEOUT", "SET", name, "PX", 0, "QUEUE", MARKUP, "RETRY", "1h", "PAYLOAD", f"<b>{name}")
    token = json.loads(client("BRPOP", MARKUP, 20)[1])["token"]
    client("TIMEOUT", "FAIL", name, token, "REASON", f"<i>{name}")
    client("LCN", "SWEEP", "MATCH", f"{name}x", "OLDER-THAN", "1d")

    def check(*texts):
        tab.sees(*texts)
        assert not tab.browser.find_elements("css selector", "img[onerror]") and "\u202e" not in tab.text()
        assert tab.browser.execute_script("return document.documentElement.scrollWidth") <= 380

    tab.click("Run the report")
    check(shown)
    tab.click("Clean")
    tab.type("pattern", "<img*\n")
    check(shown)
    tab.click("History")
    check(MARKUP)
    tab.click("Overview")
    check("Proxies that run", "All is well")
    tab.click("Queues")
    check(shown)
    tab.click(shown)
    check(f"<b>{shown}", f"<i>{shown}")


def test_the_keyboard_reaches_a_key_in_another_database_in_the_dark(tab, redis):
    write(redis.connect(db=2), ["cart:1"])
    tab.set_scheme("dark")
    tab.open(redis, "keys")
    tab.sees("See what fills this database")
    background = tab.browser.find_element("tag name", "body").value_of_css_property("background-color")
    assert background == "rgba(14, 18, 25, 1)"

    def tab_to(label, *modifiers):
        for _ in range(12):
            tab.press(*modifiers, Keys.TAB)
            if tab.browser.switch_to.active_element.accessible_name == label:
                return
        raise AssertionError(f"Tab does not reach {label}")

    tab_to("Database", Keys.SHIFT)
    tab.press(Keys.UP, Keys.UP)
    tab.sees("Database 2")
    tab_to("Run the report")
    tab.press(Keys.ENTER)
    tab.sees("cart:*")
    tab_to("cart:*")
    tab.press(Keys.ENTER)
    tab.sees("Sample keys")
    tab_to("cart:1")
    tab.press(Keys.ENTER)
    tab.sees("This key is kept")
