# `make bench-sweep` times sweeps of 1 and 10 million keys; it needs 3 GB. ARGS="100000 1000000" sets the sizes.

.PHONY: bench-sweep

bench-sweep: ready-for-bench-sweep
	LCNPROXY=$(BUILD)/lcnproxy REDIS_SERVER=$(REDIS_SERVER) /usr/bin/python3 scripts/bench/sweep.py $(ARGS)
