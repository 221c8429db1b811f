# The targets that check and measure the product.

# The distribution's interpreter, whose debug data the tests and the benchmarks use.
PYTHON ?= /usr/bin/python3

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
IN_PARALLEL := $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

C_FILES := $(wildcard cmd/*.c libcommon/*/*.c examples/*.c tests/*/*.c tests/bench/*/*.c)
OTHER_C_FILES := $(wildcard include/*.h include/cal/*.h libcommon/*/*.h tests/*/*.h tests/*/*.cc)
SCRIPTS := $(wildcard .ci/* tests/run tests/cli/*.bats tests/cli/*.bash examples/*.sh)

.PHONY: check testable lint tidy bench

check: | $(BUILD)/libraries-found
	$(MAKE) $(IN_PARALLEL) testable
	$(MAKE) $(IN_PARALLEL) testable BUILD=$(BUILD)/sanitized CFLAGS='-O1 -g $(SANITIZERS)'
	@PYTHON=$(PYTHON) tests/run $(BUILD) $(BUILD)/sanitized

testable: all $(UNIT_TESTS) $(BUILD)/standin/cal-record $(BUILD)/tests/support/interrupter

$(BUILD)/tests/support/interrupter: %: %.o $(BUILD)/libcommon.a
	$(LINK) -o $@ $^ $(LIBRARIES)

$(BUILD)/standin/cal-record: $(BUILD)/cmd/cal-record.o $(BUILD)/tests/support/standin.o $(BUILD)/libcommon.a
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBRARIES)

$(UNIT_TESTS): %: %.o $(BUILD)/libcommon.a
	$(LINK) -o $@ $^ $(LIBRARIES) -lcmocka

lint: | $(BUILD)/libraries-found
	clang-format --dry-run --Werror $(C_FILES) $(OTHER_C_FILES)
	shellcheck --external-sources $(SCRIPTS)
	! mandoc -Tlint man/* 2>&1 | grep -v -e 'referenced manual not found' -e 'outdated mandoc.db'
	$(MAKE) $(IN_PARALLEL) testable BUILD=$(BUILD)/gcc CC=gcc CFLAGS='-O2 -Werror'
	$(MAKE) $(IN_PARALLEL) testable BUILD=$(BUILD)/clang CC=clang CFLAGS='-O2 -Werror'
	$(MAKE) $(IN_PARALLEL) tidy

tidy: $(C_FILES:%=$(BUILD)/tidy/%.ok)

$(BUILD)/tidy/%.ok: % .clang-tidy $(OTHER_C_FILES) $(EMBEDDED) $(BUILD)/embedded/system_calls.inc
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(INCLUDES) >$@ 2>&1 || { cat $@; exit 1; }

bench: all
	@.ci/packages install bench
	@PATH="$(abspath $(BUILD))/bin:$$PATH" PYTHONPATH="$(CURDIR)/tests/support" $(PYTHON) -B tests/bench/bench.py $(JOBS)
