#!/usr/bin/env bats
# cal-merge, cal-aggregate and the filters.
load helpers

@test "properties of merging, summing and filtering hold on seeded profiles" {
	"$PYTHON" "$ROOT/tests/support/properties.py"
}

@test "like metrics add up by value, and unlike ones stand side by side" {
	make_up 'Run(1).add("main;a", 10).save("fast.cal"); Run(2, period=4000000).add("main;b", 5).save("slow.cal")
Run(3, privilege=1).add("main;a", 7).save("user.cal"); Run(4, exact="calls").add("main;a", 99).save("exact.cal")'
	same "$(cal-merge fast.cal slow.cal | query "select function, samples, cpu_ns, round(percent) from t where samples")" \
		$'b|5|20000000|67.0\na|10|10000000|33.0'
	same "$(cal-merge fast.cal user.cal exact.cal | query "select \"cpu_ns:all\", \"cpu_ns:user\", calls from t where function = 'a'")" \
		'10000000|7000000|99'
}

@test "two builds never share addresses, but their functions meet by name" {
	make_up 'Run(1).add("main;a", 10).save("1.cal"); Run(2, build="2", shift=5, directory="/other").add("main;a", 5).save("2.cal")'
	cal-merge -o both.cal 1.cal 2.cal
	same "$(query "select file, line, samples from t where function = 'a'" both.cal)" '/other/app.c|15|15'
	same "$(query "select count(distinct address), group_concat(samples) from t" --view instructions both.cal)" '1|10,5'
}

@test "a run given twice counts once, slices of it add up, and an overlap is refused" {
	make_up 'Run(1).add("main;a", 10).add("main;libc.so.6`f", 5).save("a.cal"); Run(2).add("main", 1).save("b.cal")'
	same "$(query "select samples from t" --view runs a.cal a.cal 2>errors)" 15
	has "$(cat errors)" 'given twice, and counts once'
	cal-merge --module-include libc -o in.cal a.cal
	cal-merge --module-exclude libc -o out.cal a.cal
	same "$(query "select samples from t" --view runs in.cal out.cal in.cal)" 15
	same "$(cal-merge in.cal out.cal | cal-aggregate | query "select samples from t" --view runs)" 15
	same "$({ cal-merge --time 0:1 a.cal && cal-merge --time :1000ms a.cal; } | query "select samples from t" --view runs)" 15
	run -1 cal-report in.cal a.cal
	has "$output" 'would count twice'
	cal-aggregate -o sum.cal a.cal b.cal
	same "$(query "select sum(samples) from t" sum.cal a.cal)" 16
	run -1 cal-report a.cal sum.cal
	same "$(cal-merge in.cal b.cal | cal-aggregate | query "select cpu_ns from t" --view executables)" 6000000

	make_up 'r = Run(1).add("main;a", 10); r.flush(); open("cut.cal", "wb").write(b"".join(r.frames))'
	same "$(query "select samples from t" --view runs a.cal cut.cal)" 15
	run -1 cal-report cut.cal a.cal
	has "$output" 'leave out the cut copy'
}

@test "directories and lists stand for their databases, within few descriptors" {
	mkdir -p runs/more
	make_up 'for i in range(300): Run(i).add("main", 1).save(f"runs/{i}.cal")
Run("x").add("main", 1).save("runs/more/a b.cal")'
	echo ignored >runs/notes.txt
	same "$(ulimit -n 32 && cal-merge runs | query "select samples from t")" 301
	printf '\xef\xbb\xbfruns/1.cal\r\n\r\n  runs/2.cal \r\n"runs/more/a b.cal"' >list
	same "$(query "select samples from t" --files-from list --files-from <(echo runs/4.cal) runs/3.cal)" 5
	same "$(find runs -name '1*.cal' -print0 | cal-aggregate --files-from - | query "select samples from t")" 111
	mkdir empty
	run -1 cal-merge -o out.cal empty
}

@test "a sum's size follows its keys, and it keeps each run's totals" {
	make_up 'import random
for i in 1, 2, 3:
    r = Run(i, host=f"h{i % 2}"); stacks = [r.stack("main;a"), r.stack("main;b;a")]
    r.samples([(r.main, random.choice(stacks), random.getrandbits(30), 1000, 1) for _ in range(5000 * i)], r.metrics, 1)
    r.save(f"{i}.cal")'
	cal-aggregate -o sum.cal 1.cal 2.cal 3.cal
	between 100 "$(stat -c %s sum.cal)" 1000
	same "$(query "select host, samples from t" --view runs sum.cal)" $'h1|15000\nh0|10000\nh1|5000'
	same "$(cal-aggregate --by host,function ./?.cal | cal-report --view records | grep -c ' samples  ')" 2
}

@test "what needs a dropped key fails, and names the key" {
	cal-aggregate -o usual.cal "$GOLDEN/merged.cal"
	cal-aggregate --by module -o modules.cal "$GOLDEN/merged.cal"
	while read -r key command; do
		# shellcheck disable=SC2086 # several words
		run -1 $command -o out
		has "$output" "needs the key '$key'"
	done <<-END
		time cal-report --time 0:1s usual.cal
		process cal-report --view processes usual.cal
		process cal-report --per-process usual.cal
		process cal-merge -p root usual.cal
		rank cal-report --view ranks usual.cal
		run cal-aggregate --by run usual.cal
		thread cal-merge --thread worker modules.cal
		function cal-report --format csv modules.cal
		stack cal-report --view paths modules.cal
		run cal-report --baseline usual.cal --fail-above cpu_ns:5%@parse usual.cal
	END
	has "$(cal-report modules.cal)" '56\.0%.* app'
}

kept() {
	query "select group_concat(function) from (select * from t where samples order by function)" "$@" a.cal 2>errors
}

@test "module patterns" {
	make_up 'r = Run(1).add("own", 1)
for name, function in ("libc.so.6", "c"), ("libcurl.so.4", "curl"), ("sub/libm-2.31.so", "m"), ("[kernel]", "k"): r.add(f"own;{name}`{function}", 1)
r.save("a.cal")'
	same "$(kept --module-include libc)" c
	same "$(kept --module-include 'libc*')" c,curl
	same "$(kept --module-include libm:app)" m,own
	same "$(kept --module-include /lib/libcurl.so.4)" curl
	same "$(kept --module-include /lib/ --module-exclude /lib/sub/ --module-exclude '[kernel]')" c,curl
	has "$(cat errors)" 'left out 3.00 ms \(60.0%\)'
	same "$(kept --module-include libz)" ''
	has "$(cat errors)" "'libz' matches nothing; the modules with samples are: app, libc.so.6, libcurl.so.4"
}

@test "thread, process, time and event filters" {
	make_up 'r = Run(1, program="/bin/make").add("make", 1)
def child(pid, parent, function, *command, origin=None):
    process = r.process(pid, *command, parent=parent, origin=origin)
    r.add(function, 1, r.thread(process, pid, function + "-thread"))
    return process
child(101, r.root, "forked", "/bin/make", origin=1)
shell = child(102, r.root, "shell", "/bin/sh", "build.sh")
child(103, shell, "compiler", "/usr/lib/cc1", "a.c")
r.save("a.cal")'
	while read -r expected options; do
		read -r -a words <<<"$options"
		same "$(kept "${words[@]}")" "$expected"
	done <<-END
		compiler,shell --thread s*,103
		compiler,forked,make,shell -p all
		make -p root
		forked,make -p root-forks
		shell -p 102
		compiler,shell -p cc1:sh
		compiler,forked,make -p (track)sh
		forked,make -p (ignore)sh
		forked,make -p (ignore)sh -p cc1
		compiler -p (regexp)^c+[0-9]$
		shell -p (arg1)*.sh
		forked -p (fork,measure)make
		make -p make -p (track,fork)*
		forked,shell --time 1ms:3ms
		compiler --time 2.5ms:
		compiler,forked,make,shell --event cpu-clock
	END
	same "$(cal-report --event page-faults --format csv "$GOLDEN/merged.cal" | head -n 2 | cut -d, -f2,5)" $'function,page-faults\nmain,7'
	for options in '-p (nonsense)a' '-p (regexp)[' '--time 2s:1s' '--time 1s' '--module-include :'; do
		read -r -a words <<<"$options"
		run -2 cal-merge "${words[@]}" a.cal
	done
}

@test "the recorder's filters are the readers'" {
	needs_perf_events
	build split
	cal-record --thread worker --module-include split -o a.cal ./split
	same "$(kept)" in_worker
	has "$(cat errors)" 'left out [0-9]+ ms \([5-8][0-9]\.[0-9]%\)'
	cal-record -p '(fork)split' -p nothing -o a.cal ./split 2>unmatched
	same "$(query "select origin, handling from t" --view processes a.cal | xargs)" 'fork|measure root|track'
	has "$(cat unmatched)" "'nothing' matches nothing"
}

@test "symbolizing before or after merging and summing gives one result" {
	needs_perf_events
	build stacks
	cal-record -o 1.cal ./stacks calls
	cal-record -o 2.cal ./stacks signal
	for view in functions lines instructions paths; do
		cal-report --view "$view" --format csv 1.cal 2.cal >expected
		cal-symbolize 1.cal | cal-merge - 2.cal | cal-report --view "$view" --format csv | cmp - expected
		cal-symbolize 1.cal 2.cal | cal-aggregate | cal-report --view "$view" --format csv | cmp - expected
		cal-aggregate 1.cal 2.cal | cal-symbolize | cal-symbolize | cal-report --view "$view" --format csv | cmp - expected
	done
	same "$(cal-aggregate --by function 1.cal 2.cal | query "select function, cpu_ns from t order by 1, 2")" \
		"$(query "select function, cpu_ns from t where samples order by 1, 2" 1.cal 2.cal)"
}

@test "each function's least, mean and most over ranks" {
	make_up 'for rank, count in enumerate([10, 40, 10, 20]):
    r = Run(rank, rank=rank, host=f"node{rank // 2}").add("main;solve", count)
    (r.add("main;io", 8) if rank == 2 else r).save(f"{rank}.cal")'
	expected=$'solve|10|20|40|1|node0\nio|0|2|8|2|node1'
	sql='select function, min_samples, mean_samples, max_samples, slowest_rank, slowest_host from t'
	same "$(query "$sql" --view ranks --sort-by samples ./?.cal)" "$expected"
	same "$(cal-aggregate --by rank,function ./?.cal | query "$sql" --view ranks --sort-by samples)" "$expected"
	has "$(cal-report ./?.cal)" 'Functions across 4 ranks'
}
