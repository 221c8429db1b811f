#!/usr/bin/env bats
# Names and lines, and only those of the build that ran.
load helpers

hottest() {
	query "select function from t limit 1" "$@"
}

hottest_file() {
	query "select file from t limit 1" --view lines "$@"
}

agrees_with_llvm() {
	"$PYTHON" "$ROOT/tests/support/compare_symbols.py" "$1"
}

# plugin_program NAME [FLAG...]: makes ./host, whose time goes to the function NAME
plugin_program() {
	build host "$ROOT/tests/programs/plugin.c" "-DNAME=$1" "${@:2}"
}

@test "lines and inline chains of libpython agree with llvm-symbolizer" {
	agrees_with_llvm "$("$PYTHON" -c 'from sysconfig import get_config_var as v; print(v("LIBDIR") + "/" + v("INSTSONAME"))')"
}

@test "lines and inline chains of C++ agree with llvm-symbolizer, cold and cached" {
	for compiler in 'g++ -gdwarf-5' 'g++ -gdwarf-4 -gz' 'clang++ -g'; do
		$compiler -O2 -Wl,--build-id -o words "$ROOT/tests/programs/words.cc"
		agrees_with_llvm words
		agrees_with_llvm words
	done
}

@test "C++ names are demangled, and inlined functions get rows on request" {
	needs_perf_events
	g++ -O2 -g -o words "$ROOT/tests/programs/words.cc"
	cal-record -F 4000 -o a.cal ./words
	between 80 "$(query "select total_percent from t where function glob 'long words::count_matches<long>(std::*, int)'" a.cal)" 100
	same "$(query "select count(*) from t where function glob '*std::regex_search<*'" a.cal)" 0
	between 50 "$(query "select max(total_percent) from t where function glob '*regex_search<*'" --inlines a.cal)" 100
}

@test "Rust names are demangled, in both schemes" {
	needs_perf_events
	rustc --version >/dev/null 2>&1 || skip "there is no Rust compiler"
	for scheme in '' -Csymbol-mangling-version=v0; do
		rustc -O -g $scheme "$ROOT/tests/programs/words.rs"
		cal-record -o a.cal ./words
		between 80 "$(query "select total_percent from t where function glob 'words::words::count*'" a.cal)" 100
		lacks "$(cat query.csv)" '::h[0-9a-f]{16}|,_R|,_ZN'
	done
}

@test "stubs are named after what they call, in each linker's layout" {
	for flags in '' -Wl,-z,ibtplt -fuse-ld=lld '-no-pie -Wl,-z,now'; do
		# shellcheck disable=SC2086 # several words
		build stacks -Wl,--build-id $flags
		address=$(objdump -d stacks | awk '/call.*<sigaction@plt>/ { print $(NF - 1) }')
		make_up "import compare_symbols; open('a.cal', 'wb').write(compare_symbols.stream_of('stacks', [0x$address]))"
		same "$(hottest a.cal)" sigaction@plt
	done
}

@test "a stripped file has a row for each function, named by its address" {
	needs_perf_events
	build split -rdynamic
	address=$(nm split | awk '$3 == "sixty" { sub(/^0+/, "", $1); print $1 }')
	strip split
	cal-record -o a.cal ./split
	between 310 "$(query "select samples from t where function = 'split+0x$address'" a.cal)" 450
	has "$(cal-report a.cal)" 'No lines +split: it is stripped'
}

@test "debug data is found by build id, by link, and along the search path" {
	needs_perf_events
	plugin_program first
	objcopy --only-keep-debug host host.dbg
	strip host
	cal-record -o a.cal ./host
	has "$(hottest a.cal)" '^host\+0x'

	id=$(readelf -n host | awk '/Build ID/ { print $3 }')
	install -D host.dbg "elsewhere/.build-id/${id:0:2}/${id:2}.debug"
	has "$(hottest_file --module-search-path nowhere:elsewhere a.cal)" 'plugin\.c$'

	for linker_flag in --build-id --build-id=none; do
		plugin_program first "-Wl,$linker_flag"
		objcopy --only-keep-debug --compress-debug-sections host host.dbg
		objcopy --strip-all --add-gnu-debuglink=host.dbg host
		cal-record -o a.cal ./host
		has "$(hottest_file a.cal)" 'plugin\.c$'
		mv host recorded
		plugin_program other "-Wl,$linker_flag"
		objcopy --only-keep-debug host host.dbg
		mv recorded host
		has "$(hottest a.cal)" '^host\+0x'
	done
}

@test "names survive a rebuild, and without the cache there are none rather than the new build's" {
	needs_perf_events
	for linker_flag in --build-id --build-id=none; do
		plugin_program other "-Wl,$linker_flag"
		mv host next
		plugin_program first "-Wl,$linker_flag"
		cal-record -o a.cal ./host
		cp next host
		same "$(hottest a.cal)" first
		same "$(CAL_CACHE_MB=0 hottest a.cal 2>errors)" '[unknown]'
		has "$(cat errors)" 'no names for .*host: it has been replaced by another build'
		rm host
		same "$(hottest a.cal)" first
	done
}

@test "a program that is overwritten between two runs in one recording keeps both names" {
	needs_perf_events
	plugin_program other -Wl,--build-id=none
	mv host next
	plugin_program first -Wl,--build-id=none
	cal-record -o a.cal sh -c './host; sleep 0.5; cp next host; ./host; sleep 0.5; rm host'
	same "$(query "select group_concat(function) from (select * from t where samples > 50 order by 2)" a.cal)" first,other
}

@test "a binary that is overwritten in mid-pipeline lends its lines to no earlier sample" {
	needs_perf_events
	for name in first other; do
		sed 's/SPIN_MS(100)/SPIN_MS(1300)/' "$ROOT/tests/programs/plugin.c" >"$name.c"
		build host "$name.c" "-I$ROOT/tests/programs"
		mv host "$name"
	done
	cal-record sh -c './first; cp other first' | cal-symbolize -o a.cal
	same "$(query "select distinct substr(file, -7) from t where function = 'work' and samples and file glob '*.c'" --view lines a.cal)" first.c
}

@test "a symbolized database reports without the binaries" {
	needs_perf_events
	plugin_program first
	cal-record ./host | cal-symbolize -o a.cal
	cal-report -r all a.cal >before
	rm -r host cache
	cal-report -r all a.cal >after 2>errors
	cmp before after
	same "$(cat errors)" ''
	has "$(cat after)" '0x[0-9a-f]+ +(sub|dec|add|j[a-z]+) '
}

@test "a reused address belongs to the library of its time" {
	needs_perf_events
	build host
	for name in first other; do
		build plugin -shared -fPIC "-DNAME=$name"
		mv plugin "$name.so"
	done
	cal-record -o a.cal ./host ./first.so ./other.so
	same "$(query "select module, function from t where samples between 70 and 140 order by 1" a.cal)" $'first.so|first\nother.so|other'
}

@test "two static functions with one name are two rows, with debug data or without" {
	needs_perf_events
	for name in one two; do
		cp "$ROOT/tests/programs/plugin.c" "$name.c"
	done
	for debug in -g -g0; do
		build host one.c two.c "-I$ROOT/tests/programs" "$debug"
		cal-record -o a.cal ./host
		same "$(query "select substr(file, -5) from t where function = 'work' and samples > 70 order by 1" a.cal)" $'one.c\ntwo.c'
	done
}

@test "source is shown as it was built, or not at all" {
	needs_perf_events
	mkdir source
	cp "$ROOT"/tests/programs/{stacks.c,spin.h} source
	touch -d '1 minute ago' source/*
	gcc -O2 -g -o stacks source/stacks.c
	cal-record -o raw.cal ./stacks
	cal-symbolize -o a.cal raw.cal
	has "$(cal-report a.cal)" '% .* SPIN_MS\(150\);'

	cp -r source moved
	echo '// edited' >>source/stacks.c
	for database in raw.cal a.cal; do
		run -0 cal-report "$database"
		lacks "$output" SPIN_MS
		has "$output" 'stacks.c has changed'
		has "$(cal-report --source-path-map "$PWD/source=moved" "$database")" 'SPIN_MS\(150\);'
	done
	same "$(query "select count(*) from t where function = 'leaf'" --view source --context-lines 0 --source-path-map "$PWD/source/=moved" a.cal)" 1
}

@test "corrupt debug data costs that module its lines, and nothing more" {
	needs_perf_events
	plugin_program first
	cal-record -o a.cal ./host
	cp host sound
	rm -r cache
	for seed in $(seq 20); do
		cp sound host
		read -r offset size < <(readelf -SW host | sed -n 's/.*\.debug_info *PROGBITS *[0-9a-f]* \([0-9a-f]*\) \([0-9a-f]*\).*/\1 \2/p')
		"$PYTHON" -c "import random; random.seed($seed); f = open('host', 'r+b')
for _ in range($seed * 4): f.seek(0x$offset + random.randrange(2 * 0x$size)); f.write(random.randbytes(1))"
		same "$(CAL_CACHE_MB=0 hottest a.cal 2>>errors)" first
	done
	has "$(cat errors)" 'host lacks some source lines'
	rm host
	mkfifo host
	same "$(hottest a.cal 2>errors)" '[unknown]'
	has "$(cat errors)" 'not a regular file'
}

@test "the cache is private, keeps to its size, and may be damaged or missing" {
	needs_perf_events
	plugin_program first
	cal-record -o a.cal ./host
	cal-report --view lines --format csv a.cal >sound
	same "$(find cache/cal -perm /077)" ''
	for pack in cache/cal/*.pack; do
		printf 'nonsense' | dd of="$pack" bs=1 seek=100 conv=notrunc status=none
	done
	cal-report --view lines --format csv a.cal | cmp - sound
	XDG_CACHE_HOME=/proc/nowhere cal-report --view lines --format csv a.cal | cmp - sound

	CAL_CACHE_MB=5 cal-record "$PYTHON" -c 'sum(range(10**7))' | CAL_CACHE_MB=5 cal-symbolize >/dev/null
	between 0 "$(find cache/cal -type f -printf '%s\n' | awk '{ sum += $1 } END { print sum + 0 }')" $((5 << 20))
}
