#!/bin/sh
# Profiles every rank of an MPI job, and shows where the ranks differ. The directory must be one that all hosts share.
#
#   mpi-job.sh RANKS PROGRAM [ARGUMENT...]
set -eu
ranks=$1
shift
mkdir ranks
mpirun -np "$ranks" cal-record -o ranks/%h-%r.cal -- "$@" >&2
cal-aggregate --by host,rank,stack -o job.cal ranks
cal-report --view ranks --top 10 job.cal
