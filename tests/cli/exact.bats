#!/usr/bin/env bats
# cal-instr: its counts, against known answers and independent tools.
load helpers

calls() {
	query "select calls from t where function = '$1'" "${2:-a.cal}"
}

# Each instruction and arc of the module, by its offset from BASE, in the database and in the stepper's trace.
same_as_stepped() {
	local module=$1 base=$2
	cal-report --format csv --view instructions --module-include "$module" a.cal 2>/dev/null >instructions.csv
	cal-report --format csv --view arcs --module-include "$module" a.cal 2>/dev/null >arcs.csv
	"$PYTHON" - "$module" "$base" <<-'END'
		import collections, csv, sys
		module, base = sys.argv[1], int(sys.argv[2], 0)
		trace = list(csv.reader(open("trace")))
		steps = [(int(at), int(to) if following[0] == module else None) for (name, at, to), following in zip(trace, trace[1:] + [[""]]) if name == module]
		rows = list(csv.DictReader(open("instructions.csv")))
		counts = {int(row["address"], 16) - base: int(row["instructions"]) for row in rows}
		assert counts == collections.Counter(at for at, _ in steps)
		branches = {int(row["address"], 16) - base for row in rows if row["text"].replace("notrack ", "").startswith(("j", "call", "loop"))}
		arcs = {(int(row["from"], 16) - base, int(row["to"], 16) - base if row["to_module"] == module else None): int(row["count"])
		        for row in csv.DictReader(open("arcs.csv"))}
		assert arcs == collections.Counter(step for step in steps if step[0] in branches) and arcs
	END
}

@test "calls are the known ones: recursive, by tail call and through the PLT" {
	build known
	unprivileged 'cal-instr -m fcount ./known >a.cal'
	same "$(calls fibonacci) $(calls leaf) $(calls memmove@plt) $(calls main) $(calls _start | sort -u)" '1973 1000 250 1 1'
	same "$(query "select caller, calls from t where callee = 'leaf'" --view callgraph a.cal)" 'ends_in_call|1000'
	same "$(query "select caller, calls from t where callee = 'fibonacci'" --view callgraph a.cal | xargs)" 'fibonacci|1972 main|1'
	same "$(query "select count(*) from t where module like 'libc%' and calls = 250" a.cal)" 1
	same "$(calls memmove)" ''
}

@test "a stripped program has the same calls" {
	build known
	address=$(nm known | sed -n 's/^0*\(.*\) t leaf$/\1/p')
	strip known
	cal-instr -m fcount -o a.cal ./known
	same "$(calls "known+0x$address")" 1000
}

@test "lines and functions have gcov's counts" {
	gcc -O0 --coverage -o known "$ROOT/tests/programs/known.c"
	./known
	gcov --stdout known.gcda | sed -n 's/^ *\([0-9#]*\)\*\?: *\([1-9][0-9]*\):.*;$/DA:\2,\1/p' | sed 's/#####/0/' | sort >expected
	build known -O0
	cal-instr -o a.cal ./known
	cal-report -o a.info a.cal
	between 15 "$(wc -l <expected)" 30
	same "$(sort a.info | comm -13 - <(grep -v '^DA:[0-9]*,$' expected))" ''
	has "$(cat a.info)" '^FNDA:1973,fibonacci$'
	has "$(cat a.info)" '^FNDA:0,never_called$'
	cal-instr -m fcover ./known | cal-report --format lcov >b.info
	same "$(grep ^FN b.info)" "$(grep ^FN a.info)"
}

@test "every instruction and arc of a position-independent program has the count that single steps give" {
	gcc -O2 -o stepper "$ROOT/tests/support/stepper.c"
	gcc -O2 -g -pthread -static-pie -o shapes "$ROOT/tests/programs/shapes.c"
	env -i GLIBC_TUNABLES=glibc.pthread.rseq=0 ./stepper trace ./shapes 70 >native
	env -i GLIBC_TUNABLES=glibc.pthread.rseq=0 "$(command -v cal-instr)" -o a.cal ./shapes 70 | cmp - native
	same_as_stepped shapes 0
	same "$(query "select instructions from t where module = '[unknown]'" --view modules a.cal)" "$(grep -c unknown trace)"
}

@test "so has one at a fixed address, built by clang" {
	gcc -O2 -o stepper "$ROOT/tests/support/stepper.c"
	clang -w -O1 -pthread -static -fuse-ld=lld -o shapes "$ROOT/tests/programs/shapes.c"
	env -i GLIBC_TUNABLES=glibc.pthread.rseq=0 ./stepper trace ./shapes 20 >native
	env -i GLIBC_TUNABLES=glibc.pthread.rseq=0 "$(command -v cal-instr)" -o a.cal ./shapes 20 | cmp - native
	same_as_stepped shapes 0x200000
}

@test "8 threads in the same functions have 8 times the counts, and each its own" {
	build shapes
	cal-instr -o one.cal ./shapes 50000 >native
	cal-instr -o a.cal ./shapes 50000 threads | cmp - native
	shared="from t where module in ('shapes', '[unknown]') and function not in ('main', '_start') and function not like '%@plt' and calls >= 700"
	same "$(query "select function, calls, instructions $shared" a.cal)" "$(query "select function, 8 * calls, 8 * instructions $shared" one.cal)"
	same "$(query "select count(*), min(calls), max(calls) from t where function = 'one_round'" --per-thread a.cal)" '8|50000|50000'
}

@test "a storm of signals changes no count and no result" {
	build shapes
	cal-instr -o one.cal ./shapes 3000000 >native
	cal-instr -o a.cal ./shapes 3000000 storm 2>signals | cmp - native
	between 50 "$(cat signals)" 1000000
	same "$(calls on_signal)" "$(cat signals)"
	for view in "address, instructions from t:instructions" '"from", "to", count from t:arcs'; do
		sql="select ${view%:*} where module in ('shapes', '[unknown]') and function not in ('main', 'on_signal') and function not like '%@plt'
			and function not like 'shapes+%' order by 1, 2"
		same "$(query "$sql" --view "${view#*:}" a.cal)" "$(query "$sql" --view "${view#*:}" one.cal)"
	done
}

@test "nor does a signal at any translated instruction" {
	build shapes -static
	interrupter=$(dirname "$(command -v cal-instr)")/../tests/support/interrupter
	for steps in 000 200; do
		"$interrupter" "$steps" ./shapes 12 marked 2>"result$steps" |
			awk '{ n[$1] += $2 } END { for (place in n) if (n[place]) print place, n[place] }' | sort >"counts$steps"
	done
	same "$(cat result000 result200)" "$(./shapes 12 && ./shapes 12)"
	signals=$(sed -n 's/^signals //p' counts200)
	between 300 "$signals" 100000
	same "$(grep -v " $signals$" counts200)" "$(grep -v " $signals$" counts000)"
}

@test "20 runs have one count, and a 0.5% gate catches 1% and names the function" {
	build known
	cal-instr --repeat 20 -o old.cal ./known 100000
	same "$(query 'select count(*), count(distinct instructions) from t' --view runs old.cal)" '20|1'
	cal-instr -o same.cal ./known 100000
	cal-report --baseline old.cal --fail-above instructions:0% same.cal
	sed 's/sink = value;/sink = sink + value;/' "$ROOT/tests/programs/known.c" >known.c
	gcc -O2 -g -o known known.c
	cal-instr -o new.cal ./known 100000
	run -3 cal-report --baseline old.cal --fail-above instructions:0.5% new.cal
	has "$(head -n 5 <<<"$output")" leaf
	lacks "$output" Unlike
	cal-report --baseline old.cal --fail-above instructions:5% new.cal
}

@test "the environment moves no count of the program's own, and a comparison points it out" {
	build known
	cal-instr -o a.cal ./known
	env A=1 BB=22 CCC=333 cal-instr -o b.cal ./known
	same "$(query 'select function, instructions from t' --module-include known a.cal)" \
		"$(query 'select function, instructions from t' --module-include known b.cal)"
	has "$(cal-report --baseline a.cal b.cal)" 'Unlike .*environment variables'
}

@test "coverage has the functions that never ran, and merges as a union" {
	build known
	cal-instr -m fcover -o a.cal ./known
	cal-instr -m func_cover -o b.cal sh -c './known 5; true'
	unreached="select function from t where file like '%known.c' and not reached"
	same "$(query "$unreached" a.cal | xargs)" 'only_with_arguments never_called'
	same "$(query "$unreached" a.cal b.cal)" never_called
	same "$(query "$unreached" -p known b.cal)" never_called
	cal-merge a.cal b.cal | cal-aggregate --by function -o sum.cal
	same "$(query "$unreached" sum.cal)" never_called
	same "$(query "select functions, reached from t where file like '%known.c'" --view covered-files a.cal)" '7|5'
	same "$(query "select functions, reached from t where directory = '$ROOT/tests/programs/'" --view covered-directories a.cal)" '7|5'
	same "$(query 'select count(*) from t' --view covered-modules -p known b.cal)" 3
	same "$(query 'select function from t where reached and not base_reached and module = "known"' --view coverage --baseline a.cal b.cal)" only_with_arguments
	has "$(cal-report a.cal)" 'never_called +known +known.c'
}

@test "modules that are left out carry no counters, and calls from them count" {
	build known
	cal-instr -o whole.cal ./known
	cal-instr --module-include known -o a.cal ./known
	same "$(query 'select * from t' a.cal)" "$(query 'select * from t' --module-include known whole.cal)"
	same "$(calls main)" 1
	has "$(cal-report a.cal)" 'what is left out was not counted'
	run -0 cal-instr --module-exclude libc:libnone -o a.cal ./known
	has "$output" "'libnone' matches nothing"
	lacks "$output" "'libc' matches nothing"
}

@test "regions count their own thread, nested, in a library and in a child" {
	build regions
	cal-instr --user-regions -o a.cal ./regions 1000
	same "$(query 'select function, calls from t where calls' a.cal)" 'touch|2'
	cal-instr --user-regions -o b.cal ./regions 2000
	gcc -O2 -fPIC -shared -Wl,-Bsymbolic -o library.so "$ROOT/tests/programs/regions.c"
	cal-instr --user-regions -o c.cal ./regions 1000 ./library.so
	same "$(query "select calls, instructions from t where function = 'touch'" c.cal)" \
		"$(query "select 2 * calls, 2 * instructions from t where function = 'touch'" a.cal)"
	same "$(query "select max(instructions) from t" --view instructions b.cal)" 2000
}

@test "each tool refuses the other's measurements, and .caliperinit serves both" {
	run -125 cal-instr -m fprof true
	has "$output" "try 'cal-record -m fprof'"
	run -125 cal-record -m acount true
	has "$output" "try 'cal-instr -m acount"
	run -125 cal-instr -F 100 true
	printf 'measurement = cstack\nfrequency = 200\ninterval = 10ms\n' >.caliperinit
	cal-instr -o a.cal true
	same "$(query 'select measurement from t' --view runs a.cal)" acount
	printf 'Measurement = "FCOUNT"\r\n' >.caliperinit
	cal-instr -o a.cal true
	same "$(query 'select measurement from t' --view runs a.cal)" fcount
}
