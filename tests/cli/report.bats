#!/usr/bin/env bats
# cal-report on fixed streams, where the output is exact.
load helpers

csv() {
	cal-report --format csv "$@" 2>/dev/null
}

@test "the golden streams read as they always have" {
	for database in "$GOLDEN"/*.cal; do
		zstd -tq <"$database"
		for view in records functions; do
			csv --view "$view" "$database" | cmp - "${database%.cal}.$view.csv"
		done
	done
}

@test "the independent reader agrees" {
	cp "$GOLDEN/merged.cal" "$GOLDEN/parts.cal" .
	if cal-record -o raw.cal "$PYTHON" -c 'sum(range(10**7))' 2>/dev/null; then
		cal-symbolize -o real.cal raw.cal
	fi
	rm -f raw.cal
	for database in *.cal; do
		"$PYTHON" "$ROOT/examples/read_stream.py" "$database" >theirs.csv
		for metric in samples cpu_ns; do
			same "$(sqlite3 :memory: '.import --csv theirs.csv t' "select path, value from t where metric = '$metric' order by 1")" \
				"$(query "select path, $metric from t where $metric order by 1" --view paths "$database")"
		done
	done
}

@test "each view has its fixed columns first" {
	while read -r view columns; do
		has "$(csv --view "$view" "$GOLDEN/parts.cal" | sed -n 1p)" "^$columns,(.*,)?samples,cpu_ns,percent,cumulative_percent"
	done <<-END
		runs run,host,command,exit_status,complete,lost_samples
		processes pid,ppid,command,exit_status
		threads pid,tid,thread
		modules module,path
		functions module,function,file,line
		lines module,function,file,line,outer_file,outer_line
		instructions module,function,address,text
		callgraph caller,callee,caller_module,callee_module,caller_file,callee_file
		paths path
	END
}

@test "the views' figures" {
	db=$GOLDEN/parts.cal
	same "$(query "select path, samples, total_samples from t" --view paths "$db")" "_start;main;parse|50|50
clone;work;work;memcpy|40|40
_start;main|10|60
[truncated];work|6|6
deflate|4|4"
	same "$(query "select caller, samples, total_samples from t where callee = 'work'" --view callgraph "$db")" \
		$'[truncated]|6|6\nclone|0|40\nwork|0|40'
	same "$(query "select file, line, outer_file, outer_line, samples from t where function = 'parse'" --view lines "$db")" \
		$'/src/parse.c|20|/src/parse.c|20|30\n/src/lex.h|14|/src/parse.c|21|20'
	same "$(query "select function, samples, total_samples from t where function in ('parse', 'next_token')" --inlines "$db")" \
		$'parse|30|50\nnext_token|20|20'
	same "$(query "select command, samples, cpu_ns from t where pid = 102" --view processes "$db")" "/bin/gzip -9 'a file'|4|9000000"
	same "$(query "select module, samples, total_samples from t" --view modules "$db")" $'app|56|96\nlibc.so.6|40|40\napp|10|10\nlibz.so.1|4|4'
	same "$(query "select thread, sum(samples) from t group by 1" --per-thread "$db")" $'app|60\ngzip|4\nworker|46'
}

@test "the default report" {
	make_up 'r = Run(1, privilege=1); r.add("_start;main;parse@parse.c:20", 75).add("_start;main;libc.so.6`memcpy@copy.c:12", 25)
r.spend(25000000).save("a.cal")'
	same "$(cal-report a.cal)" "$(cat "$BATS_TEST_DIRNAME/default-report.txt")"
}

@test "sorting and cutoffs" {
	db=$GOLDEN/parts.cal
	same "$(query "select group_concat(function) from t" --top 2 "$db")" parse,memcpy
	same "$(query "select group_concat(function) from t" --min-percent 9 "$db")" parse,memcpy,main
	same "$(query "select group_concat(function) from t" --sort-by total_samples --top 3 "$db")" main,_start,parse
	same "$(query "select function, round(percent) from t" --sort-by page-faults --top 1 "$GOLDEN/merged.cal")" 'main|78.0'
	has "$(cal-report --view functions --top 1 "$db")" '6 more rows, with 54.5% of the total'
	run -2 cal-report --sort-by cycles "$db"
	has "$output" "no metric 'cycles'; there are: samples, cpu_ns"
}

@test "JSON has the same figures as CSV" {
	for view in runs processes threads modules functions lines instructions callgraph paths; do
		same "$(cal-report --view "$view" --format json "$GOLDEN/merged.cal" | jq -r ".${view}[] | [.samples, .cpu_ns] | join(\"|\")")" \
			"$(query "select samples, cpu_ns from t" --view "$view" "$GOLDEN/merged.cal")"
	done
	cal-report -o report.JSON "$GOLDEN/merged.cal"
	same "$(jq -c keys_unsorted report.JSON)" '["summary","runs","processes","executables","threads","modules","functions","paths"]'
}

@test "names stay text in every format" {
	make_up 'r = Run(1, program="/bin/=cmd|x")
for name in ["=1+1", "a,\"b\"", "\x1b[31mred\nline", "bad\udcff", "<b>x</b>|y"]: r.add("main;" + name, 10)
r.save("a.cal")'
	for format in text csv json markdown; do
		cal-report --format "$format" a.cal >"out.$format"
		iconv -f UTF-8 -t UTF-8 "out.$format" >/dev/null
		lacks "$(cat "out.$format")" $'\x1b'
	done
	has "$(cat out.csv)" "^'=cmd\|x,'=1\+1,"
	has "$(cat out.csv)" ',"a,""b""",'
	has "$(jq -r '.functions[].function' out.json)" '^\\x1b\[31mred\\nline$'
	has "$(jq -r '.functions[].function' out.json)" '^bad\\xff$'
	has "$(cat out.markdown)" "\| \`<b>x</b>\\\\\|y\` \|"
}

@test "text fits a terminal, and is not shortened elsewhere" {
	make_up 'name = "ns::container<" + ", ".join(["std::vector<int>"] * 20) + ">::find(int, char const*)"
Run(1, program="/opt/" + "long/" * 30 + "app").add(";".join(["main"] + ["caller_" * 8] * 9 + [name]), 10).save("a.cal")'
	for columns in 60 80 132; do
		NO_COLOR=1 on_terminal "$columns" 'cal-report a.cal; cal-report --view functions,lines,callgraph,processes a.cal' >screen
		between 40 "$(wc -L <screen)" "$columns"
		lacks "$(cat screen)" $'\x1b'
	done
	has "$(cat screen)" 'ns::container<>::find\(int, char const\*\)'
	has "$(cal-report a.cal)" '(std::vector<int>, ){19}'
}

@test "--info explains every column" {
	cal-report --info --view functions --format json "$GOLDEN/parts.cal" >report.json
	same "$(jq -c '[.columns[] | select(.meaning) | .column]' report.json)" "$(jq -c '.functions[0] | keys_unsorted' report.json)"
	has "$(cal-report --info "$GOLDEN/parts.cal")" 'total \(total_percent\) +its share with all that it called'
}

@test "bad usage is status 2, and output that cannot be written is status 1" {
	for options in --nonsense '--view nonsense' '--format nonsense' '--top 0' '--min-percent 101' '-r everything' \
		'--source-path-map old' '--format csv --view runs,paths' '--fail-above cpu_ns:5%' '--view records --thread a'; do
		# shellcheck disable=SC2086 # several words
		run -2 cal-report $options "$GOLDEN/parts.cal"
	done
	run -1 cal-report -o /dev/full "$GOLDEN/parts.cal"
	has "$output" 'No space left'
}

@test "progress shows on a terminal once the work has taken a second" {
	make_up 'r = Run(1); row = (r.main, r.stack("main"), 1, 1); r.flush()
batch = record(6, b"".join(map(varint, [16384, 0, 2, 1, 2, 0])) + b"\x05\x02" * 4)
r.frames += [frame(batch * 60)] * 400
r.save("a.cal")'
	run -0 on_terminal 80 'cal-report a.cal'
	has "$output" 'cal-report: reading input 1 of 1'
}
