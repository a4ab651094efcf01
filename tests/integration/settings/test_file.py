"""The settings file is read as people save it, and a mistake in it is named."""

import pytest

from integration.settings.helpers import in_force, refusal, run
from support import ROOT

PLAIN = b'sweep-interval 90s\n# a comment\n\nsweep "my keys:*" never\nsweep a:* older-than 2h lag 7\n'


@pytest.mark.parametrize("text", [
    PLAIN,
    PLAIN.replace(b"\n", b"\r\n"),
    PLAIN.replace(b"\n", b"\r"),
    b"\xef\xbb\xbf" + PLAIN,
    b"\xef\xbb\xbf" * 2 + PLAIN,
    PLAIN.rstrip(),
    b"\tSweep-Interval\t1.5m # it's short\n SWEEP 'my keys:*'\tNEVER \n"
    b"Sweep a:* Older-Than 7200S LAG 7 lag 3",
], ids=["plain", "crlf", "cr", "bom", "two boms", "no final newline", "tabs, case and comments"])
def test_every_way_of_saving_reads_the_same(text, redis, start_proxy):
    proxy = start_proxy(redis, start=False)
    proxy.file.write_bytes(text)
    values = in_force(proxy.start())
    assert values["sweep-interval"] == "90s"
    assert values["sweep"] == '"my keys:*" never\na:* LAG 7 OLDER-THAN 2h'


@pytest.mark.parametrize("line, expected", [
    ("sweep-intervall 5s", "unknown setting 'sweep-intervall'; did you mean 'sweep-interval'?"),
    ("share_connections no", "did you mean 'share-connections'?"),
    ("port 6380", "did you mean 'listen'?"),
    ("loglevel=debug", "a space must follow 'loglevel'"),
    ("sweep-interval soon", "'sweep-interval': it accepts a duration"),
    ("sweep-interval -1", "from 1ms to 365d"),
    ("sweep-interval 5 m", "it takes one word"),
    ("sweep-interval", "the value is missing"),
    ("sweep-time-percent 101", "an integer from 1 to 100"),
    ("max-request-size 99999999999999999999gb", "a size"),
    ("share-connections maybe", "yes or no"),
    ("listen 6380", "both a host and a port"),
    ("listen 127.0.0.1:65536", "the port"),
    ("listen ::1:6380", "in brackets"),
    ("listen unix:/" + "x" * 200, "longer than 107 bytes"),
    ("upstream redis://localhost/3", "each client selects its own database"),
    ("upstream sentinel://localhost", "the master's name is missing"),
    ("upstream http://localhost:80", "scheme is unknown"),
    ("timeout-queue __lcnproxy:tasks", "does not start with __lcnproxy:"),
    ("timeout-capture a __lcnproxy:tasks", "does not start with __lcnproxy:"),
    ("observe user:", "it does not end in *"),
    ("observe user:*:name*", "only the final * may be a wildcard"),
    ("stamp-memory-limit 100.5%", "a percentage up to 100%"),
    ("stamp-memory-limit %", "a percentage up to 100%"),
    ("sweep-max-deletes 0", "an integer above 0"),
    ("sweep-max-deletes -5", "an integer above 0"),
    ("sweep-max-deletes 99999999999999999999%", "up to 100%"),
    ("cluster-announce unix:/run/proxy", "host:port or [::1]:port"),
    ("log-format xml", "text or json"),
    ("sweep a:*", "a pattern and a condition"),
    ("sweep a:* BELOW", "BELOW needs an integer"),
    ("sweep a:* LAG -1", "LAG needs an integer"),
    ("sweep a:* OLDER-THAN 30 d", "ambiguous without a unit"),
    ("sweep a:* LAG 5 never", "'never' is not a condition"),
    ("sweep-hold-after 1M", "ambiguous"),
    ('sweep "a:* never', "'sweep': unbalanced quotes"),
    ("sweep \u201ckeep:*\u201d never", "curly quote"),
])
def test_a_mistake_is_named_with_its_file_and_line(line, expected, tmp_path):
    file = tmp_path / "bad.conf"
    file.write_bytes(f"# first\r\n\r\n{line}\r\n".encode())
    message = refusal(file)
    assert f"{file}, line 3: " in message and expected in message


@pytest.mark.parametrize("setting", ["--sweep-archive", "--sweep-log"])
def test_the_check_fails_for_a_file_that_cannot_be_written(setting, tmp_path):
    (tmp_path / "plain").touch()
    assert f"{setting[2:]} {tmp_path}/missing/a: No such file" in refusal(setting, tmp_path / "missing/a")
    assert "Is a directory" in refusal(setting, tmp_path)
    assert "Not a directory" in refusal(setting, tmp_path / "plain/a")
    assert run(setting, tmp_path / "new", "--check").returncode == 0
    assert list(tmp_path.iterdir()) == [tmp_path / "plain"]


def test_lists_add_up_and_read_back_as_they_are_shown(redis, start_proxy):
    file = ('no-stamp "a b:*"\nno-stamp c:* d:*\ntimeout-capture q\ntimeout-capture r\n'
            'observe u:*\nobserve *\nsweep-max-deletes 0.25%\nstamp-memory-limit 1.5GB')
    proxy = start_proxy(redis, file=file)
    expected = {"no-stamp": "a b:*\nc:*\nd:*", "timeout-capture": "q\nr", "observe": "u:*\n*",
                "sweep-max-deletes": "0.25%", "stamp-memory-limit": "1536mb"}
    assert in_force(proxy).items() >= expected.items()
    proxy.call("PROXY", "CONFIG", "SET", *(word for pair in expected.items() for word in pair))
    assert in_force(proxy).items() >= expected.items()


def test_what_is_not_a_text_file_is_refused(tmp_path):
    wide = tmp_path / "wide.conf"
    wide.write_text("loglevel info\n", encoding="utf-16")
    assert "save it as UTF-8" in refusal(wide)
    assert "Is a directory" in refusal(tmp_path)
    assert "No such file" in refusal(tmp_path / "missing.conf")


def test_the_sample_passes_the_check():
    assert run("--check", ROOT / "conf/lcnproxy.conf").returncode == 0
