# `make test` runs the unit tests, then the integration tests. REDIS_SERVER names the server binary,
# TESTS the integration tests to run, and SANITIZE=1 (see the Makefile) builds with ASan and UBSan.

TESTS ?= tests
# Tests spend much of their time waiting for a server.
TEST_JOBS ?= $(shell echo $$((2 * $$(nproc))))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
NODE_CLIENTS := tests/clients/node_modules/.package-lock.json

.PHONY: test test-unit test-integration ready-to-test

test: test-unit test-integration

ready-to-test:
	@scripts/install-packages.sh $(TEST_PACKAGES)
	@$(MAKE) --no-print-directory --silent $(PARALLEL) all $(UNIT_TESTS) $(NODE_CLIENTS)

test-unit: ready-to-test
	@for program in $(UNIT_TESTS); do $$program || exit; done

test-integration: ready-to-test
	LCNPROXY=$(BUILD)/lcnproxy /usr/bin/python3 -m pytest -q -n $(TEST_JOBS) $(TESTS)

# From an archive the linker takes only what a test uses and does not define itself.
$(BUILD)/lcnproxy.a: $(filter-out %/main.o,$(OBJECTS))
	$(RM) $@
	$(AR) qcs $@ $^

$(BUILD)/unit/%: tests/unit/%.c $(wildcard tests/unit/*.h) $(BUILD)/lcnproxy.a
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< $(BUILD)/lcnproxy.a $(PROJECT_LIBS) -lcmocka

$(NODE_CLIENTS): tests/clients/package-lock.json
	cd tests/clients && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
