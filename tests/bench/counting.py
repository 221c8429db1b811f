"""Counting beside perf stat, marks in the program, and perf.data beside perf report."""

import sys

from harness import HERE, PERF_RECORD, figure, medians, run, sample_count, seconds, show, show_ratio


def counting() -> None:
    ours, peer = medians(41, lambda: seconds("cal-record -m ecount -o x.cal true"), lambda: seconds("perf stat -o x.txt true"))
    show_ratio("`ecount` on `true`, beside `perf stat`", ours, peer, "s", 2)


def marks() -> None:
    run(f"cc -O2 -pthread -o marks {HERE}/../programs/marks.c")
    for job, command in [
        ("A mark, not measured", "./marks triggers 500000000 1"),
        ("A trigger", "cal-record -m pmu_trace -s ,,NO_EVENT -o x.cal ./marks triggers 100000 1"),
        ("A region's boundary", "cal-record -m ecount --user-regions -o x.cal ./marks regions 100000 1"),
    ]:
        (cost,) = medians(5, lambda command=command: float(run(command)))
        show(job, figure(cost, "ns"), "", "", "", None)


def from_perf() -> None:
    python = f"{sys.executable} {HERE}/workloads/mixed.py 26s"
    run(f"{PERF_RECORD} -F 20000 -o x.perf sh -c '{python} & {python}; wait'")
    run("cal-record --from-perf x.perf -o x.cal && cal-report x.cal")
    ours, peer = medians(7, lambda: seconds("cal-record --from-perf x.perf | cal-report --view functions"),
                         lambda: seconds("perf report -i x.perf --stdio --sort dso,sym >/dev/null"))  # fmt: skip
    show_ratio(f"`--from-perf` into a function report, cached ({sample_count('x.cal'):,} samples)", ours, peer, "s", 2)


JOBS = [counting, marks, from_perf]
