"""Attaching beside perf record -p, and what tracing costs, beside strace."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from harness import HERE, PERF_RECORD, figure, medians, rows, run, seconds, show, show_ratio, tree_megabytes

PROGRAMS = HERE.parent / "programs"
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups" if os.geteuid() == 0 else ""


def our_first_sample(command: str) -> float:
    start_ns = time.time_ns()
    seconds(command)
    (run_start,) = re.findall(r"start_unix_ns=(\d+)", run("cal-report --view records x.cal"))
    return (int(run_start) + int(rows("--view trace x.cal")[0]["time_ns"]) - start_ns) / 1e9


def perfs_first_sample(command: str) -> float:
    start = time.monotonic()
    seconds(command)
    return float(run("perf script -i x.perf -G -F time").split(":")[0]) - start


def attaching() -> None:
    run(f"cc -O2 -pthread -o idlers {PROGRAMS}/idlers.c")
    with subprocess.Popen(["./idlers", "1000", "0"], stdout=subprocess.DEVNULL) as target:
        time.sleep(0.5)
        cal = f"cal-attach --duration 10ms -o x.cal {target.pid}"
        perf = f"{PERF_RECORD} -k monotonic --call-graph dwarf -o x.perf -p {target.pid} -- sleep 0.01"
        first = medians(11, lambda: our_first_sample(cal), lambda: perfs_first_sample(perf))
        whole = medians(11, lambda: seconds(cal), lambda: seconds(perf))
        target.kill()
    show_ratio("Attach to 1,000 threads: until the first sample", *first, "s", 2)
    show_ratio("The same, to sample for 10 ms and leave", *whole, "s", None)


def show_slowdown(job: str, recorder: str, program: str, limit: float | None) -> None:
    native, ours = medians(11, *[lambda r=r: float(run(f"{r} {program}").split()[0]) for r in ("", recorder)])
    percent = 100 * (ours / native - 1)
    show(job, f"{percent:.1f}%", "", "", f"under {limit:g}%" if limit else "", percent < limit if limit else None)


def tracing() -> None:
    run(f"cc -O2 -o steady {HERE}/workloads/steady.c && cc -o refuse {PROGRAMS}/refuse.c && cc -O2 -pthread -o idlers {PROGRAMS}/idlers.c")
    for name, program in [("a steady loop", "./steady"), ("Python", f"{sys.executable} {HERE}/workloads/mixed.py 12")]:
        show_slowdown(f"`cstack`: time taken from {name}", "cal-record -m cstack -o x.cal", program, 3)
        show_slowdown(f"Sampling by ptrace: time taken from {name}", "./refuse cal-record -o x.cal", program, 10)
    show_slowdown("`cstack`: time taken from one busy thread among 1,000 idle", "cal-record -m cstack -o x.cal", "./idlers 1000 1000", 3)


def system_calls() -> None:
    run("cp $(command -v cal-record) . && chmod 777 .")
    ways = [("ptrace", AS_NOBODY, 1)] + ([("tracepoints", "", 2)] if os.access("/sys/kernel/tracing/events", os.R_OK) else [])
    for name, program in [("dd", "dd if=/dev/zero of=/dev/null bs=512 count=30000"), ("find", "find /usr/include /usr/share/doc -perm -4000")]:
        for way, user, target in ways:
            recorders = ["env", "./cal-record -m syscalls -o /dev/null", "strace -cf -o /dev/null"]
            native, ours, peer = medians(5, *[lambda r=r: seconds(f"{user} {r} {program}") for r in recorders])
            show_ratio(f"`syscalls` by {way}: time added to {name}, beside `strace -cf`", ours - native, peer - native, "s", target)


def recorder_megabytes(pid: int) -> float:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(tree_megabytes(int(child)) for child in children if Path(f"/proc/{child}/comm").read_text() == "cal-record\n")


def long_run() -> None:
    programs = {"a steady workload": ["sha256sum", "/dev/zero"], "Python": [sys.executable, str(HERE / "workloads/mixed.py"), "200s"]}
    tools = [subprocess.Popen(["cal-record", "-o", "/dev/null", *program]) for program in programs.values()]
    readings = []
    for pause in 10, 90:
        time.sleep(pause)
        readings.append([recorder_megabytes(tool.pid) for tool in tools])
    for name, tool, early, late in zip(programs, tools, *readings):
        tool.terminate()
        tool.wait()
        is_steady = name != "Python"
        show(f"The recorder's memory after 10 s and 100 s of {name}", f"{figure(early, 'MB')}, {figure(late, 'MB')}", "",
             f"{late / early:.2f}x", "flat" * is_steady, late < 1.2 * early if is_steady else None)  # fmt: skip


JOBS = [attaching, tracing, system_calls, long_run]
