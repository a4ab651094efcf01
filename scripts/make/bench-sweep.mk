# `make bench-sweep` times passes over a million keys, some beside version 0.2.
# ARGS="--only undo 100000 1000000" picks a part and sizes.

.PHONY: bench-sweep

PACKAGES_bench-sweep := git
PROGRAMS_bench-sweep = $(BASELINE)

bench-sweep: ready-for-bench-sweep
	LCNPROXY=$(BUILD)/lcnproxy BASELINE=$(BASELINE) REDIS_SERVER=$(REDIS_SERVER) \
		/usr/bin/python3 scripts/bench/sweep.py $(ARGS)
