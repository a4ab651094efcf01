# `make lint` runs every linter on all code, and `make lint-c`, `lint-python` and so on run one.
# `make format` lays out the C and the console's pages.

files_named = $(shell find $(2) -name node_modules -prune -o -name '$(1)' -print)
C_FILES = $(call files_named,*.[ch],proxy tests scripts)
LINTERS := lint-layers lint-format lint-lua lint-shell lint-python lint-javascript lint-c
NODE_LINTERS := scripts/lint/node_modules/.package-lock.json
NODE_BIN := scripts/lint/node_modules/.bin
PRETTIER = $(NODE_BIN)/prettier --print-width 110 --log-level warn $(filter %.js %.css,$(CONSOLE_FILES))

.PHONY: lint format $(LINTERS)

lint:
	@scripts/install-packages.sh $(LINT_PACKAGES)
	@$(MAKE) --no-print-directory --keep-going --output-sync $(PARALLEL) $(LINTERS)

format: $(NODE_LINTERS)
	clang-format -i $(C_FILES)
	$(PRETTIER) --write

lint-layers: $(OBJECTS)
	scripts/check-layers.sh $(BUILD)/obj

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-c: $(addprefix tidy/,$(filter %.c,$(C_FILES)))

# How far the analyzer follows each function. With its own default, 225000, it takes over three minutes.
ANALYZER_STEPS ?= 75000

tidy/%: $(LUA_HEADERS)
	@clang-tidy --quiet $* -- $(PROJECT_CFLAGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STEPS)

lint-lua:
	scripts/lint-lua.sh

lint-shell:
	shellcheck --external-sources .ci/run $(call files_named,*.sh,scripts tests)

lint-python:
	/usr/bin/python3 -m flake8 scripts tests
	/usr/bin/python3 -m mypy scripts

lint-javascript: $(NODE_LINTERS)
	$(NODE_BIN)/eslint --config scripts/lint/eslint.config.mjs --max-warnings 0 proxy scripts tests
	$(NODE_BIN)/tsc --project scripts/lint/tsconfig.browser.json
	$(NODE_BIN)/tsc --project scripts/lint/tsconfig.node.json
	$(PRETTIER) --check

$(NODE_LINTERS): scripts/lint/package-lock.json
	cd scripts/lint && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
