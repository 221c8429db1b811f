#!/usr/bin/env bats
# What cal-record measures.
load helpers

check_split() {
	between 52 "$(query "select samples / 6.0 from t where function = 'sixty'" "$@")" 68
	between 24 "$(query "select samples / 6.0 from t where function = 'thirty'" "$@")" 36
	between 6 "$(query "select samples / 6.0 from t where function = 'ten'" "$@")" 14
}

@test "known splits of time, by function, thread and process, without privilege" {
	needs_perf_events
	build split
	unprivileged 'cal-record -- ./split | cal-symbolize >a.cal'
	check_split a.cal
	between 18 "$(query "select total_samples from t where function = 'via_helper'" a.cal)" 42

	between 290 "$(query "select cpu_ns / 1e6 from t where thread = 'worker'" --view threads a.cal)" 400
	between 255 "$(query "select sum(samples) from t where thread = 'worker'" --per-thread a.cal)" 400
	between 890 "$(query "select cpu_ns / 1e6 from t where origin = 'root'" --view processes a.cal)" 1200
	between 195 "$(query "select cpu_ns / 1e6 from t where origin = 'fork'" --view processes a.cal)" 270
	same "$(query "select count(*) from t a, t b where a.origin = 'fork' and a.ppid = b.pid" --view processes a.cal)" 1
	same "$(query "select count(distinct pid) from t where function in ('in_child', 'sixty')" --per-process a.cal)" 2
}

@test "fprof has the same split, and no stacks" {
	needs_perf_events
	build split
	cal-record -m fprof -o a.cal ./split
	check_split a.cal
	lacks "$(cal-report --format csv a.cal | head -n 1)" total_
	cal-record -m SAMPLE_IP -g -o b.cal ./split
	has "$(cal-report --view paths b.cal)" 'main > via_helper > ten'
}

@test "-F and -s set the rate, and samples weigh by their period" {
	needs_perf_events
	build stacks
	for rate in '-F 4000' '-s 250us' '-s 250000,0' '-s 0.25ms,20%,cpu-clock' '-s ,10us -F 4000'; do
		# shellcheck disable=SC2086 # several words
		cal-record $rate -o a.cal ./stacks
		between 480 "$(query "select samples from t where function = 'leaf'" a.cal)" 800
		same "$(query "select distinct cpu_ns / samples from t where samples" a.cal)" 250000
	done
}

@test "another event is sampled in its own unit" {
	needs_perf_events
	cal-record -m fprof -s 1,,page-faults -o a.cal "$PYTHON" -S -c \
		'import mmap; m = mmap.mmap(-1, 4096 * 20000); m.madvise(mmap.MADV_NOHUGEPAGE); m[::4096] = bytes(20000)'
	between 20000 "$(query 'select "page-faults" + lost_samples from t' --view runs a.cal)" 24000
}

@test "a periodic workload does not lock to the sampler, on any thread" {
	needs_perf_events
	build periodic
	cal-record -s 1ms -o a.cal ./periodic
	shares=$(query "select 100.0 * sum(total_samples * (function = 'early')) / sum(total_samples) from t
		where function in ('early', 'late') group by tid" --per-thread a.cal)
	same "$(wc -l <<<"$shares")" 4
	for share in $shares; do
		between 18 "$share" 42
	done
}

@test "vfork, and exec from a thread, give a row for each image" {
	needs_perf_events
	build family
	cal-record -o a.cal ./family
	same "$(query "select command || ' ' || origin from t where cpu_ns between 80e6 and 150e6 order by start_ns" \
		--view processes a.cal)" $'./family root\n./family vforked exec\n./family executed exec'
	same "$(query "select command || ' ' || function from t where samples > 50 order by 1" --per-process a.cal)" \
		$'./family before_exec\n./family executed after_exec\n./family vforked after_vfork'
}

@test "a sample in the midst of a thread's exec counts no time twice" {
	needs_perf_events
	sed 's/SPIN_MS(100)/SPIN_MS(20)/' "$ROOT/tests/programs/family.c" >brief.c
	gcc -O2 -pthread "-I$ROOT/tests/programs" -o brief brief.c
	cal-record -m fprof -F 20000 --repeat 10 -o a.cal ./brief
	same "$(query "select count(*) from t where pid in (select pid from t where tid != pid)" --view threads a.cal)" 30
}

@test "a parent keeps its samples while its children come and go on the same CPU" {
	needs_perf_events
	build spawner
	cal-record -o a.cal taskset -c "$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)" ./spawner
	between 220 "$(query "select total_samples from t where function = 'between_children'" a.cal)" 400
}

@test "time that was not sampled stays with the program that spent it, across an exec" {
	needs_perf_events
	cal-record -F 1 -o a.cal "$PYTHON" -c 'import os, time
while time.process_time() < 0.3: pass
os.execlp("sleep", "sleep", "0.5")'
	between 0 "$(query "select cpu_ns / 1e6 from t where command = 'sleep 0.5'" --view processes a.cal)" 100
}

@test "the time of processes too short to sample is in the report" {
	needs_perf_events
	# shellcheck disable=SC2016 # for the inner shell
	unprivileged 'cal-record -F 50 -o a.cal sh -c "for i in \$(seq 300); do /bin/true; done; times >spent"'
	same "$(query "select processes from t where executable = 'true'" --view executables a.cal)" 300
	same "$(query "select count(*) from t where executable like '%/true' and cpu_ns > 0 and wall_ns > 0" --view processes a.cal)" 300
	shell_ms=$(tr -c '0-9.\n' ' ' <spent | awk '{ sum += $2 + $4 } END { print 1000 * sum }')
	between "$shell_ms" "$(query "select cpu_ns / 1e6 + 1 from t" --view runs a.cal)" "$((2 * ${shell_ms%.*} + 100))"
	same "$(query "select sum(cpu_ns) from t" --view processes a.cal)" "$(query "select cpu_ns from t" --view runs a.cal)"
	has "$(cal-report a.cal)" 'Unsampled .* ended between samples'
}

@test "kernel time has frames where that is permitted, and is unsampled time elsewhere" {
	needs_perf_events
	copy='dd if=/dev/urandom of=/dev/null bs=1M count=100 status=none'
	if [ "$(cat /proc/sys/kernel/perf_event_paranoid)" -ge 2 ]; then
		has "$(unprivileged "cal-record $copy | cal-report")" 'Unsampled .*\((9[0-9]|100)\.[0-9]%\), in the kernel'
	fi
	# shellcheck disable=SC2086 # several words
	cal-record -o a.cal $copy
	cal-report a.cal >report
	grep -q 'user and kernel' report && ! head -n 500 /proc/kallsyms | grep -q '^0* T _stext' ||
		skip "this user may not sample or name the kernel"
	between 80 "$(query "select percent from t where module = '[kernel]'" --view modules a.cal)" 100
	between 70 "$(query "select sum(percent) from t where path glob '*__libc_start_main;*read;*vfs_read*'" --view paths a.cal)" 101
	lacks "$(cal-report --view records a.cal)" 'address=0xffff'
}

@test "a crowd of threads is all there" {
	needs_perf_events
	build crowd
	cal-record -F 4000 -o a.cal ./crowd 300 3
	same "$(query "select count(*) from t where cpu_ns >= 2.9e6 and tid != pid" --view threads a.cal)" 300
}

@test "little locked memory is enough" {
	needs_perf_events
	build stacks
	unprivileged 'ulimit -l 64; cal-record -o a.cal ./stacks'
	between 100 "$(query "select samples from t where path glob '*main;leaf'" --view paths a.cal)" 220
}

@test "real programs, through the whole pipeline, without privilege" {
	needs_perf_events
	cp "$ROOT/tests/programs/words.cc" "$ROOT"/tests/bench/workloads/{mixed.py,index.sql} .
	head -c 3000000 "$(gcc -print-prog-name=cc1)" >input
	while read -r module command; do
		unprivileged "cal-record --program-output /dev/null -- $command | cal-symbolize | tee a.cal | cal-report" >report </dev/null
		has "$(cat report)" "%.* $module"
		between 0 "$(query "select total(percent) from t where path glob '[[]truncated*'" --view paths a.cal)" 2
	done <<-END
		python3 $PYTHON mixed.py 0.5s
		libsqlite3 sqlite3 :memory: '.read index.sql'
		liblzma xz -T2 -c input
		cc1plus g++ -c words.cc
	END
	has "$(cat report)" '[0-9]    cc1plus .*words.cc'
}
