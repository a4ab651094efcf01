# `make bench` measures the proxy beside Redis, twemproxy and HAProxy. `make bench ARGS=--help` lists options.

.PHONY: bench

PACKAGES_bench := nutcracker haproxy git
PROGRAMS_bench = $(BUILD)/load

bench: ready-for-bench
	LCNPROXY=$(BUILD)/lcnproxy LOAD=$(BUILD)/load REDIS_SERVER=$(REDIS_SERVER) \
		/usr/bin/python3 scripts/bench/speed.py $(ARGS)

$(BUILD)/load: scripts/bench/load.c $(filter $(BUILD)/obj/base/% $(BUILD)/obj/resp/%,$(OBJECTS))
	$(CC) $(PROJECT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(PROJECT_LIBS)
