# `make bench` measures the proxy beside Redis, twemproxy, HAProxy and version 0.2, which it builds from the
# git history. `make bench ARGS=--help` lists options.

.PHONY: bench

PACKAGES_bench := nutcracker haproxy git
BASELINE_COMMIT := 6669813b512781b9c6baa4661f7a4265a9deb30e
BASELINE := build/0.2.0/build/lcnproxy
PROGRAMS_bench = $(BUILD)/load $(BASELINE)

bench: ready-for-bench
	LCNPROXY=$(BUILD)/lcnproxy LOAD=$(BUILD)/load REDIS_SERVER=$(REDIS_SERVER) \
		/usr/bin/python3 scripts/bench/speed.py --baseline $(BASELINE) $(ARGS)

$(BASELINE):
	mkdir -p build/0.2.0
	git archive $(BASELINE_COMMIT) | tar -x -C build/0.2.0
	$(MAKE) --silent -C build/0.2.0 $(PARALLEL) BUILD=build

$(BUILD)/load: scripts/bench/load.c $(filter $(BUILD)/obj/base/% $(BUILD)/obj/resp/%,$(OBJECTS))
	$(CC) $(PROJECT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(PROJECT_LIBS)
