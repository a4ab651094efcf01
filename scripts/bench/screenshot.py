"""Usage: screenshot.py FILE. Fills a Redis with a shop's keys, and photographs the console's Keys screen."""

import sys

from contenders import Server, Servers, free_port, wait_until
from selenium.webdriver.chrome.options import Options
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.chrome.webdriver import WebDriver

# A pattern for the names, how many there are, the command that makes one, the size of its value, and the most
# days that one has been idle.
FAMILIES = [
    ("session:%08x", 36000, "SET", 1000, 150),
    ("views/products/%d", 4500, "SET", 5000, 9),
    ("user:%d:cart", 14000, "RPUSH", 1000, 185),
    ("user:%d:profile", 21000, "SET", 450, 28),
    ("search:results:%08x", 3100, "SET", 2400, 100),
    ("rq:job:%08x", 4000, "HSET", 900, 45),
    ("export:%d:rows", 60, "RPUSH", 50000, 190),
    ("ratelimit:%d", 9000, "SET", 20, 0.01),
]

FILL = """
local name, count, command, size, days = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local value = string.rep('x', size)
if command == 'HSET' then redis.call(command, 'model', 'data', value)
else redis.call(command, 'model', value) end
local dump = redis.call('DUMP', 'model')
redis.call('DEL', 'model')
for i = 1, count do
    local idle = math.floor(math.random() ^ 2 * days * 86400)
    local ttl = tonumber(days) < 10 and 86400000 or 0
    redis.call('RESTORE', string.format(name, 1000 + i * 7919), ttl, dump, 'IDLETIME', idle)
end
""".replace("\n", " ")


def fill(redis: Server) -> None:
    for family in FAMILIES:
        redis.ask(f'EVAL "{FILL}" 0 ' + " ".join(map(str, family)))


def open_browser() -> WebDriver:
    options = Options()
    options.arguments.extend(
        ["--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"])
    browser = WebDriver(service=Service("/usr/bin/chromedriver"), options=options)
    browser.implicitly_wait(30)
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                            {"width": 1240, "height": 764, "deviceScaleFactor": 1.5, "mobile": False})
    browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
    return browser


def main(path: str) -> None:
    with Servers() as servers, open_browser() as browser:
        redis = servers.redis("maxmemory 128mb")
        fill(redis)
        address = f"127.0.0.1:{free_port()}"
        servers.lcnproxy(redis, "--console", address)
        browser.get(f"http://{address}/#keys")
        browser.find_element("xpath", "//button[.='Run the report']").click()
        wait_until(lambda: bool(browser.find_elements("css selector", ".families")), "the report")
        browser.save_screenshot(path)


if __name__ == "__main__":
    main(sys.argv[1])
