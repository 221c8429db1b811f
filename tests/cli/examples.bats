#!/usr/bin/env bats
# The scripts in examples/.
load helpers

primes() {
	gcc -O2 -g -o "$1" "$ROOT/examples/primes.c" "${@:2}"
}

@test "ci-gate.sh fails a slower program, and passes a faster one" {
	needs_perf_events
	for ms in 20 100; do
		sed "s/SPIN_MS(100)/SPIN_MS($ms)/" "$ROOT/tests/programs/plugin.c" >plugin.c
		build host plugin.c "-I$ROOT/tests/programs"
		mv host "takes$ms"
	done
	RUNS=5 run -3 "$ROOT/examples/ci-gate.sh" ./takes20 ./takes100
	has "$output" '\*\*exceeded:\*\*.* in work'
	RUNS=5 run -0 "$ROOT/examples/ci-gate.sh" ./takes100 ./takes20
	has "$output" '\*\*passed:\*\*'
}

@test "merge-runs.sh" {
	needs_perf_events
	primes primes
	run -0 "$ROOT/examples/merge-runs.sh" ./primes 500000 1000000
	has "$output" 'primes 500000'
	has "$output" 'primes 1000000'
	has "$output" 'is_prime'
}

@test "mpi-job.sh finds the slowest rank under mpirun" {
	needs_perf_events
	primes primes
	# shellcheck disable=SC2016 # for each rank's shell
	OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
		PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_plm_rsh_agent=false OMPI_MCA_oob_tcp_if_include=lo \
		run -0 "$ROOT/examples/mpi-job.sh" 3 sh -c './primes $((OMPI_COMM_WORLD_RANK == 1 ? 2000000 : 400000))'
	has "$output" " 1 +is_prime .*$(uname -n)"
	same "$(query "select group_concat(rank) from (select * from t order by rank)" --view runs job.cal)" 0,1,2
}

@test "tree-reduce.sh gives what one cal-aggregate does, and damage comes through" {
	mkdir 'some runs'
	make_up 'for i in range(30): Run(i).add(f"main;f{i % 7}", i + 1).save(f"some runs/{i}.cal")'
	HOME=$SCRATCH FAN_IN=3 "$ROOT/examples/tree-reduce.sh" 'some runs' sum.cal
	same "$(cal-report --format json sum.cal)" "$(cal-aggregate 'some runs' | cal-report --format json)"
	truncate -s -5 'some runs/3.cal'
	: >'some runs/alone.cal'
	HOME=$SCRATCH FAN_IN=3 run -4 "$ROOT/examples/tree-reduce.sh" 'some runs' sum.cal
	same "$(query "select sum(samples) from t" sum.cal)" 461
}
