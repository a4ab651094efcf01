# `make run` starts the proxy before a private Redis, a private Cluster (CLUSTER=1) or UPSTREAM=host:port.
# PORT is where it listens, and ARGS are further arguments. `make demo` is a short tour that ends by itself.

PORT ?= 6380
REDIS_SERVER ?= redis-server
export REDIS_SERVER PORT

.PHONY: run demo ready-to-run

ready-to-run:
	@scripts/install-packages.sh $(RUN_PACKAGES)
	@$(MAKE) --no-print-directory --silent $(PARALLEL) all

run: ready-to-run
	@LCNPROXY=$(BUILD)/lcnproxy exec scripts/run.sh $(ARGS)

demo: ready-to-run
	@LCNPROXY=$(BUILD)/lcnproxy exec scripts/demo.sh
