# Checks that take minutes. Each lists its options with ARGS=--help.
#   make compat   Redis's own test suite, directly and through the proxy
#   make chaos    writers, sweeps and timers while proxies, links and masters fail
#   make soak     ten minutes of clients coming and going
#   make upgrade  version 0.1.0, built from the git history, before and beside this build

COMPAT_SUITE ?= $(BUILD)/redis-source
FIRST_RELEASE_COMMIT := a9314c2a24ed4d5d6e8c1554ba4b2ea17bf4a17e
FIRST_RELEASE := build/0.1.0/build/lcnproxy
RUN_CHECK = PYTHONPATH=tests LCNPROXY=$(BUILD)/lcnproxy REDIS_SERVER=$(REDIS_SERVER) /usr/bin/python3 -m $@

.PHONY: compat chaos soak upgrade

PACKAGES_compat := tcl dpkg-dev
PACKAGES_chaos := python3-redis
PACKAGES_soak := python3-redis openssl

compat: $(COMPAT_SUITE) ready-for-compat
	$(RUN_CHECK) $(COMPAT_SUITE) $(ARGS)

$(COMPAT_SUITE): | ready-for-compat
	tests/compat/fetch-suite.sh $@

chaos soak: %: ready-for-%
	$(RUN_CHECK) $(ARGS)

upgrade: $(BUILD)/lcnproxy $(FIRST_RELEASE)
	LCNPROXY=$(BUILD)/lcnproxy FIRST_RELEASE=$(FIRST_RELEASE) /usr/bin/python3 -m pytest -q tests/upgrade/first_release.py $(ARGS)

$(FIRST_RELEASE):
	mkdir -p build/0.1.0
	git archive $(FIRST_RELEASE_COMMIT) | tar -x -C build/0.1.0
	$(MAKE) --silent -C build/0.1.0 $(PARALLEL) BUILD=build
