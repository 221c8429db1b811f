"""Compares what cal reads from public perf.data files with what perf does: the folder's expected.csv."""

import csv
import subprocess
import sys
from collections import Counter
from pathlib import Path

EVENTS = {
    "cpu-clock": "cpu_ns",
    "branch-instructions": "branches",
    "cpu_core/cycles:ppp/": "cycles",
}


def our_event(name):
    if name.startswith("MEM_TRANS"):
        return name.lower()
    return EVENTS.get(name) or EVENTS.get(name.split(":")[0], name.split(":")[0])


def our_module(name):
    """Generated code is in no module."""
    return "[kernel]" if name == "[kernel.kallsyms]" else "[unknown]" if name.endswith(".map") else name


def read(path, event):
    stream = subprocess.run(["cal-record", "--from-perf", path], capture_output=True, check=True).stdout
    report = ["cal-report", "--view", "modules", "--format", "csv", "--event", event]
    text = subprocess.run(report, input=stream, capture_output=True, check=True).stdout.decode()
    found = Counter()
    for row in csv.DictReader(text.splitlines()):
        found[row["module"], "samples"] += int(row["samples"])
        found[row["module"], "period_sum"] += int(row[event])
    return +found


folder = Path(sys.argv[1])
expected = {}
for row in csv.DictReader((folder / "expected.csv").open()):
    for column in "samples", "period_sum":
        expected.setdefault((row["file"], our_event(row["event"])), Counter())[our_module(row["module"]), column] += int(row[column])
wrong = 0
for (name, event), amounts in expected.items():
    found = read(folder / name, event)
    if found != amounts:
        wrong += 1
        print(name, event, "lacks", dict(amounts - found), "and has too many", dict(found - amounts))
print(len(expected) - wrong, "agree")
sys.exit(wrong > 0)
