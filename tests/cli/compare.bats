#!/usr/bin/env bats
# --baseline and --fail-above.
load helpers

# runs FILE 'COUNT...' [OPTIONS]: a run for each count of samples in work(), each with 50 more in steady()
runs() {
	make_up "open('$1', 'wb').write(b''.join(Run(('$1', i), ${3-}).add('main;work', int(count)).add('main;steady', 50).finish()
for i, count in enumerate('$2'.split())))"
}

gate() {
	run "-$1" cal-report --baseline old.cal --fail-above "${@:2}" new.cal
}

@test "twice the work in every function is +100%, in every view, per run" {
	make_up 'def run(seed, n): return Run(seed, rank=0).add("main;a", 10 * n).add("main;libc.so.6`b", 5 * n).finish()
open("old.cal", "wb").write(run(1, 1) + run(2, 1) + run(3, 1)); open("new.cal", "wb").write(run(4, 2) + run(5, 2))'
	for view in runs processes executables threads modules functions lines instructions callgraph paths ranks; do
		echo "in $view"
		same "$(query "select distinct delta_percent, cpu_ns - base_cpu_ns - delta_cpu_ns, samples / base_samples from t where cpu_ns" \
			--view "$view" --baseline old.cal new.cal)" '100|0|2'
	done
	same "$(query "select total_samples, base_total_samples, delta_total_samples from t where function = 'main'" --baseline old.cal new.cal)" '30|15|15'
}

@test "functions and lines match across a renamed program, another directory and shifted lines" {
	make_up 'Run(1, program="/a/old-name").add("main;kept", 10).add("main;gone", 3).save("old.cal")
Run(2, program="/b/new-name", build="2", shift=7, directory="/b/src").add("main;kept", 12).add("main;fresh", 4).save("new.cal")'
	same "$(query "select module, function, line, delta_samples, status from t where function != 'main'" --baseline old.cal new.cal)" \
		$'new-name|kept|17|2|\nnew-name|fresh|17|4|new\nold-name|gone|10|-3|vanished'
	same "$(query "select file, line, delta_samples from t where function = 'kept'" --view lines --baseline old.cal new.cal)" '/b/src/app.c|18|2'
	for view in modules threads processes; do
		same "$(query "select delta_samples from t" --view "$view" --baseline old.cal new.cal)" 3
	done
}

@test "real rebuilds match despite compiler suffixes, and the gate names the function" {
	needs_perf_events
	for side in old:work.isra.0:100 new:work.constprop.1:200; do
		IFS=: read -r name symbol ms <<<"$side"
		mkdir "$name"
		{ seq "$ms" | sed 's|^|// |' && sed "s/SPIN_MS(100)/SPIN_MS($ms)/" "$ROOT/tests/programs/plugin.c"; } >"$name/plugin.c"
		build host "$name/plugin.c" "-I$ROOT/tests/programs"
		objcopy --redefine-sym "work=$symbol" host "$name/$name-program"
		cal-record --repeat 6 -o "$name.cal" "$name/$name-program"
	done
	between 70 "$(query "select delta_percent from t where function = 'work'" --baseline old.cal new.cal)" 130
	gate 3 cpu_ns:5%
	has "$output" 'Most of the rise is in work \(\+[0-9.]+ ms\)'
	gate 0 cpu_ns:400%@work
}

@test "a noisy gate fails only when the data support a rise beyond the limit" {
	runs old.cal '48 50 52 49 51'
	runs new.cal '68 70 72 69 71'
	gate 3 cpu_ns:5%
	has "$output" 'exceeded +cpu_ns:5%: from 100 ms to 120 ms per run, \+20.0% \(95% confidence interval \+17.[45]% to \+22.6%; 5 and 5 runs\)'
	has "$output" 'Most of the rise is in work \(\+20.0 ms\)$'
	gate 0 cpu_ns:25%
	has "$output" 'passed'
	gate 0 cpu_ns:19%
	has "$output" 'undecided .*too noisy to tell'
	gate 3 cpu_ns:19% --strict
	gate 3 cpu_ns:25% --fail-above wall_ns:5%
	cal-aggregate -o old.cal old.cal
	cal-aggregate --by module -o new.cal new.cal
	gate 3 cpu_ns:5%
	has "$output" '\+20.0% \(95%'
}

@test "one run a side cannot tell" {
	runs old.cal 50
	runs new.cal 500
	gate 0 cpu_ns:5%
	has "$output" 'undecided .*too few runs'
	gate 3 cpu_ns:5% --strict
}

@test "gates on functions: their own cost, or with callees" {
	runs old.cal '48 50 52 49 51'
	runs new.cal '68 70 72 69 71'
	gate 3 cpu_ns:30%@work
	gate 0 'cpu_ns:30%@*'
	gate 0 samples:5%@steady --strict
	gate 1 cpu_ns:5%@main
	has "$output" 'no cost of its own; total_cpu_ns'
	gate 3 total_cpu_ns:5%@main
	gate 0 'total_cpu_ns:25%@[mw]*' --strict
}

@test "exact metrics compare directly, and their names may hold colons" {
	runs old.cal 950 'exact="sched:switch"'
	runs new.cal 960 'exact="sched:switch"'
	gate 3 sched:switch:0.5%
	has "$output" 'from 1,000 to 1,010 per run, \+1.00%. Most of the rise is in work \(\+10\)'
	gate 0 sched:switch:exact:1% --strict
}

@test "a gate never passes on a missing metric, no match, a failed program or a cut database" {
	runs old.cal '50 50 50'
	runs new.cal '50 50 50'
	gate 0 cpu_ns:5%
	gate 1 cycles:5%
	has "$output" "no metric 'cycles'"
	gate 1 cpu_ns:5%@nothing
	gate 1 cpu_ns:5% --module-include nothing
	gate 1 cpu_ns:5% --time 10s:
	gate 2 cpu_ns:5
	truncate -s -10 new.cal
	gate 4 cpu_ns:5%
	has "$output" 'undecided .*input is incomplete'
	runs new.cal '50 50 50' status=1
	gate 1 cpu_ns:5%
	has "$output" 'the program failed with status 1'
	runs new.cal '50 50 50' 'exact="calls"'
	gate 1 cpu_ns:5%
	has "$output" 'no cpu_ns in the new runs'
}

@test "nor on a lost name, unlike filters or rates, flat runs, lost samples or a short recording" {
	runs old.cal '50 50 50'
	make_up 'def save(name, change, **options):
    with open(name, "wb") as file:
        for i in range(3): run = Run((name, i), **options); change(run); file.write(run.finish())
both = lambda run: run.add("main;work", 50).add("main;steady", 50)
save("renamed.cal", lambda run: run.add("main;labor", 99))
save("flat.cal", lambda run: run.add("main", 99))
save("fast.cal", both, period=250000)
save("lossy.cal", lambda run: both(run).ending.update(lost_samples=100))
save("short.cal", lambda run: both(run).ending.update(outcome=4))'
	runs same.cal '50 50 50'
	cal-merge --thread nothing -o empty.cal same.cal
	cal-merge --module-exclude libc -o filtered.cal same.cal
	while read -r expected database limit message; do
		run "-$expected" cal-report --strict --baseline old.cal --fail-above "$limit" "$database"
		has "$output" "$message"
	done <<-END
		1 renamed.cal cpu_ns:5%@work no function in the new runs
		1 flat.cal total_cpu_ns:5%@main totals need call stacks
		1 fast.cal samples:5% different rates
		1 empty.cal cpu_ns:5% filtered differently
		1 filtered.cal cpu_ns:5% filtered differently
		3 lossy.cal cpu_ns:5%@work undecided .*Samples were lost
		3 short.cal cpu_ns:5% undecided .*ended before its program
	END
}

@test "ranks that differ from one another are no noise" {
	make_up 'for name, factor in ("old", 2), ("new", 3):
    open(name + ".cal", "wb").write(b"".join(Run((name, rank, i), rank=rank).add("main", factor * (10 + 20 * rank) + i).finish() for rank in range(3) for i in range(3)))'
	gate 3 cpu_ns:30%
}

@test "a side that could not sample the kernel is compared in user code" {
	runs old.cal '48 50 52'
	runs new.cal '88 90 92' privilege=1
	gate 3 cpu_ns:5%@work
	has "$output" 'only one side sampled it'
}

@test "the verdict is in every format, and the report is written" {
	runs old.cal '48 50 52'
	runs new.cal '88 90 92'
	gate 3 cpu_ns:5% -o report.md
	has "$output" '^cal-report: exceeded: '
	has "$(cat report.md)" '^- \*\*exceeded:\*\* cpu\\_ns:5%'
	# shellcheck disable=SC2016 # Markdown
	has "$(cat report.md)" '^\| 90.0 ms \| 50.0 ms \| \+40.0 ms \| \+80.0% \| `work` \|'
	gate 3 cpu_ns:5% -o report.json
	same "$(jq -c '.gates[] | [.verdict, .base, .value, .delta_percent]' report.json)" '["exceeded",100000000,140000000,40]'
	gate 3 cpu_ns:5% -o report.csv
	same "$(wc -l <report.csv)" 4
}
