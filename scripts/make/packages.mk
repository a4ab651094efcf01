# The Debian packages that each job needs. Targets that install them build in a second make, because the
# first has been read before pkg-config was there.

BUILD_PACKAGES := gcc libc6-dev pkgconf libevent-dev libhiredis-dev uthash-dev libssl-dev libjansson-dev \
	libglib2.0-dev
RUN_PACKAGES := $(BUILD_PACKAGES) redis-server redis-tools tzdata
# A Node.js that came from elsewhere brings its own npm, and conflicts with Debian's.
TEST_PACKAGES = $(RUN_PACKAGES) libcmocka-dev python3-pytest python3-pytest-xdist python3-redis openssl \
	chromium chromium-driver python3-selenium \
	python3-rq ruby-sidekiq ca-certificates iproute2 dpkg-dev $(if $(shell command -v npm),,nodejs npm)
LINT_PACKAGES = $(TEST_PACKAGES) clang-format clang-tidy lua-check shellcheck flake8 mypy

# A target that depends on ready-for-JOB finds the packages of JOB installed, and the programs of JOB built.
ready-for-%:
	@scripts/install-packages.sh $(RUN_PACKAGES) python3 $(PACKAGES_$*)
	@$(MAKE) --no-print-directory --silent $(PARALLEL) all $(PROGRAMS_$*)

.PHONY: deps deps-for-checks check-build-tools

deps:
	@scripts/install-packages.sh $(BUILD_PACKAGES)

deps-for-checks:
	@scripts/install-packages.sh $(LINT_PACKAGES)

$(OBJECTS): | check-build-tools

check-build-tools:
	@scripts/check-build-tools.sh "$(CC) $(CPPFLAGS)" $(LIBRARIES)
