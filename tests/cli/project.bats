#!/usr/bin/env bats
# The manual, the build and the installation.
load helpers

tools() {
	basename -s .c "$ROOT"/cmd/*.c
}

@test "--help and the manual pages list the same options" {
	for tool in $(tools); do
		same "$("$tool" --help | sed -n 's/^ \+\(-., \)\?--\([a-z-]*\).*/\2/p' | sort)" \
			"$(grep -hE '^\.It (Fl . , )?Fl -' "$ROOT/man/$tool.1" | sed 's/.*Fl -\([a-z-]*\).*/\1/' | sort)"
		has "$("$tool" --version)" "^$tool [0-9.]+$"
	done
}

@test "the specification, its manual page and the code have the same tables" {
	make_up 'p = Part()
for table in TABLES: p.row(table)
open("a.cal", "wb").write(p.finish())'
	code=$(query "select record, fields from t where id" --view records a.cal | sed 's/=[^ ]*//g; s/|/ /')
	# shellcheck disable=SC2016 # Markdown
	same "$(sed -n '/^| 10 | runs/,/^$/p' "$ROOT/formats/stream.md" | sed '/^$/d; s/([^)]*)//g; s/→[a-z]*//g; s/^| [0-9]* //' |
		tr -d '`$,|' | awk '{ $1 = $1; print }')" "$code"
	same "$(sed -n 's/^\.It [0-9][0-9] Ta \([a-z]*\) Ta /\1 /p' "$ROOT/man/cal-stream.5" | tr -d ,)" "$code"
}

@test "the examples in the manual run" {
	needs_perf_events
	build stacks
	cp stacks app
	cp stacks old-app
	mkdir runs
	for page in cal-record.1 cal-attach.1 cal-instr.1 cal-symbolize.1 cal-merge.1 cal-aggregate.1 cal-report.1 cal-events.1 cal-stream.5 cal.7; do
		sed -n '/^\.Sh EXAMPLES/,/^\.Sh SEE/ s/^\$ //p' "$ROOT/man/$page" | sed 's/\\e/\\/g' >example.sh
		[ -s example.sh ]
		bash -ex -o pipefail example.sh >/dev/null
	done
}

@test "make install puts the tools and the manual under DESTDIR and PREFIX" {
	make -s -C "$ROOT" install DESTDIR="$SCRATCH/stage" PREFIX=/opt/cal MAKEFLAGS=
	for tool in $(tools); do
		"stage/opt/cal/bin/$tool" --version
		[ -f "stage/opt/cal/share/man/man1/$tool.1" ]
	done
	[ -f stage/opt/cal/share/man/man7/cal.7 ]
	[ -f stage/opt/cal/include/caliper_control.h ]
}

@test "plain make names a missing library, and installs nothing" {
	run -2 make -s -C "$ROOT" BUILD="$SCRATCH/build" CPPFLAGS=-nostdinc MAKEFLAGS=
	has "$output" "Missing:.* libzstd-dev .*'make setup'"
}
