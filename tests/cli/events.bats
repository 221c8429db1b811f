#!/usr/bin/env bats
# cal-events, the names of events, and settings files.
load helpers

# property PROPERTY ARGUMENT...
property() {
	cal-events --format json --describe "${@:2}" | jq -r --arg p "$1" '.descriptions[] | select(.property == $p) | .name + " " + .value'
}

period() {
	query "select distinct cpu_ns / samples from t where samples" --view modules a.cal
}

@test "an event goes by its name, its start or its initials, in any case" {
	for name in cycles CPU_CYCLES cpucycles CPU_CY CC cc:user; do
		same "$(property encoding "$name" | head -n 1 | cut -d, -f1)" 'cycles type 0'
	done
	same "$(property encoding PF CC2)" 'page-faults type 1, config 0x2, config1 0x0, config2 0x0
cpu-clock type 1, config 0x0, config1 0x0, config2 0x0'
	same "$(cal-events --pmu icl --format json | jq '[.events[].initials] | length > 50 and length == (unique | length)')" true
}

@test "an ambiguous name lists the choices, and a wrong one the nearest" {
	run -2 cal-events --describe stalled
	has "$output" 'ambiguous: stalled-cycles-frontend, stalled-cycles-backend'
	run -125 cal-record -s ,,page-fualts touch ran
	has "$output" "no event 'page-fualts'; the nearest: page-faults"
	[ ! -e ran ]
	run -2 cal-events --pmu nothing
	has "$output" 'it knows: .*icl'
}

@test "other processors' events encode as their makers' manuals say" {
	has "$(property encoding icl::MEM_LOAD_RETIRED:L3_MISS)" 'type 4, config 0x20d1,'
	has "$(property encoding --pmu skl br-misp-retired.all-branches)" 'type 4, config 0xc5,'
	has "$(property encoding --pmu amd64_fam19h_zen4 RETIRED_INSTRUCTIONS)" 'type 4, config 0xc0,'
	has "$(property 'unit mask' --pmu icl MEM_LOAD_RETIRED)" ' L3_MISS: '
	has "$(property 'unit mask' icl::mem-load-retired)" ' L3_MISS: '
	run -125 cal-record -s ,,knl::INSTRUCTIONS_RETIRED touch ran
	has "$output" 'another processor'
	[ ! -e ran ]
}

@test "the list has what can be counted, and --all the rest" {
	needs_perf_events
	has "$(cal-events --format csv FAULTS)" '^page-faults,PF,software,(all|user),'
	lacks "$(cal-events --format csv)" '^[^,]*,[^,]*,[^,]*,no,'
	same "$(cal-events --all --format csv 'stalled-*' | cut -d, -f1 | xargs)" 'event stalled-cycles-frontend stalled-cycles-backend'
	has "$(unprivileged 'cal-events --check')" 'CPU time +yes'
}

@test "what --describe says of sampling is what cal-record finds" {
	needs_perf_events
	for event in cycles page-faults context-switches; do
		if unprivileged "cal-record -s ,,$event true >/dev/null"; then answer=yes; else answer=no; fi
		has "$(unprivileged "cal-events --describe $event")" "samples here +$answer"
	done
}

@test "settings rise from the measurement's file, through .caliperinit, to the command line" {
	needs_perf_events
	spin=("$PYTHON" -c 'import time
while time.process_time() < 0.1: pass')
	mkdir here
	cd here
	{ cal-events --measurement sample_ip && echo 'sampling = 500us'; } >../mine
	cal-record -m ../mine -o a.cal "${spin[@]}"
	same "$(period)" 500000
	printf 'measurement = mine\nfrequency = 4000\nthread = nobody\n' >"$HOME/.caliperinit"
	cal-record --thread '*' -s ,5% -o a.cal "${spin[@]}"
	same "$(period)" 250000
	has "$(cal-report a.cal)" mine
	printf '\xef\xbb\xbf# mine\r\n\r\n  Sampling = "400us"  # finer\r\n\tCALL_STACKS=False\r\n' >.caliperinit
	cal-record -o a.cal "${spin[@]}"
	same "$(period)" 400000
	cal-record -F 1000 -o a.cal "${spin[@]}"
	same "$(period)" 1000000
}

@test "a settings file's errors name the line, and it cannot choose a file to write" {
	refused() {
		printf '\n%s\n' "$1" >mine
		run -125 cal-record -m mine touch ran
		has "$output" "mine:2: $2"
	}
	refused 'frequncy = 5' ".*the nearest is 'frequency'"
	refused 'frequency = fast' 'frequency: '
	refused 'frequency' "expected 'name = value'"
	refused 'output = ran' '.*only on the command line'
	refused 'program_output = ran' '.*only on the command line'
	refused 'measurement = fprof' '.*cannot include another'
	[ ! -e ran ]
}

@test "page faults add up to the pages touched, whatever the rate" {
	needs_perf_events
	build pages
	for options in '-m fprof -F 100' '-m fprof -s 10,0' '-F 100'; do
		# shellcheck disable=SC2086 # several words
		cal-record $options -s ,,PF -o a.cal ./pages 2000
		between 1790 "$(query "select \"page-faults\" from t where function = 'touch'" --event page_faults a.cal)" 2200
	done
	run -125 cal-record -s 1000,5us,PF true
	has "$output" 'the variation is a time'
	run -125 cal-record -s 100,,software/config=0/ true
	has "$output" 'too short'
}

@test "runs that sampled another event are not unsampled time" {
	needs_perf_events
	cal-record -o time.cal sh -c "for i in $(seq -s ' ' 100); do /bin/true; done"
	cal-record -m fprof -s ,,PF -o faults.cal "$PYTHON" -c 'sum(range(5000000))'
	alone=$(cal-report time.cal | grep Unsampled | tr -s ' ')
	same "$(cal-report time.cal faults.cal | grep Unsampled | tr -s ' ')" "$alone"
}

@test "a measurement's views are in any case, and an unknown one is named" {
	needs_perf_events
	echo 'views = Functions, nope' >mine
	cal-record -m mine -o a.cal "$PYTHON" -c 'sum(range(5000000))'
	run -0 cal-report a.cal
	has "$output" '^Functions'
	has "$output" "'nope' is not one of"
}
