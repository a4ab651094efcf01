"""Users that several tests need."""

import re
import shlex

from .process import ROOT

# What the manual tells operators to give the proxy.
_COMMAND = re.search(r"redis-cli (ACL SETUSER .*?)```", (ROOT / "docs/security.md").read_text(), re.S)[1]
SET_PROXY_USER = shlex.split(_COMMAND.replace("\\\n", ""))
PROXY_RIGHTS = [word for word in SET_PROXY_USER if word[0] in "~+&"]


def add_user(servers, name, *rights):
    """Makes a user with the password "pw" on a server, or on all nodes. Returns options for connect."""
    for node in getattr(servers, "nodes", [servers]):
        node.call("ACL", "SETUSER", name, "reset", "on", ">pw", *rights)
    return {"user": name, "password": "pw"}


def add_app_user(servers):
    """The usual restricted user, who may do anything with the keys app:* and so cannot write stamps."""
    return add_user(servers, "app", "~app:*", "&*", "+@all")


def add_proxy_user(servers, *changes):
    """Makes the proxy's user with the manual's rights. Returns settings for the proxy."""
    add_user(servers, "lcnproxy", *PROXY_RIGHTS, *changes)
    return {"upstream_user": "lcnproxy", "upstream_password": "pw"}
