"""Exact counts beside the program itself, and beside callgrind."""

import shutil
import statistics
import sys
from pathlib import Path

from harness import HERE, figure, medians, run, seconds, show, show_ratio

WORKLOADS = HERE / "workloads"
CALLGRIND = "valgrind --tool=callgrind --trace-children=yes --callgrind-out-file=x.callgrind"
NODE_PROGRAM = """let seed = 1;
for (let round = 0; round < 40; round++) {
  const counts = new Map();
  for (let i = 0; i < 100000; i++) {
    const word = String((seed = (seed * 48271) % 2147483647) % 50021);
    counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  console.log([...counts.keys()].sort()[100]);
}"""


def compiled_programs() -> list[tuple[str, str]]:
    run(f"cc -O2 -o kernels {WORKLOADS}/kernels.c && c++ -O2 -o words {HERE}/../programs/words.cc")
    run(f"head -c 4000000 $(realpath {sys.executable}) >blob")
    Path("index.sh").write_text(f"exec sqlite3 <{WORKLOADS}/index.sql")
    return [(f"a kernel: {name}", f"./kernels {name}") for name in ["recursion", "virtual", "switch", "goto", "loop"]] + [
        ("Lua", f"lua5.4 {WORKLOADS}/words.lua"),
        ("Python", f"{sys.executable} {WORKLOADS}/mixed.py 30"),
        ("sqlite3", "sh index.sh"),
        ("xz", "xz -c blob"),
        ("g++", f"g++ -O2 -S -o x.s {HERE}/../programs/words.cc"),
    ]


def runtimes() -> list[tuple[str, str]]:
    Path("churn.js").write_text(NODE_PROGRAM)
    run(f"javac -d . {WORKLOADS}/Churn.java")
    programs = [("Node", "node churn.js"), ("Java", "java -cp . Churn 60")]
    if shutil.which("go"):
        run(f"GOCACHE=$PWD/go go build -o churn {WORKLOADS}/churn.go")
        programs.append(("Go", "./churn"))
    return programs


def show_slowdown(name: str, program: str, limit: float) -> tuple[float, float]:
    native, ours = medians(3, lambda: seconds(program), lambda: seconds(f"cal-instr -o x.cal {program}"))
    show(f"`acount` on {name}", figure(ours, "s"), f"{figure(native, 's')} (native)", f"{ours / native:.2f}x its time",
         f"{limit:g}x", ours / native <= limit)  # fmt: skip
    return native, ours


def exact_counts() -> None:
    programs = compiled_programs()
    times = [show_slowdown(name, program, 3) for name, program in programs]
    mean = statistics.geometric_mean(ours / native for native, ours in times)
    show("Their geometric mean", "", "", f"{mean:.2f}x", "2x", mean <= 2)
    gains = [seconds(f"{CALLGRIND} {program}") / ours for (_, program), (_, ours) in zip(programs, times)]
    gain = statistics.geometric_mean(gains)
    show("The same beside callgrind", "", "", f"{gain:.1f}x ({min(gains):.1f}x to {max(gains):.1f}x)", "20x", gain >= 20)
    for name, program in runtimes():
        show_slowdown(name, program, 5)


def exact_start() -> None:
    Path("small.c").write_text("int twice(int x) { return x * 2; }\n")
    compiler = run("gcc -print-prog-name=cc1").strip()
    for name, program in [("true", "true"), ("python3 -S -c pass", f"{sys.executable} -S -c pass"), ("cc1", f"{compiler} -quiet -O2 small.c")]:
        ours, peer = medians(11, lambda p=program: seconds(f"cal-instr -o x.cal {p}"), lambda p=program: seconds(f"{CALLGRIND} {p}"))
        show_ratio(f"`acount` on `{name}`, beside callgrind", ours, peer, "s", 8)
    program = f"{sys.executable} {WORKLOADS}/mixed.py 5"
    whole, *parts = medians(11, *[lambda m=m: seconds(f"cal-instr -m {m} -o x.cal {program}") for m in ["acount", "fcount", "fcover"]])
    for name, part in zip(["fcount", "fcover"], parts):
        show_ratio(f"`{name}` on Python, beside `acount`", part, whole, "s", 1)


JOBS = [exact_counts, exact_start]
