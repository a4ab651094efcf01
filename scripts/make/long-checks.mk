# Checks that take minutes. Each lists its options with ARGS=--help.
#   make compat   Redis's own test suite, directly and through the proxy
#   make chaos    writers, sweeps and timers while proxies, links and masters fail
#   make soak     ten minutes of clients coming and going

COMPAT_SUITE ?= $(BUILD)/redis-source
RUN_CHECK = PYTHONPATH=tests LCNPROXY=$(BUILD)/lcnproxy REDIS_SERVER=$(REDIS_SERVER) /usr/bin/python3 -m $@

.PHONY: compat chaos soak

compat: $(BUILD)/lcnproxy | $(COMPAT_SUITE)
	$(RUN_CHECK) $(COMPAT_SUITE) $(ARGS)

$(COMPAT_SUITE):
	tests/compat/fetch-suite.sh $@

chaos soak: $(BUILD)/lcnproxy
	$(RUN_CHECK) $(ARGS)
