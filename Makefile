# `make` builds the tools into build/bin. The other targets: setup, demo, check, lint, bench, install, clean.

PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g

# Debian 12 and Ubuntu 24.04 keep libdwarf's headers in a folder of their own, and have no pkg-config file for it.
DWARF_CFLAGS ?= $(shell pkg-config --cflags libdwarf 2>/dev/null || echo -I/usr/include/libdwarf)
DWARF_LIBS ?= $(shell pkg-config --libs libdwarf 2>/dev/null || echo -ldwarf)

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wmissing-prototypes
INCLUDES := -std=gnu11 -D_GNU_SOURCE -Iinclude -I$(BUILD)/embedded $(patsubst -I%,-isystem %,$(DWARF_CFLAGS))
COMPILE = $(CC) $(INCLUDES) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -ffunction-sections -fdata-sections -pthread
# Each tool ends up with only the code and the libraries that it uses.
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--gc-sections,--as-needed
LIBRARIES := $(DWARF_LIBS) -lelf -lzstd -ldeflate -linih -lcsv -ljansson -lZydis -liberty -lm

TOOLS := $(patsubst cmd/%.c,$(BUILD)/bin/%,$(wildcard cmd/*.c))
COMMON := $(patsubst %.c,$(BUILD)/%.o,$(wildcard libcommon/*/*.c))

.PHONY: all install clean setup demo libraries
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

all: $(TOOLS)

$(BUILD)/bin/%: $(BUILD)/cmd/%.o $(BUILD)/libcommon.a
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBRARIES)

# The recorders load libpfm4 only when they need it. This tool nearly always does, and shows packagers the dependency.
$(BUILD)/bin/cal-events: LIBRARIES += -Wl,--no-as-needed -lpfm

$(BUILD)/libcommon.a: $(COMMON)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/%.o: %.c Makefile | $(BUILD)/libraries-found
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/libraries-found: $(if $(filter setup,$(MAKECMDGOALS)),| setup)
	@.ci/packages verify $(CC) $(INCLUDES) $(CPPFLAGS)
	@mkdir -p $(@D) && touch $@

# The built-in measurements become rows of a table: { "name", "text" }.
EMBEDDED := $(BUILD)/embedded/measurements.inc $(BUILD)/embedded/defaults.inc
$(BUILD)/libcommon/events/measurement.o: $(EMBEDDED)
$(BUILD)/embedded/measurements.inc: $(sort $(wildcard libcommon/events/measurements/*.ini))
$(BUILD)/embedded/defaults.inc: libcommon/events/defaults.ini
$(EMBEDDED):
	@mkdir -p $(@D)
	@for file in $^; do \
		echo "{ \"$$(basename "$$file" .ini)\","; sed 's/[\\"]/\\&/g; s/.*/"&\\n"/' "$$file"; echo '},'; \
	done >$@

$(BUILD)/libcommon/record/waits.o: $(BUILD)/embedded/system_calls.inc
$(BUILD)/embedded/system_calls.inc:
	@mkdir -p $(@D)
	@$(CC) -E -dM -include asm/unistd_64.h - </dev/null | sed -n 's/^#define __NR_\(.*\) \(.*\)/[\2] = "\1",/p' >$@

setup:
	@.ci/packages install

demo: all $(BUILD)/examples/primes
	$(BUILD)/bin/cal-record -- $(BUILD)/examples/primes | $(BUILD)/bin/cal-symbolize | $(BUILD)/bin/cal-report

$(BUILD)/examples/%: examples/%.c | $(BUILD)/libraries-found
	@mkdir -p $(@D)
	$(CC) -O2 -g -o $@ $<

install: all
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/bin" $(TOOLS)
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" include/caliper_control.h
	for section in 1 5 7; do \
		install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/man/man$$section" man/*.$$section || exit; \
	done
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/cal" README.md CHANGELOG.md formats/*.md

clean:
	rm -rf $(BUILD)

-include tests/tests.mk
-include $(wildcard $(BUILD)/cmd/*.d $(BUILD)/libcommon/*/*.d $(BUILD)/tests/*/*.d)
