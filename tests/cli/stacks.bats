#!/usr/bin/env bats
# Whole stacks, and no guessed frames.
load helpers

# share CASE GLOB: the percentage of the samples in user code whose path matches
share() {
	cal-record -F 4000 --module-exclude '[kernel]' -o a.cal ./stacks "$1" 2>/dev/null
	query "select total(percent) from t where path glob '$2'" --view paths a.cal
}

@test "every caller is there, however the program was compiled and linked" {
	needs_perf_events
	for flags in '' -O0 -fno-omit-frame-pointer -no-pie -static -static-pie -fuse-ld=lld -fuse-ld=gold \
		'-no-pie -Wl,-Ttext-segment=0x7000000' -fno-asynchronous-unwind-tables; do
		echo "with $flags"
		# shellcheck disable=SC2086 # several words
		build stacks $flags
		between 90 "$(share recursion '_start;*;main;recurse;recurse;recurse;recurse;leaf')" 101
	done
	TEST_CC=clang build stacks
	between 90 "$(share recursion '_start;*;main;recurse;recurse;recurse;recurse;leaf')" 101
}

@test "recursion counts once in a function's total" {
	needs_perf_events
	build stacks
	cal-record -o a.cal ./stacks recursion
	between 90 "$(query "select total_percent from t where function = 'recurse'" a.cal)" 100
}

@test "prologues, epilogues, stubs and the vDSO skip no caller" {
	needs_perf_events
	build stacks
	between 97 "$(share calls '_start;*;main;calls_often*')" 101
	between 5 "$(query "select percent from t where path glob '*;main;calls_often;saves_registers'" --view paths a.cal)" 100
	same "$(query "select distinct caller from t where callee in ('saves_registers', 'strlen@plt')" --view callgraph a.cal)" calls_often
	between 1 "$(query "select percent from t where module = '[vdso]'" --view modules a.cal)" 100
}

@test "a call that is its function's last instruction" {
	needs_perf_events
	build stacks -falign-functions=1
	between 90 "$(share last-call '_start;*;main;ends_in_call;never_returns;leaf')" 101
}

@test "through a signal handler, or marked truncated on another stack" {
	needs_perf_events
	build stacks
	between 90 "$(share signal '_start;*;main;interrupted;*;handler;leaf')" 101
	between 90 "$(share other-stack '[[]truncated];*;handler;leaf')" 101
}

@test "a stack deeper than the copy keeps its known frames, and the share is reported" {
	needs_perf_events
	build stacks
	between 90 "$(share deep '[[]truncated];recurse;recurse;*;recurse;leaf')" 101
	has "$(cal-report a.cal)" 'Truncated +(9[0-9]|100)\.[0-9]% of the stacks'
}

@test "frame pointers serve code without rules, but never skip a caller" {
	needs_perf_events
	build stacks -g0 -fno-asynchronous-unwind-tables -O0 -Wl,-z,now
	between 90 "$(share leaf '_start;*;main;leaf')" 101
	between 90 "$(share bare '[[]truncated];bare_loop')" 101
}
