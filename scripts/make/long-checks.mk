# Checks that take minutes. Each lists its options with ARGS=--help.
#   make compat   Redis's own test suite, directly and through the proxy
#   make chaos    writers, sweeps and timers while proxies, links and masters fail
#   make soak     ten minutes of clients coming and going

COMPAT_SUITE ?= $(BUILD)/redis-source
RUN_CHECK = PYTHONPATH=tests LCNPROXY=$(BUILD)/lcnproxy REDIS_SERVER=$(REDIS_SERVER) /usr/bin/python3 -m $@

.PHONY: compat chaos soak

PACKAGES_compat := tcl dpkg-dev
PACKAGES_chaos := python3-redis
PACKAGES_soak := python3-redis openssl

compat: $(COMPAT_SUITE) ready-for-compat
	$(RUN_CHECK) $(COMPAT_SUITE) $(ARGS)

$(COMPAT_SUITE): | ready-for-compat
	tests/compat/fetch-suite.sh $@

chaos soak: %: ready-for-%
	$(RUN_CHECK) $(ARGS)
