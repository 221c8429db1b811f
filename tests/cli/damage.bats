#!/usr/bin/env bats
# Input that is cut, corrupt or foreign.
load helpers

@test "a cut at every byte gives the whole frames before it, and status 4" {
	"$PYTHON" "$ROOT/tests/support/damage.py" cut "$GOLDEN/parts.cal"
}

@test "a flipped byte is noticed, or changes nothing" {
	"$PYTHON" "$ROOT/tests/support/damage.py" flip "$GOLDEN/parts.cal"
}

@test "changed records inside sound frames crash no tool" {
	"$PYTHON" "$ROOT/tests/support/damage.py" mutate "$GOLDEN/merged.cal" "$GOLDEN/summed.cal"
}

@test "input that is no stream, is empty or is newer says so" {
	echo 'some text' >text
	printf 'PERFILE2' >perf.data
	make_up 'open("newer.cal", "wb").write(MARKER + frame(part_record(2)))
open("essential.cal", "wb").write(MARKER + frame(part_record() + record(200) + record(4)))'
	for tool in cal-report cal-symbolize cal-merge cal-aggregate; do
		while read -r input message; do
			run -1 "$tool" -o out "$input"
			has "$output" "^$tool: $input: $message"
			[ ! -e out ]
		done <<-END
			text not a cal database
			perf.data not a cal database but one of perf's
			/dev/null the input is empty
			missing.cal No such file
			newer.cal written by a newer cal \\(format version 2
			essential.cal written by a newer cal \\(record type 200
		END
	done
}

@test "what breaks the format's limits is refused" {
	make_up '
def save(name, content): open(name + ".cal", "wb").write(MARKER + frame(part_record() + content + record(4)))
save("defined", record(table_type("locations"), varint(1) + column([5])))
save("ancestor", record(table_type("stacks"), varint(1) + column([1])))
save("longer", record(8, varint(1) + column([1 << 40])))
save("rows", record(table_type("stacks"), varint(1 << 40)))
save("cells", record(table_type("runs"), varint(16384)) * 30)
save("MiB", record(99, bytes(17 << 20)))
save("deep", b"".join(record(table_type("stacks"), varint(10000) + column(range(n, n + 10000))) for n in (0, 10000)))
save("past", varint(8) + varint(1000))'
	for database in *.cal; do
		run -4 cal-report "$database"
		has "$output" "frame 1: .*${database%.cal}"
	done
}

@test "damage travels to the last stage, and the other inputs are kept" {
	make_up 'for i in 1, 2, 3: Run(i).add("main", 10).save(f"{i}.cal")'
	head -c -20 2.cal >cut.cal
	: >empty.cal
	# shellcheck disable=SC2016 # for the inner shell
	run -0 bash -c 'cal-merge 1.cal cut.cal empty.cal 3.cal | cal-symbolize | cal-aggregate | cal-report --format csv; echo "${PIPESTATUS[*]}"'
	has "$output" '^4 4 4 4$'
	has "$output" '^cal-report: .*cut.cal: frame 1: cut short'
	has "$output" '^cal-report: .*empty.cal: the input is empty'
	has "$output" '^app,main,.*,20,20000000,'
	same "$(cat 1.cal cut.cal 3.cal | query "select samples from t")" 20
}

@test "a cut run is marked, and its time is that of its samples" {
	make_up 'r = Run(1).add("main", 10); r.flush(); open("cut.cal", "wb").write(b"".join(r.frames)); Run(2).add("main", 5).save("whole.cal")'
	same "$(query "select complete, exit_status, cpu_ns from t" --view runs cut.cal whole.cal)" $'0||10000000\n1|0|5000000'
}

@test "an output may name an input, but a damaged one is never replaced" {
	cp "$GOLDEN/parts.cal" a.cal
	cal-aggregate -o a.cal a.cal
	same "$(query "select sum(samples) from t" a.cal)" 110
	head -c -30 "$GOLDEN/parts.cal" >cut.cal
	cp cut.cal copy
	run -1 cal-merge -o cut.cal cut.cal
	has "$output" 'never replaced'
	cmp cut.cal copy
}

@test "a failed write leaves the old output as it was" {
	mkdir out
	echo old >out/a
	for tool in cal-merge cal-symbolize cal-report; do
		run -1 bash -c "ulimit -f 1; $tool -o out/a '$GOLDEN/merged.cal' '$GOLDEN/parts.cal' 2>&1 | cat; exit \$PIPESTATUS"
		has "$output" 'cannot write out/a: File too large'
		same "$(ls -A out) $(cat out/a)" 'a old'
	done
}
