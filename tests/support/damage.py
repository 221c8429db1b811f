"""damage.py cut|flip|mutate DATABASE...: checks what the tools make of damaged copies."""

import concurrent.futures
import csv
import random
import re
import subprocess
import sys

import calstream


def tool(command, data):
    return subprocess.run(command.split(), input=data, capture_output=True, timeout=60)


def report(data):
    done = tool("cal-report --view runs --format csv", data)
    return done.returncode, sum(int(row.get("samples", 0)) for row in csv.DictReader(done.stdout.decode().splitlines())), done.stderr


def starts(data, pattern):
    return [match.start() for match in re.finditer(re.escape(pattern), data)]


def for_each(check, cases):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert len(list(pool.map(check, cases))) > 100


def cut(data):
    part_ends = starts(data, calstream.MARKER)[1:]
    frame_ends = sorted([*starts(data, b"\x28\xb5\x2f\xfd"), *part_ends, len(data)])
    counts = {end: report(data[:end])[1] for end in frame_ends}
    assert list(counts.values()) == [0, 50, 96, 100, 100, 110], counts

    def check(size):
        status, samples, message = report(data[:size])
        assert samples == max([0] + [count for end, count in counts.items() if end <= size]), size
        assert (status, b"cut short" in message) == ((0, False) if size in part_ends else (4, True)), (size, status, message)

    for_each(check, range(1, len(data)))


def flip(data):
    whole = tool("cal-report --view records", data).stdout
    second_part = starts(data, calstream.MARKER)[1]

    def check(at):
        flipped = data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]
        status, samples, message = report(flipped)
        if status == 0:
            assert tool("cal-report --view records", flipped).stdout == whole, at
        else:
            assert status == 4 and samples in ((10, 60, 106) if at < second_part else (100,)), (at, status, samples, message)

    for_each(check, range(len(data)))


def mutate(data):
    records = tool("zstd -dc", data).stdout
    commands = ["cal-report -r all", "cal-report --format json --inlines --per-thread", "cal-aggregate --by function",
                "cal-report --view lines,instructions,callgraph,runs", "cal-report --view records", "cal-symbolize",
                "cal-merge -p root --module-exclude libc", f"cal-report --baseline {sys.argv[2]} --fail-above cpu_ns:1%@*"]  # fmt: skip

    def check(seed):
        generator, changed = random.Random(seed), bytearray(records)
        for _ in range(generator.randint(1, 3)):
            changed[generator.randrange(len(changed))] = generator.choice([0, 0, 1, 2, 3, 4, 5, 127])
        done = tool(commands[seed % len(commands)], calstream.MARKER + calstream.frame(bytes(changed)))
        assert done.returncode in (0, 1, 3, 4), (seed, done.returncode, done.stderr.decode(errors="replace"))

    for_each(check, range(800))


for path in sys.argv[2:]:
    with open(path, "rb") as file:
        {"cut": cut, "flip": flip, "mutate": mutate}[sys.argv[1]](file.read())
