# `make bench-sweep` times passes over a million keys. ARGS="--only undo 100000 1000000" picks a part and sizes,
# and EARLIER=PROGRAM adds an earlier version's sweeps.

.PHONY: bench-sweep

bench-sweep: ready-for-bench-sweep
	LCNPROXY=$(BUILD)/lcnproxy REDIS_SERVER=$(REDIS_SERVER) /usr/bin/python3 scripts/bench/sweep.py $(ARGS)
