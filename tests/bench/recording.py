"""The recorder beside perf record."""

import os
import re
import shutil
import sys

from harness import HERE, PERF_RECORD, figure, medians, rows, run, sample_count, seconds, show, show_ratio

PYTHON = f"{sys.executable} {HERE}/workloads/mixed.py"
PERF_STACKS = f"{PERF_RECORD} --call-graph dwarf,65528"


def start_up() -> None:
    ours, peer = medians(21, lambda: seconds("cal-record -o x.cal true"), lambda: seconds(f"{PERF_RECORD} -o x.perf true"))
    show_ratio("Record `true`", ours, peer, "s", 5)


def describing() -> None:
    ours, floor = medians(41, lambda: seconds("cal-events --describe CPU_CY"), lambda: seconds("true"))
    show("`cal-events --describe`, beside `true`", figure(ours, "s"), figure(floor, "s"), f"{ours / floor:.1f}x its time", "under 10x", ours < 10 * floor)


def overhead() -> None:
    """The program times itself, so that neither recorder's start and end count."""
    run(f"cc -O2 -o steady {HERE}/workloads/steady.c")
    for name, program in [("a steady loop", "./steady"), ("Python", f"{PYTHON} 12")]:
        for rate in 997, 4000:
            recorders = ["", f"cal-record -F {rate} -o x.cal", f"{PERF_STACKS} -F {rate} -o x.perf"]
            native, ours, peer = medians(15, *[lambda r=r: float(run(f"{r} {program}").split()[0]) for r in recorders])
            ours, peer = 100 * (ours / native - 1), 100 * (peer / native - 1)
            target = "perf's, and 3%" if rate == 997 else "perf's"
            show(f"Time taken from {name}, {rate} Hz", f"{ours:.1f}%", f"{peer:.1f}%", f"{ours - peer:+.1f} points",
                 target, ours <= peer and (rate > 997 or ours < 3))  # fmt: skip


def whole_stacks() -> None:
    run("head -c 6000000 $(gcc -print-prog-name=cc1) >input")
    programs = {
        "Python": f"{PYTHON} 2s",
        "sqlite3": f"sqlite3 :memory: '.read {HERE}/workloads/index.sql'",
        "xz": "xz -T2 -k -f input",
        "g++": f"g++ -O2 -c -o words.o {HERE}/../programs/words.cc",
        "Lua": f"lua5.4 {HERE}/workloads/words.lua",
    }
    if shutil.which("rustc"):
        programs["rustc, whose stacks often exceed the copy"] = f"rustc -O -o words {HERE}/../programs/words.rs"
    for name, program in programs.items():
        run(f"cal-record -o x.cal {program}")
        truncated = sum(int(row["samples"]) for row in rows("--view paths x.cal") if row["path"].startswith("[truncated]"))
        ours = 100 - 100 * truncated / sample_count("x.cal")
        # Whole, to perf, is a stack with a frame of libc's or the loader's start-up among its last three.
        run(f"{PERF_RECORD} --call-graph dwarf -F 997 -o x.perf {program}")
        stacks = run("perf script -i x.perf --no-inline -F ip,sym").strip().split("\n\n")
        roots = [" ".join(stack.splitlines()[-3:]) for stack in stacks]
        peer = 100 * sum(bool(re.search(r"__libc_start|start_thread|_dl_start", root)) for root in roots) / len(roots)
        has_target = "rustc" not in name
        show(f"Whole stacks: {name}", f"{ours:.1f}%", f"{peer:.1f}%", "", "99%" * has_target, ours >= 99 if has_target else None)


def lost_samples() -> None:
    run(f"cc -O2 -pthread -o crowd {HERE}/../programs/crowd.c && cp $(command -v cal-record) . && chmod 777 .")
    run(f"{PERF_STACKS} -F 4000 -o x.perf ./crowd 1000 10")
    kept = len(run("perf script -i x.perf -G -F tid").split())
    lost = sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)", run("perf script -i x.perf -G -F tid --show-lost-events"))))
    users = {"": ""}
    if os.geteuid() == 0:
        users[", as nobody"] = "setpriv --reuid=65534 --regid=65534 --clear-groups"
    for name, prefix in users.items():
        run(f"{prefix} ./cal-record -F 4000 ./crowd 1000 10 >x.cal")
        (row,) = rows("--view runs x.cal")
        ours = 100 * int(row["lost_samples"]) / (int(row["lost_samples"]) + int(row["samples"]))
        peer = "" if prefix else f"{100 * lost / (lost + kept):.1f}%"
        show(f"Samples lost, 1,000 threads, 4 kHz{name}", f"{ours:.2f}%", peer, "", "under 1%", ours < 1)


def bytes_per_sample(job: str, ours: str, peer: str, program: str, target: float) -> None:
    run(f"cal-record {ours} -o x.cal {program}")
    run(f"{PERF_RECORD} -z {peer} -o x.perf {program}")
    count, peer_count = sample_count("x.cal"), len(run("perf script -i x.perf -G -F tid").split())
    show_ratio(f"{job} ({count:,} samples)", os.path.getsize("x.cal") / count, os.path.getsize("x.perf") / peer_count, "B", target)


def size() -> None:
    bytes_per_sample("Bytes per sample with stacks", "", "--call-graph dwarf -F 997", f"{PYTHON} 11s", 10)
    bytes_per_sample("Bytes per sample, flat", "-m fprof -F 10000", "-F 10000", f"{PYTHON} 11s", 2)


def short_processes() -> None:
    script = "sh -c 'for i in $(seq 1000); do /bin/true; echo $i | sed s/1/2/; done'"
    recorders = ["", "cal-record -o x.cal", f"{PERF_STACKS} -F 997 -o x.perf"]
    native, ours, peer = medians(7, *[lambda r=r: seconds(f"{r} {script}") for r in recorders])
    show("Time added to a script of 3,000 processes", f"{100 * (ours / native - 1):.0f}%", f"{100 * (peer / native - 1):.0f}%", "", "", None)


JOBS = [start_up, describing, overhead, short_processes, whole_stacks, lost_samples, size]
