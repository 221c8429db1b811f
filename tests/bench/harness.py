"""Runs, times and weighs commands, and prints the table of results."""

import csv
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
PERF_RECORD = "perf record -q --no-bpf-event -B -N"


def run(command: str, check: bool = True) -> str:
    done = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True, errors="replace")
    if check and done.returncode:
        raise RuntimeError(f"{command} gave status {done.returncode}: {done.stderr[-500:]}")
    return done.stdout


def rows(arguments: str) -> list[dict[str, str]]:
    csv.field_size_limit(1 << 30)
    return list(csv.DictReader(run(f"cal-report --format csv {arguments}").splitlines()))


def sample_count(database: str) -> int:
    return sum(int(row["samples"]) for row in rows(f"--view runs {database}"))


def forget_decoded() -> None:
    """The next symbolizing is cold. The page cache stays warm, for the peers too."""
    for pack in Path(os.environ["XDG_CACHE_HOME"]).glob("cal/*.pack"):
        pack.unlink()


def seconds(command: str) -> float:
    """A pipeline or a redirection needs a shell, whose start would swamp the shortest commands."""
    words = ["sh", "-c", command] if set(command) & set("|<>*'") else command.split()
    words[0] = shutil.which(words[0]) or words[0]
    start = time.perf_counter()
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def cold(command: str) -> float:
    forget_decoded()
    return seconds(command)


def medians(rounds: int, *trials: Callable[[], float]) -> list[float]:
    """The trials take turns, so that a change in the machine's speed hits them all."""
    results = [[trial() for trial in trials] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results)]


def tree_megabytes(pid: int) -> float:
    try:
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return int(rollup.split("Pss:")[1].split()[0]) / 1024 + sum(tree_megabytes(int(child)) for child in children)
    except (OSError, IndexError):
        return 0


def megabytes(command: str) -> float:
    """The larger of the peak resident size of any one process, and the polled sum of all their proportional sizes."""
    process = subprocess.Popen(["time", "-f", "%M", "-o", "peak", "sh", "-c", command],
                               stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)  # fmt: skip
    peak = 0.0
    while process.poll() is None:
        peak = max(peak, tree_megabytes(process.pid))
        time.sleep(0.002)
    return max(peak, int(Path("peak").read_text().split()[-1]) / 1024)


def show(job: str, ours: str, peer: str, result: str, target: str, is_met: bool | None) -> None:
    verdict = "" if is_met is None else "met" if is_met else "**missed**"
    print(f"| {job} | {ours} | {peer} | {result} | {target} | {verdict} |", flush=True)


def figure(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        return figure(value * 1000, "ms")
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def show_ratio(job: str, ours: float, peer: float, unit: str, target: float | None) -> None:
    """Less is better, and the target is how many times less."""
    ratio = peer / ours
    show(job, figure(ours, unit), figure(peer, unit), f"{ratio:,.1f}x", f"{target:g}x" if target else "",
         ratio >= target if target else None)  # fmt: skip
