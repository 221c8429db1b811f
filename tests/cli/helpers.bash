# What the tests of the tools share. The tools are on PATH.
bats_require_minimum_version 1.5.0

ROOT=$(cd "$BATS_TEST_DIRNAME/../.." && pwd)
# shellcheck disable=SC2034 # for the tests
GOLDEN=$ROOT/formats/golden
PYTHON=${PYTHON:-/usr/bin/python3}

# Each test has a directory and a cache of its own, which the user nobody can reach too.
setup() {
	SCRATCH=$(mktemp -d)
	chmod 777 "$SCRATCH"
	cd "$SCRATCH" || return
	export XDG_CACHE_HOME=$SCRATCH/cache PYTHONPATH=$ROOT/tests/support PYTHONDONTWRITEBYTECODE=1 LC_ALL=C.UTF-8
	export RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup} HOME=$SCRATCH # away from any .caliperinit
	unset CAL_CACHE_MB NO_COLOR DEBUGINFOD_URLS
	set -o pipefail
	started=() # processes to end with the test
}

teardown() {
	[ "${#started[@]}" = 0 ] || kill -KILL "${started[@]}" 2>/dev/null || true
	cd / && rm -rf "$SCRATCH"
}

needs_perf_events() {
	cal-events --check >refusal
	grep -qE 'CPU time +yes' refusal || skip "$(grep 'CPU time' refusal)"
}

# Of processes that are not our descendants, too.
needs_ptrace() {
	[ "$(id -u)" = 0 ] || ! grep -qs '[1-3]' /proc/sys/kernel/yama/ptrace_scope || skip 'Yama restricts ptrace'
}

# build NAME [FLAG...]: compiles tests/programs/NAME.c to ./NAME
build() {
	"${TEST_CC:-gcc}" -O2 -g -pthread -o "$1" "$ROOT/tests/programs/$1.c" "${@:2}"
}

# Runs a shell command without privilege, with its own copy of the tools.
unprivileged() {
	if [ "$(id -u)" != 0 ]; then
		bash -o pipefail -c "$1"
		return
	fi
	[ -d tools ] || cp -r "$(dirname "$(command -v cal-record)")" tools
	chmod -R a+rX .
	PATH=$SCRATCH/tools:/usr/bin:/bin XDG_CACHE_HOME=$SCRATCH/their-cache \
		setpriv --reuid=65534 --regid=65534 --clear-groups bash -o pipefail -c "$1"
}

# counter EVENT [COLUMN [ARGUMENT...]]: from the view counters of a.cal
counter() {
	query "select ${2:-value} from t where event = '$1'" --view counters "${@:3}" a.cal
}

on_terminal() {
	TERM=xterm "$PYTHON" "$ROOT/tests/support/terminal.py" "$@"
}

# Runs Python code that writes made-up databases; see tests/support/calstream.py.
make_up() {
	"$PYTHON" -c "from calstream import *
$1"
}

# query SQL ARGUMENT...: asks about the table t, which is what cal-report gives for the arguments.
query() {
	cal-report --format csv "${@:2}" >query.csv || [ $? = 4 ] || return
	local columns
	columns=$(head -n 1 query.csv | sed 's/[^,][^,]*/"&" numeric/g')
	sqlite3 :memory: "create table t($columns)" '.import --csv --skip 1 query.csv t' "$1"
}

complain() {
	printf '%s\n' "$@" >&2
	return 1
}

same() {
	[ "$1" = "$2" ] || complain "got:" "$1" "expected:" "$2"
}

between() {
	awk -v low="$1" -v value="$2" -v high="$3" 'BEGIN { exit !(value != "" && low <= value + 0 && value + 0 <= high) }' ||
		complain "'$2' is not between $1 and $3"
}

# has TEXT PATTERN, with an extended regular expression
has() {
	grep -qE -- "$2" <<<"$1" || complain "no '$2' in:" "$1"
}

lacks() {
	! grep -qE -- "$2" <<<"$1" || complain "'$2' in:" "$1"
}

# Waits up to 30 seconds for a command to succeed.
eventually() {
	for _ in $(seq 600); do
		"$@" && return
		sleep 0.05
	done
	complain "never true: $*"
}
