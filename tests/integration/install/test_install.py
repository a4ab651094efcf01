"""make install, make uninstall and make deb, applied to the program under test."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from integration.settings.helpers import run
from support import LCNPROXY, ROOT, wait_until


def output(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def make(tmp_path):
    """Runs make with a build folder that already holds the program, and with no sources to build it from."""
    (tmp_path / "build").mkdir()
    shutil.copy(LCNPROXY, tmp_path / "build/lcnproxy")
    command = ["env", "MAKEFLAGS=", "SANITIZE=", "DPKG_DEB_COMPRESSOR_TYPE=none",
               "make", "-C", ROOT, f"BUILD={tmp_path}/build", "SOURCES="]
    return lambda *words: output(*command, *words)


def files_under(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}


def test_uninstall_removes_all_that_install_put_there(make, tmp_path):
    stage = tmp_path / "a stage"
    make("install", f"DESTDIR={stage}", "PREFIX=/srv")
    assert files_under(stage) >= {"srv/bin/lcnproxy", "srv/etc/lcnproxy/lcnproxy.conf"}
    unit = (stage / "srv/lib/systemd/system/lcnproxy.service").read_text()
    assert "ExecStart=/srv/bin/lcnproxy /srv/etc/lcnproxy/lcnproxy.conf\n" in unit
    assert "StartLimitIntervalSec=0\n" in unit.partition("[Service]")[0]
    man_page = (stage / "srv/share/man/man1/lcnproxy.1").read_text().replace("\\-", "-")
    flags = re.findall(r"^  (--\S+)", run("--help").stdout, re.M)
    assert re.findall(r"^\\fB(--[a-z-]+)", man_page, re.M) == flags
    assert "@" not in unit.replace("@system-service", "").replace("@privileged", "") + man_page
    make("uninstall", f"DESTDIR={stage}", "PREFIX=/srv")
    assert files_under(stage) == set()


def test_edited_settings_outlive_install_and_uninstall(make, tmp_path):
    prefix = tmp_path / "prefix"
    make("install", f"PREFIX={prefix}")
    settings = prefix / "etc/lcnproxy/lcnproxy.conf"
    settings.write_text("sweep billing:* never\n")
    make("install", f"PREFIX={prefix}")
    make("uninstall", f"PREFIX={prefix}")
    assert settings.read_text() == "sweep billing:* never\n"


def test_the_package_holds_a_proxy_that_does_its_job(make, tmp_path, redis, start_proxy, monkeypatch):
    make("deb")
    [package] = (tmp_path / "build").glob("lcnproxy_*.deb")
    assert "libevent" in output("dpkg-deb", "--field", package, "Depends")
    root = tmp_path / "root"
    output("dpkg-deb", "--extract", package, root)
    assert files_under(root) >= {"lib/systemd/system/lcnproxy.service", "usr/share/man/man1/lcnproxy.1.gz"}
    assert "usage:" in output("/usr/bin/python3", root / "usr/share/doc/lcnproxy/scripts/move.py", "--help")

    monkeypatch.setattr("support.proxy.LCNPROXY", str(root / "usr/bin/lcnproxy"))
    client = start_proxy(redis, file=(root / "etc/lcnproxy/lcnproxy.conf").read_text()).connect()
    client("SET", "key", "value")
    assert client("LCN", "SWEEP", "BELOW", 2) == 1
    client("TIMEOUT", "SET", "task", "PX", 1)
    wait_until(lambda: client("RPOP", "timeout-task-list"))
