"""Merging beside the floor of decompressing, and the gate's error rates."""

import os
import subprocess
import sys

import calstream
from harness import figure, medians, megabytes, run, seconds, show
from recording import PYTHON


def merging() -> None:
    """There are 100 real runs. The rest are copies of them under new UUIDs."""
    for i in range(100):
        run(f"cal-record -F 4000 -o real{i}.cal {PYTHON} 4")
    contents = [subprocess.run(["zstd", "-dc", f"real{i}.cal"], capture_output=True, check=True).stdout for i in range(100)]
    uuids = [bytes.fromhex(run(f"cal-report --view runs --format csv real{i}.cal").split("\n")[1][:36].replace("-", "")) for i in range(100)]
    for count in 100, 1000, 10000:
        os.mkdir(f"runs{count}")
        for i in range(count):
            with open(f"runs{count}/{i}.cal", "wb") as file:
                file.write(calstream.MARKER + calstream.frame(contents[i % 100].replace(uuids[i % 100], i.to_bytes(16, "big"))))
        commands = {"cal-aggregate": f"cal-aggregate runs{count}", "cal-merge \\| cal-aggregate": f"cal-merge runs{count} | cal-aggregate"}
        for name, command in commands.items():
            command = f"ulimit -n 256; {command} >summed.cal"
            ours, floor = medians(5, lambda: seconds(command), lambda: seconds(f"zstd -dcq runs{count}/*"))
            show(f"`{name}`, {count:,} runs", f"{figure(ours, 's')}, {figure(megabytes(command), 'MB')}", f"{figure(floor, 's')} (`zstd -d`)",
                 f"{ours / floor:.1f}x the floor", "within 10x", ours <= 10 * floor)  # fmt: skip


def gate() -> None:
    """Each trial has fresh runs on both sides, one side after the other, as in CI."""

    def status(rounds: int) -> int:
        for name, work in ("old", 10), ("new", rounds):
            run(f"cal-record --repeat 10 -o {name}.cal {sys.executable} -S -c 'for i in range({work}): sum(range(i, i + 10**6))'")
        return subprocess.run("cal-report --baseline old.cal --fail-above cpu_ns:5% new.cal".split(), capture_output=True).returncode

    alarms = sum(status(10) != 0 for _ in range(40))
    show("A 5% gate, 10 runs a side: false alarms on an unchanged program", f"{alarms} of 40", "", "", "at most 2", alarms <= 2)
    misses = sum(status(12) != 3 for _ in range(40))
    show("Its misses of 20% more work", f"{misses} of 40", "", "", "at most 2", misses <= 2)


JOBS = [merging, gate]
