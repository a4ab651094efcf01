# `make clients` adds two libraries to those that `make test` takes through a restart and a failover: the
# current redis-py from conda-forge, which needs micromamba, and Debian's go-redis.

CURRENT_PYTHON := $(BUILD)/redis-py/bin/python
GO_CLIENT := $(BUILD)/go-client
PACKAGES_clients := golang-go golang-gopkg-redis.v5-dev

.PHONY: clients

clients: ready-to-test $(CURRENT_PYTHON) $(GO_CLIENT)
	CURRENT_PYTHON=$(abspath $(CURRENT_PYTHON)) GO_CLIENT=$(abspath $(GO_CLIENT)) LCNPROXY=$(BUILD)/lcnproxy \
		/usr/bin/python3 -m pytest -q tests/integration/clients/test_through_outages.py $(ARGS)

$(CURRENT_PYTHON):
	@command -v micromamba > /dev/null || { echo "make clients needs micromamba on the PATH" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(BUILD))/redis-py --channel conda-forge redis-py

$(GO_CLIENT): tests/clients/outage.go | ready-for-clients
	GO111MODULE=off GOPATH=/usr/share/gocode go build -o $@ $<
