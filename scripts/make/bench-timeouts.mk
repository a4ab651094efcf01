# `make bench-timeouts` measures TIMEOUT beside BullMQ's delayed jobs. ARGS=--help lists options.

.PHONY: bench-timeouts

bench-timeouts: ready-for-bench-timeouts scripts/bench/timeouts/node_modules
	LCNPROXY=$(BUILD)/lcnproxy REDIS_SERVER=$(REDIS_SERVER) /usr/bin/python3 scripts/bench/timeouts.py $(ARGS)

scripts/bench/timeouts/node_modules: scripts/bench/timeouts/package.json
	command -v npm > /dev/null || scripts/install-packages.sh nodejs npm
	cd $(@D) && npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@
