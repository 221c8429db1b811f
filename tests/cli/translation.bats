#!/usr/bin/env bats
# cal-instr: programs do under it what they do without it.
load helpers

calls() {
	query "select sum(calls) from t where function = '$1'" a.cal
}

# The output and the status are the same, and all was counted.
as_native() {
	local status=0 counted_status=0
	"$@" >native 2>&1 || status=$?
	cal-instr -m fcount -o a.cal "$@" >counted 2>&1 || counted_status=$?
	cmp native counted || complain "$(head -c 2000 counted)"
	same "$counted_status" "$status"
	same "$(cal-report --view runs a.cal 2>&1 >/dev/null)" ''
}

@test "handlers see and change the program's own registers; coroutines, generated code and overflows work" {
	build faults -D_GNU_SOURCE
	as_native ./faults
	same "$(grep -c ' 1 42$' counted)" 6
	same "$(calls on_fault) $(calls coroutine)" '6 1'
}

@test "a handler can unwind from anywhere, and loses no mark" {
	build timed -O0
	as_native ./timed unwind
	cal-instr --user-regions -o a.cal ./timed regions
	same "$(calls inside):$(calls outside)" 5000:
}

@test "code that is rewritten again and again gets its flags" {
	build timed -O0 -mno-red-zone
	as_native ./timed rewrite
}

@test "a process that outlives the program runs on, and no gate passes" {
	mkfifo go
	cal-instr -o a.cal sh -c '(read -r _ <go; echo >finished) & exit'
	echo >go
	eventually test -s finished
	run -3 cal-report --strict --baseline a.cal --fail-above calls:1% a.cal
	has "$output" 'outlived the program'
}

@test "exceptions unwind" {
	g++ -O2 -o throws "$ROOT/tests/programs/throws.cc"
	as_native ./throws
	same "$(calls 'Guard::~Guard()') $(calls 'descend(int)')" '300 300'
}

@test "libraries at one address keep their own code and counts" {
	build host
	for name in one two; do
		echo "static volatile int n; __attribute__((noinline)) static void $name(void) { n += sizeof \"$name\"; }
			__attribute__((constructor)) static void start(void) { for (int i = 0; i < '${name:0:1}'; i++) $name(); }" >"$name.c"
		gcc -O1 -fPIC -shared -o "$name.so" "$name.c"
	done
	as_native ./host ./one.so ./two.so ./one.so
	same "$(calls one) $(calls two)" '222 116'
}

@test "forks, vforks, pipelines and execs are counted apart" {
	build known
	as_native bash -c './known 10 | cat; (./known 20); sh -c "./known 30; exit 3"; exec ./known 40'
	same "$(query "select calls from t where function = 'leaf'" --per-process a.cal | xargs)" '40 30 20 10'
	cal-instr -p root -o a.cal sh -c './known 10; exec ./known 40'
	same "$(calls leaf)" 40
}

@test "AVX-512 code runs" {
	grep -q avx512f /proc/cpuinfo || skip 'this processor has no AVX-512'
	cat >a.c <<-'END'
		#include <immintrin.h>
		#include <stdio.h>
		__m512i data = { 1, 2, 3, 4, 5, 6, 7, 8 };
		int main(int argc, char **argv) { printf("%lld\n", _mm512_reduce_add_epi64(_mm512_maskz_add_epi64(argc * 85, data, data))); }
	END
	for placing in -pie '-fno-pie -no-pie'; do
		# shellcheck disable=SC2086 # two words
		gcc -O2 -mavx512f $placing a.c
		as_native ./a.out
	done
}

@test "real programs give the same output" {
	head -c 600000 "$(realpath "$PYTHON")" >blob
	as_native xz -T2 --block-size=200k -c blob
	as_native sqlite3 :memory: 'with recursive n(i) as (select 1 union all select i + 1 from n where i < 9999) select sum(i * i) from n'
	as_native g++ -O2 -S -o - "$ROOT/tests/programs/throws.cc"
	# shellcheck disable=SC2016 # Perl's
	as_native perl -e '$SIG{USR1} = sub { print "signal\n" }; kill USR1 => $$; print join(",", sort map { $_ x 2 } 1 .. 30); exit 4'
	as_native git hash-object blob
	as_native "$PYTHON" -c '
import ctypes, signal, subprocess, threading
signal.signal(signal.SIGALRM, lambda *_: print("alarm"))
signal.setitimer(signal.ITIMER_REAL, 0.5)
signal.pause()
numbers = (ctypes.c_int * 3)(3, 1, 2)
pointer = ctypes.POINTER(ctypes.c_int)
ctypes.CDLL(None).qsort(numbers, 3, 4, ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(lambda a, b: a[0] - b[0]))
thread = threading.Thread(target=lambda: print(list(numbers), subprocess.check_output(["echo", "child"])))
thread.start()
thread.join()'
}

@test "Python passes its own tests of threads, signals, processes and ctypes" {
	"$PYTHON" -c 'import test.test_ctypes' 2>/dev/null || skip "Python's test suite is not installed"
	cal-instr -m fcount -o a.cal "$PYTHON" -m test test_thread test_threadsignals test_popen test_mmap test_ctypes </dev/null
}

@test "Rust does" {
	rustc --version >/dev/null 2>&1 || skip 'there is no Rust compiler'
	rustc -O "$ROOT/tests/programs/words.rs"
	as_native ./words
}

@test "Go does" {
	command -v go >/dev/null || skip 'there is no Go compiler'
	go build -o churn "$ROOT/tests/bench/workloads/churn.go"
	as_native ./churn
	
	same "$(query "select count(*) from t where function = 'main.count' and calls >= 8" a.cal)" 1
}

@test "Node does" {
	command -v node >/dev/null || skip 'there is no Node'
	as_native node -e 'let x = 1; for (let i = 0; i < 3e6; i++) x = (x * 48271 + String(i).length) % 2147483647; console.log(x)'
}

@test "Java does" {
	command -v javac >/dev/null || skip 'there is no Java compiler'
	javac -d . "$ROOT/tests/bench/workloads/Churn.java"
	as_native java -cp . Churn 3
}

@test "a crash and a kill leave the counts so far, and the stack" {
	build faults -D_GNU_SOURCE
	run -139 cal-instr -o a.cal ./faults crash
	same "$(calls before_crash)" 5
	same "$(query "select calls, instructions from t where function = 'crash'" a.cal)" '1|0'
	same "$(query 'select function from t where depth < 2' --view failures a.cal | xargs)" 'crash main'
	run -137 cal-instr -o a.cal ./faults killed
	same "$(calls before_crash)" 5
	has "$(cal-report a.cal)" 'SIGKILL'
}

@test "what cannot be translated runs unharmed, and the report says so" {
	build escapes
	for what in gs seccomp limit fixed ptrace step; do
		same "$(cal-instr -o a.cal ./escapes $what)" "$(./escapes $what)"
		same "$(calls before):$(calls after)" 10:
		has "$(cal-report a.cal)" 'Not counted +a process of escapes went on in native code'
	done
	has "$(cal-report --baseline a.cal --fail-above calls:1% a.cal)" 'not counted'
	build known
	cal-instr -o a.cal sh -c 'ulimit -v 2000000; ./known'
	same "$(calls leaf)" 1000
	(ulimit -f 100000 && cal-instr -o a.cal ./known)
	same "$(calls leaf)" 1000
	same "$(cal-instr --duration 300ms -o a.cal ./escapes later)" 1
}

@test "so does a 32-bit program" {
	# shellcheck disable=SC2016 # the assembler's
	echo 'void _start(void) { __asm__ volatile("int $0x80" :: "a"(1), "b"(7)); }' >a.c
	gcc -m32 -static -nostdlib a.c && { ./a.out || [ $? = 7 ]; } || skip 'there are no 32-bit programs'
	run -7 cal-instr -o a.cal sh -c './a.out; exit $?'
	has "$(cal-report a.cal)" 'a process of a.out .* 32-bit'
}

@test "a set-user-ID program keeps its privileges" {
	[ "$(id -u)" = 0 ] || skip 'only root can make one for another user'
	cp /usr/bin/id . && chmod u+s id
	[ "$(unprivileged './id -u')" = 0 ] || skip 'this file system ignores them'
	same "$(unprivileged 'cal-instr -o a.cal ./id -u; cal-instr -o b.cal sh -c "./id -u; true"' | xargs)" '0 0'
	has "$(cal-report a.cal)" 'nothing was counted'
	has "$(cal-report b.cal)" 'would lose its privileges'
}

@test "after --duration, or a killed tool, the program goes on in its own code" {
	build shapes
	./shapes 4000000 >native
	cal-instr --duration 150ms -o a.cal ./shapes 4000000 threads | cmp - native
	between 1 "$(calls one_round)" 31999999

	mkfifo go
	cal-instr -o a.cal sh -c 'echo >ready; read -r _ <go; ./shapes 4000000 >result' &
	eventually test -s ready
	kill -KILL $!
	eventually sh -c 'cal-report a.cal 2>&1 | grep -q "was killed"'
	echo >go
	eventually cmp -s result native
}

@test "--duration leaves blocked calls as they would have been" {
	cal-instr --duration 700ms -o a.cal "$PYTHON" -S -c 'import os; os.write(2, b"%d" % os.write(1, bytes(1000000)))' 2>written |
		(sleep 3 && wc -c >received)
	same "$(cat written) $(cat received)" '1000000 1000000'
}

@test "if the helper is killed, the program dies rather than hang" {
	cal-instr -o a.cal sh -c 'echo $$ >pid; while :; do :; done' 2>/dev/null &
	started+=($!)
	eventually test -s pid
	started+=("$(cat pid)")
	kill -KILL "$(sed -n 's/^TracerPid:\t//p' "/proc/$(cat pid)/status")"
	eventually test ! -e "/proc/$(cat pid)"
}

@test "job control stops and continues it" {
	# shellcheck disable=SC2016 # the inner shell's
	as_native bash -c 'sleep 0.3 & kill -STOP $!; until grep -q "^State:.[Tt]" /proc/$!/status; do :; done; kill -CONT $!; wait $!; echo $?'
}
