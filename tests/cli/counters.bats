#!/usr/bin/env bats
# Totals, intervals and page faults, with the kernel's software events.
load helpers

@test "ecount gives each thread's and each process's own total, without privilege" {
	needs_perf_events
	build regions
	build pages
	unprivileged "cal-record -m total_cpu sh -c './regions 1000; ./pages 5000; true' >a.cal"
	between 5000 "$(query "select \"page-faults\" from t where command like './pages%' or executable like '%pages'" --view processes a.cal)" 5200
	between 300 "$(query 'select "page-faults" from t where pid != tid' --view threads a.cal)" 310
	same "$(query "select value from t where event = 'page-faults'" a.cal)" "$(query 'select sum("page-faults") from t' --view threads a.cal)"
	same "$(counter page-faults "nature || ' ' || runs")" 'measured 1'
	same "$(counter page-faults 'count(*)' --per-process)" "$(query 'select count(*) from t' --view processes a.cal)"
	between 5000 "$(counter page-faults value -p pages)" 5200
}

@test "ecount agrees with perf stat" {
	needs_perf_events
	perf stat true 2>/dev/null || skip 'perf does not work here'
	build pages
	cal-record -m ecount -e page-faults:user -o a.cal ./pages 3000
	theirs=$(perf stat -x, -e page-faults:u ./pages 3000 2>&1 | cut -d, -f1)
	between $((theirs - 15)) "$(counter page-faults)" $((theirs + 15))
	same "$(counter page-faults privilege)" user
}

@test "--repeat gives the mean and the spread, also after summing; totals compare and gate" {
	needs_perf_events
	build pages
	cal-record -m ecount --repeat 4 -o old.cal ./pages 1000
	# shellcheck disable=SC2016 # for the inner shell
	cal-record -m ecount --repeat 3 -o new.cal sh -c 'echo >>turn; exec ./pages $((2000 * $(wc -l <turn)))'
	cal-aggregate -o a.cal new.cal
	between 4000 "$(counter page-faults mean)" 4400
	between 1980 "$(counter page-faults stddev)" 2020
	between 3980 "$(counter page-faults 'max - min')" 4020
	between 2950 "$(counter page-faults delta_value --baseline old.cal)" 3350
	cal-record -m ecount --repeat 4 -o new.cal ./pages 1200
	run -3 cal-report --baseline old.cal --fail-above page_faults:10% new.cal
	run -0 cal-report --baseline old.cal --fail-above page-faults:30% --strict new.cal
}

@test "what still runs at --duration keeps its counts" {
	needs_perf_events
	cal-record -m ecount --duration 2s -o a.cal "$PYTHON" -c 'import mmap, time
memory = mmap.mmap(-1, 5000 * 4096)
for page in range(5000): memory[page * 4096] = 1
time.sleep(2.2)'
	between 5000 "$(query 'select "page-faults" from t where pid' --view processes a.cal)" 8000
}

@test "cpu shows when things happened, and its intervals add up to the totals" {
	needs_perf_events
	build pages
	cal-record -m cpu --interval 50ms -o a.cal sh -c 'sleep 0.5; ./pages 8000; sleep 0.2'
	same "$(query 'select sum("page-faults") from t' --view timeline a.cal)" "$(counter page-faults)"
	between 0 "$(query 'select sum("page-faults") from t where time_ns < 5e8' --view timeline a.cal)" 1000
	between 8000 "$(counter page-faults value --time 0.5s:)" 9000
	same "$(query "select min, max > 2 * mean, stddev > 0 from t where event = 'page-faults'" --view rates a.cal)" '0|1|1'
	run -1 cal-report --view timeline <(cal-aggregate a.cal)
	has "$output" "key 'time'"
}

@test "traps names the variable or the region, whatever the linker" {
	needs_perf_events
	for flags in -pie -no-pie -static -fuse-ld=lld; do
		build regions "$flags" 2>/dev/null || continue
		unprivileged 'cal-record -m traps ./regions 1000 | cal-symbolize | cal-aggregate >a.cal'
		rm regions
		same "$(query "select kind, module, \"page-faults\" from t where object = 'table'" --view data a.cal)" 'symbol|regions|64'
		between 2600 "$(query "select samples from t where object = '[anonymous]'" --view data a.cal)" 2650
		same "$(query "select \"page-faults\" from t where function = 'touch'" a.cal)" 2664
	done
}

@test "traps tells the heap, the stack and a mapped file apart" {
	needs_perf_events
	head -c 1000000 /dev/zero >file
	cal-record -m traps -o a.cal "$PYTHON" -c 'import mmap, json
heap = [b"x" * 1000 + bytes(1) for _ in range(2000)]
json.loads("[" * 900 + "]" * 900)
with open("file", "r+b") as file: mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE).write(b"x" * 1000000)'
	between 400 "$(query "select samples from t where object = '[heap]'" --view data a.cal)" 2000
	between 10 "$(query "select samples from t where object = '[stack]'" --view data a.cal)" 200
	between 245 "$(query "select samples from t where object = '$(realpath file)'" --view data a.cal)" 250
}

@test "fprof samples several events, and a file can add sets and formulas" {
	needs_perf_events
	build pages
	printf '%s\n' 'sample-events = true' 'event-set = mine: cpu-clock, nothing | faults, bytes=4096*minor-faults' \
		'formula = page: bytes / Page_Faults' >mine
	cal-record -m mine -e ' MINE , ?nothing' -o a.cal ./pages 3000
	same "$(query "select \"page-faults\", \"samples:page-faults\", bytes, page from t where function = 'touch'" a.cal)" '3000|3000|12288000|4096'
	has "$(head -n 1 query.csv)" cpu_ns
	has "$(cal-report a.cal)" 'not available here: nothing'
	run -125 cal-record -m ecount -e page-faults,nothing touch ran
	[ ! -e ran ]
}

@test "an event that one run samples and another counts does not add up, and readers take its short names" {
	needs_perf_events
	build pages
	cal-record -m fprof -e PF -o sampled.cal ./pages 5000
	cal-record -m ecount -e PF -o a.cal ./pages 1000
	between 1000 "$(counter page-faults:measured value sampled.cal)" 1200
	between 5000 "$(counter page-faults:sampled value sampled.cal)" 5200
	between 1000 "$(counter page-faults value --event faults)" 1200
	run -0 cal-report --baseline a.cal --fail-above PF:1% a.cal
	cal-record -m ecount -e PF --user-regions -o regions.cal ./pages 1000
	run -1 cal-report --baseline a.cal --fail-above PF:1% regions.cal
}
