# `make fuzz` runs each libFuzzer target in tests/fuzz/ for FUZZ_SECONDS; `make fuzz-NAME` runs one.
# The corpus, and any input that fails, stay in build/fuzz/.

FUZZ_SECONDS ?= 600
FUZZ_NAMES := $(basename $(notdir $(wildcard tests/fuzz/*.dict)))
FUZZ_BUILD = $(BUILD)/fuzz
FUZZ_CFLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

.PHONY: fuzz $(FUZZ_NAMES:%=fuzz-%)

fuzz: $(FUZZ_NAMES:%=fuzz-%)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%:
	@scripts/install-packages.sh $(RUN_PACKAGES) clang libclang-rt-dev
	$(MAKE) BUILD=$(FUZZ_BUILD) CC=clang CFLAGS='$(FUZZ_CFLAGS)' $(FUZZ_BUILD)/$*-fuzzer
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	$(FUZZ_BUILD)/$*-fuzzer -max_total_time=$(FUZZ_SECONDS) -max_len=1024 -len_control=5 -timeout=60 \
		-dict=tests/fuzz/$*.dict -artifact_prefix=$(FUZZ_BUILD)/$*- $(FUZZ_BUILD)/corpus/$*

# From an archive the linker takes only what a target uses and does not define itself.
$(BUILD)/fuzzed.a: $(filter-out %/main.o,$(OBJECTS))
	$(RM) $@
	$(AR) qcs $@ $^

$(BUILD)/%-fuzzer: tests/fuzz/%.c tests/fuzz/fuzz.h $(BUILD)/fuzzed.a
	$(CC) $(PROJECT_CFLAGS) $(CFLAGS) -fsanitize=fuzzer -o $@ $< $(BUILD)/fuzzed.a $(PROJECT_LIBS)
