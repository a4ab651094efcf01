# `make compat` runs Redis's own test suite through the proxy. `make compat ARGS=--help` lists the options.

COMPAT_SUITE ?= $(BUILD)/redis-source

.PHONY: compat

compat: $(BUILD)/lcnproxy | $(COMPAT_SUITE)
	PYTHONPATH=tests LCNPROXY=$(BUILD)/lcnproxy REDIS_SERVER=$(REDIS_SERVER) \
		/usr/bin/python3 -m compat $(COMPAT_SUITE) $(ARGS)

$(COMPAT_SUITE):
	tests/compat/fetch-suite.sh $@
