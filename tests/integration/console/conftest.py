"""One Chromium for all tests of a process, and a person's way of using it."""

import pytest
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import Chrome, ChromeOptions
from selenium.webdriver.chrome.service import Service

from support import LOOPBACK, free_port, wait_until


class Tab:
    """Finds things by their text, within the topmost dialog if one is open, and waits for them."""

    def __init__(self, browser, start_proxy):
        self.browser, self._start_proxy = browser, start_proxy

    def open(self, upstream, screen, **settings):
        """Starts a proxy on a port of its own, so that nothing is left of an earlier session."""
        address = f"{LOOPBACK}:{free_port()}"
        proxy = self._start_proxy(upstream, console=address, **settings)
        self.browser.get(f"http://{address}/#{screen}")
        return proxy

    def _top(self):
        return self.browser.find_elements("css selector", "body, dialog[open]")[-1]

    def _retry(self, action, what):
        try:
            return wait_until(action, what, ignoring=WebDriverException)
        except AssertionError as error:
            raise AssertionError(f"{error}\nThe page says:\n{self.text()}") from None

    def text(self):
        return self._top().text

    def sees(self, *texts):
        self._retry(lambda: all(text in self.text() for text in texts), texts)

    def click(self, label, beside=None):
        row = f"//tr[contains(., '{beside}')]" if beside else ""
        path = f".{row}//*[self::button or self::a or self::summary][starts-with(., '{label}')]"
        self._retry(lambda: self._top().find_element("xpath", path).click() or True, f"a button {label!r}")

    def type(self, name, text):
        field = self._retry(lambda: self._top().find_element("name", name), f"a field {name!r}")
        field.clear()
        field.send_keys(text)

    def press(self, *keys):
        self._retry(lambda: self.browser.switch_to.active_element.send_keys(*keys) or True, "the focus")

    def row(self, text):
        """The cells of the first row that has this text."""
        path = f"(//tbody/tr[contains(., '{text}')])[1]/*"
        return self._retry(lambda: [cell.text for cell in self.browser.find_elements("xpath", path)], text)

    def sign_in(self, user, password):
        self.type("user", user)
        self.type("password", password + "\n")

    def set_width(self, width):
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                     {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False})

    def set_scheme(self, scheme):
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                     {"features": [{"name": "prefers-color-scheme", "value": scheme}]})


@pytest.fixture(scope="session")
def browser():
    options = ChromeOptions()
    options.arguments.extend(
        ["--headless", "--no-sandbox", f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}"])
    with Chrome(service=Service("/usr/bin/chromedriver", port=free_port()), options=options) as browser:
        yield browser


@pytest.fixture
def tab(browser, start_proxy):
    """At the end, the page must have thrown no error and kept to its content policy."""
    tab = Tab(browser, start_proxy)
    tab.set_width(1280)
    tab.set_scheme("light")
    yield tab
    browser.get("about:blank")
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


@pytest.fixture(params=["redis", "cluster"])
def server(request):
    """One Redis, and then a Cluster."""
    return request.getfixturevalue(request.param)
