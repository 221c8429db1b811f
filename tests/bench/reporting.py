"""The symbolizer and the reports beside perf report and llvm-symbolizer."""

import functools
import glob
import os
import sysconfig
import time
from pathlib import Path

import compare_symbols
from harness import (PERF_RECORD, cold, figure, forget_decoded, medians, megabytes, run, sample_count, seconds, show,
                     show_ratio)  # fmt: skip
from recording import PYTHON


def two_pythons(duration_s: float) -> str:
    return f"sh -c '{PYTHON} {duration_s}s & {PYTHON} {duration_s}s; wait'"


@functools.cache
def million_flat() -> None:
    run(f"cal-record -m fprof -F 20000 -o flat.cal {two_pythons(26)}")
    run(f"{PERF_RECORD} -F 20000 -o flat.perf {two_pythons(26)}")


def function_report() -> None:
    million_flat()
    run("cal-symbolize -o named.cal flat.cal")
    job, peer = f"Function report, {sample_count('flat.cal'):,} flat samples", "perf report --stdio -i flat.perf"
    raw, named = "cal-report --view functions flat.cal", "cal-report --view functions named.cal"
    first, again, ours, theirs = medians(7, lambda: cold(raw), lambda: seconds(raw), lambda: seconds(named), lambda: seconds(peer))
    show_ratio(f"{job}, symbolized", ours, theirs, "s", 10)
    show_ratio("The same, raw, cached", again, theirs, "s", 10)
    show_ratio("The same, raw, cold (we read lines and inlines; perf does not)", first, theirs, "s", None)
    show_ratio("Its memory, raw, cached", megabytes(raw), megabytes(peer), "MB", 2)


def line_report() -> None:
    run(f"cal-record -m fprof -F 10000 -o x.cal {PYTHON} 8.3s")
    run(f"{PERF_RECORD} -F 10000 -o x.perf {PYTHON} 8.3s")
    (ours,) = medians(5, lambda: cold("cal-report --view lines x.cal"))
    peer = seconds("timeout 300 perf report --stdio --sort srcline -i x.perf || test $? = 124")
    stopped = "; perf was stopped" if peer >= 300 else ""
    show_ratio(f"Line report, {sample_count('x.cal'):,} samples, cold{stopped}", ours, peer, "s", 200)


def call_graph() -> None:
    def after_exit(pipeline: str) -> float:
        forget_decoded()
        run(pipeline)
        return time.monotonic() - float(Path("ended").read_text().split()[1])

    ours = f"cal-record --program-output ended {PYTHON} 10.1s | cal-symbolize | cal-report --view callgraph --inlines"
    peer = f"{PERF_RECORD} --call-graph dwarf -F 997 -o x.perf {PYTHON} 10.1s >ended"
    report = "perf report --stdio --inline -i x.perf"
    times = after_exit(ours), after_exit(f"{peer} && {report}")
    show_ratio("From exit to a call graph with inlines, 10,000 samples, cold", *times, "s", 10)
    run(f"cal-record -o x.cal {PYTHON} 10.1s")
    forget_decoded()
    show_ratio("Its memory, all that follows the recorder", megabytes("cal-symbolize x.cal | cal-report --view callgraph --inlines"),
               megabytes(report), "MB", 10)  # fmt: skip


def symbolizing() -> None:
    libpython = os.path.join(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
    for binary in libpython, *glob.glob("/usr/lib/*/ceph/libceph-common.so.?"):
        addresses = compare_symbols.pick_addresses(binary, 5000)
        Path("x.cal").write_bytes(compare_symbols.stream_of(binary, addresses))
        Path("addresses").write_text("".join(f"{address:#x}\n" for address in addresses))
        ours, peer = "cal-symbolize x.cal", f"llvm-symbolizer --obj {binary} <addresses"
        first, again, theirs = medians(5, lambda: cold(ours), lambda: seconds(ours), lambda: seconds(peer))
        show_ratio(f"Lines and inlines of 5,000 addresses in {os.path.basename(binary)}, cold", first, theirs, "s", 1)
        show_ratio("The same, cached", again, theirs, "s", 10)
        forget_decoded()
        show_ratio("Its memory, cold, workers included", megabytes(ours), megabytes(peer), "MB", 2)
        agreeing = len(addresses) - len(compare_symbols.differences(binary, addresses)[0])
        show("Its agreement with llvm-symbolizer", f"{agreeing / 50:.2f}%", "", "", "99.9%", agreeing >= 4995)


def views() -> None:
    """Every view and format, on a compiler's many deep stacks, at one size and at ten times that."""
    compile_once = f"g++ -O2 -c -o /dev/null {Path(__file__).parent}/../programs/words.cc"
    run(f"cal-record -F 3000 {compile_once} | cal-symbolize -o small.cal")
    run(f"cal-record -F 3000 --repeat 10 {compile_once} | cal-symbolize -o large.cal")
    show("Samples in the two profiles below", f"{sample_count('small.cal'):,}; {sample_count('large.cal'):,}", "", "", "", None)
    names = "runs processes threads modules functions lines instructions callgraph paths source disassembly records"
    commands = ["cal-report", "cal-report --format json", "cal-report --format markdown", "cal-report --baseline small.cal"]
    commands += [f"cal-report --view {name} --format csv" for name in names.split()]
    commands += ["cal-report --view paths", "cal-symbolize", "cal-merge", "cal-aggregate", "cal-aggregate --by function"]
    for command in commands:
        small, large = medians(3, lambda: seconds(f"{command} small.cal"), lambda: seconds(f"{command} large.cal"))
        memory = figure(megabytes(f"{command} large.cal"), "MB")
        show(f"`{command}`", f"{figure(small, 's')}; {figure(large, 's')}, {memory}", "", f"grows {large / small:.1f}x", "", None)


JOBS = [function_report, line_report, call_graph, symbolizing, views]
