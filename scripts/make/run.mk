# `make run` starts the proxy before a private Redis, a private Cluster (CLUSTER=1) or UPSTREAM=host:port.
# PORT is where it listens, CONSOLE_PORT where its console does (0 for none), and ARGS are further arguments.
# `make demo` is a short tour that ends by itself.

PORT ?= 6380
REDIS_SERVER ?= redis-server
export REDIS_SERVER PORT

.PHONY: run demo ready-to-run

# With a Redis of the user's there is no need for a server, which Debian would also start as a service.
run: UNNEEDED_PACKAGES = $(if $(value UPSTREAM),redis-server)

ready-to-run:
	@scripts/install-packages.sh $(filter-out $(UNNEEDED_PACKAGES),$(RUN_PACKAGES))
	@$(MAKE) --no-print-directory --silent $(PARALLEL) all

# Make hands UPSTREAM on in the environment. Its own arguments it cannot hide.
run: ready-to-run
ifeq ($(origin UPSTREAM)$(findstring @,$(value UPSTREAM)),command line@)
	@echo "Other users can see make's arguments. To hide a password, write: UPSTREAM=... make run" >&2
endif
	@LCNPROXY=$(BUILD)/lcnproxy exec scripts/run.sh $(ARGS)

demo: ready-to-run
	@LCNPROXY=$(BUILD)/lcnproxy exec scripts/demo.sh
