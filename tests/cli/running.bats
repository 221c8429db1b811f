#!/usr/bin/env bats
# How cal-record runs a program: its status, descriptors and signals, and the output file.
load helpers

is_gone() {
	[ ! -e "/proc/$1" ] || grep -q '^State:.Z' "/proc/$1/status"
}

has_samples() {
	[ "$(query "select samples > 0 from t" --view runs "$1" 2>/dev/null)" = 1 ]
}

has_ended() {
	cal-report --view records "$1" 2>/dev/null >rows || true
	grep -qE '^ +1 +end$' rows
}

@test "the status is the program's, and there is a report all the same" {
	needs_perf_events
	run -7 cal-record -o a.cal sh -c 'exit 7'
	same "$(query "select exit_status, complete from t" --view runs a.cal)" '7|1'
	run -139 cal-record -o a.cal sh -c 'ulimit -c 0; kill -SEGV $$'
	has "$(cal-report a.cal)" 'killed by signal 11'
	same "$(query "select exit_status from t where origin = 'root'" --view processes a.cal)" 139
}

@test "a program that cannot start leaves an existing file alone, and makes no new one" {
	needs_perf_events
	echo precious >old.cal
	echo 'echo hello' >script
	run -127 cal-record -o old.cal no-such-program
	has "$output" 'no-such-program: not found'
	run -126 cal-record -o new.cal ./script
	has "$output" 'Permission denied'
	same "$(cat old.cal)" precious
	[ ! -e new.cal ]
}

@test "bad usage is status 125, and the program does not start" {
	while IFS='|' read -r options message; do
		# shellcheck disable=SC2086 # several words
		run -125 cal-record -o a.cal $options touch started
		has "$output" "$message"
	done <<-END
		--nonsense|unknown .*--nonsense
		-m nonsense|one of: .*fprof, .*scgprof
		-F 0|at least 1
		-F fast|not a whole number
		-s 1000|too short
		-s 1ms,80%|at most half
		-s 1ms,,nonsense|event 'nonsense'
		--duration soon|not a time
		-o missing/a.cal|No such file
		--program-output a.cal|cannot both go
	END
	[ ! -e started ] && [ ! -e a.cal ]
}

@test "a refusal by the kernel names its cause and the remedy" {
	needs_perf_events
	build refuse
	run -125 ./refuse cal-record -m traps -o a.cal touch started
	has "$output" 'seccomp filter.*--cap-add PERFMON'
	[ ! -e started ] && [ ! -e a.cal ]
}

@test "the program's output stays out of the stream, and it reads its input" {
	needs_perf_events
	echo hello | cal-record cat >a.cal 2>errors
	zstd -tq <a.cal
	same "$(cat errors)" hello
	echo hello | cal-record --program-output printed cat >a.cal
	same "$(cat printed)" hello
	same "$(echo hello | cal-record -o a.cal cat)" hello
}

@test "the program gets the same descriptors, signals, limits and environment" {
	needs_perf_events
	for probe in 'ls /proc/self/fd' 'grep -E ^Sig(Blk|Ign)|^Cpus|^Umask /proc/self/status' 'cat /proc/self/limits' \
		'env -u _' nice 'grep -E ^NS(pgid|sid) /proc/self/status'; do
		read -r -a words <<<"$probe"
		same "$(env --ignore-signal=CHLD,USR1 cal-record -o a.cal "${words[@]}")" "$(env --ignore-signal=CHLD,USR1 "${words[@]}")"
	done
}

@test "on a terminal the stream is saved under .cal, where the readers find it" {
	needs_perf_events
	run -0 on_terminal 100 'cal-record sleep 0.01; cal-record true; cal-report'
	has "$output" 'saved as \.cal/[0-9-]+\.cal'
	has "$output" '1mtrue'
	same "$(find .cal -name '*.cal' -type f -perm 600 | wc -l)" 2
	run -125 on_terminal 100 'cal-record -o - true'
}

@test "-o expands the pid, the host and the rank" {
	needs_perf_events
	SLURM_PROCID=5 bash -c 'echo $$ >pid; exec cal-record -o %h-%r-%p-100%%.cal true'
	same "$(query "select rank, host from t" --view runs "$(uname -n)-5-$(cat pid)-100%.cal")" "5|$(uname -n)"
	run -125 cal-record -o %r.cal true
}

@test "at --duration the stream ends, and the program runs on to give its status" {
	needs_perf_events
	build listener
	mkfifo pipe
	cal-record --duration 300ms ./listener >pipe &
	cal-report --view runs --format csv <pipe >report.csv
	eventually test -e ready
	kill "$(cat ready)"
	status=0
	wait $! || status=$?
	same "$status" 11
	IFS=, read -r _ _ _ exit_status complete _ _ _ _ wall_ns samples cpu_ns _ < <(tail -n 1 report.csv)
	same "$exit_status,$complete" ,1
	between 300e6 "$wall_ns" 2e9
	between "$((samples * 700000))" "$cpu_ns" 2e9
}

@test "Ctrl-C reaches the program once, and the pipeline still reports" {
	needs_perf_events
	build listener
	# shellcheck disable=SC2016 # for the inner shell
	run -0 on_terminal 120 'cal-record ./listener | cal-symbolize | cal-report; echo "statuses ${PIPESTATUS[*]}"' ready
	has "$output" 'listen_busily'
	has "$output" 'statuses 11 0 0'
}

@test "a signal to the recorder alone is passed on; one to the group is not doubled" {
	needs_perf_events
	build listener
	for sign in '' -; do
		rm -f ready
		setsid cal-record -o a.cal ./listener &
		eventually test -e ready
		kill -TERM -- "$sign$!"
		status=0
		wait $! || status=$?
		same "$status" 11
		same "$(query "select exit_status, complete from t" --view runs a.cal)" '11|1'
	done
}

@test "a killed recorder leaves the program running, and a database that says so" {
	needs_perf_events
	build listener
	cal-record -o a.cal ./listener &
	eventually has_samples a.cal
	kill -KILL $!
	eventually has_ended a.cal
	run -4 cal-report a.cal
	has "$output" 'the recorder was killed'
	has "$output" listen_busily
	kill "$(cat ready)"
	eventually is_gone "$(cat ready)"
}

@test "if the helper is killed, all but the last second is there" {
	needs_perf_events
	build listener
	cal-record -o a.cal ./listener 2>errors &
	eventually has_samples a.cal
	kill -KILL "$(pgrep -P $! -x cal-record)"
	kill "$(cat ready)"
	status=0
	wait $! || status=$?
	same "$status" 125
	run -4 cal-report a.cal
	has "$output" 'cut short'
	has "$output" listen_busily
}

@test "a closed pipe ends the recording, and the program goes on unharmed" {
	needs_perf_events
	run -5 bash -o pipefail -c "cal-record sh -c 'sleep 0.2; touch finished; exit 5' | head -c 1 >/dev/null"
	has "$output" 'Broken pipe; the recording has ended'
	[ -e finished ]
}

@test "a full disk is our failure, and the program goes on unharmed" {
	needs_perf_events
	run -125 cal-record -o /dev/full sh -c 'sleep 0.2; touch finished'
	has "$output" 'No space left on device'
	[ -e finished ]
	run -125 bash -c "ulimit -f 1; cal-record -o a.cal sh -c 'for i in \$(seq 300); do /bin/true; done'"
	run -4 cal-report a.cal
}

@test "a reader that stalls costs no samples" {
	needs_perf_events
	cal-record -F 5000 "$PYTHON" -c 'sum(range(4 * 10**7)); open("done", "w")' | {
		"$PYTHON" -c 'import fcntl; fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 4096)'
		eventually test -e 'done'
		cat >a.cal
	}
	between 0 "$(query "select 100.0 * lost_samples / samples from t where complete" --view runs a.cal)" 10
}

@test "two recorders cannot share a file" {
	needs_perf_events
	build listener
	cal-record -o a.cal ./listener &
	eventually test -e ready
	run -125 cal-record -o a.cal true
	kill "$(cat ready)"
	wait $! || true
	has "$output" 'another recorder is writing a.cal'
	same "$(query "select command from t" --view runs a.cal)" ./listener
}

@test "a daemon left behind does not hold the report up" {
	needs_perf_events
	cal-record sh -c 'sleep 60 >/dev/null 2>&1 3>&- & echo $! >pid' | cal-report >report
	kill "$(cat pid)"
	has "$(cat report)" 'Unfinished +1 other process was still running'
}

@test "--repeat gives each run the same input, and the first bad status" {
	needs_perf_events
	echo line >input
	# shellcheck disable=SC2016 # for the inner shell
	run -2 cal-record --repeat 3 -o a.cal sh -c 'cat >>seen; n=$(wc -l <seen); [ $n = 1 ] || exit $n' <input
	same "$(query "select group_concat(exit_status), count(distinct run) from (select * from t order by 4)" --view runs a.cal)" '0,2,3|3'
	same "$(cal-record --repeat 2 --program-output printed echo hello | cal-report --view runs --format csv | wc -l)" 3
	same "$(cat printed)" $'hello\nhello'
}

@test "--repeat stops at Ctrl-C" {
	needs_perf_events
	build listener
	run -11 on_terminal 80 'cal-record --repeat 5 -o a.cal ./listener' ready
	same "$(query "select count(*) from t" --view runs a.cal)" 1
}
