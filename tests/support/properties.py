"""Seeded properties of merging, summing and filtering, checked on made-up runs."""

import collections
import concurrent.futures
import csv
import random
import subprocess

from calstream import Run

VIEWS = "runs,processes,executables,threads,modules,functions,lines,instructions,callgraph,paths,ranks"
FRAMES = ["a", "b@b.c:12", "b@other/b.c:13", "c@app.c:14;+inlined@x.h:11", "libc.so.6`f", "libm.so.6`f", "a@app.c:19"]
COMPLEMENTS = [
    ("--module-include libc", "--module-exclude libc"),
    ("--thread w*", "--thread app,tool"),
    ("-p tool", "-p (track)tool"),
    ("--time :9ms", "--time 9ms:"),
]


def tool(command, data=b""):
    return subprocess.run(command.split(), input=data, capture_output=True, check=True).stdout


def random_run(generator, seed):
    build = generator.randint(1, 2)
    run = Run(seed, build=str(build), shift=build, host=generator.choice("xy"), rank=generator.randrange(3),
              period=generator.choice([250000, 1000000]), privilege=generator.choice([0, 0, 0, 1]),
              exact=generator.choice([None] * 5 + ["calls"]), start=generator.randrange(3))  # fmt: skip
    child = run.process(200, "/bin/tool", "argument", parent=run.root)
    threads = [run.main, run.thread(run.root, 101, "worker"), run.thread(child, 200, "tool")]
    for _ in range(generator.randint(1, 12)):
        path = [generator.choice(["main", "[truncated]"])] + generator.choices(FRAMES, k=generator.randint(1, 4))
        run.add(";".join(path), generator.randint(1, 9), generator.choice(threads))
        if generator.random() < 0.3:
            run.flush()
    return run.finish()


def reports(data):
    return tool(f"cal-report --format json --view {VIEWS}", data), tool("cal-report --inlines", data)


def amounts(options, data):
    """Each row's metrics, by the columns that say which row it is."""
    sums = collections.Counter()
    for row in csv.DictReader(tool(f"cal-report --format csv {options}", data).decode().splitlines()):
        key = tuple(row.get(name) for name in ("run", "path", "module", "function", "executable", "thread"))
        for name, value in row.items():
            if name.startswith(("samples", "cpu_ns", "calls")) and value != "0":
                sums[key, name] += int(value)
    return sums


def check_merging(seed, a, b, c):
    expected = reports(a + b + c)
    for name, data in zip("abc", (a, b, c)):
        with open(f"{seed}{name}.cal", "wb") as file:
            file.write(data)
    assert reports(tool(f"cal-merge {seed}a.cal {seed}b.cal {seed}c.cal")) == expected
    assert tool(f"cal-report --inlines {seed}b.cal {seed}a.cal {seed}c.cal") == expected[1]
    assert reports(tool("cal-merge", tool("cal-merge", a + b) + c)) == expected
    assert reports(tool("cal-merge", a + tool("cal-merge", b + c))) == expected
    assert reports(tool("cal-merge", c + a + b + a)) == expected


def check_summing(a, b, c):
    for keys, views in [("", "runs executables threads paths lines"), ("--by process,thread,stack", "runs processes threads"),
                        ("--by rank,function", "runs functions"), ("--by module", "runs modules"), ("--by host", "runs")]:  # fmt: skip
        summed = tool(f"cal-aggregate {keys}", a + b + c)
        again = tool(f"cal-aggregate {keys}", summed)
        as_tree = tool(f"cal-aggregate {keys}", c + tool(f"cal-aggregate {keys}", b + a))
        for view in views.split():
            expected = amounts(f"--view {view}", a + b + c)
            assert expected and all(amounts(f"--view {view}", data) == expected for data in (summed, as_tree)), (keys, view)
        assert tool("cal-report --format json", again) == tool("cal-report --format json", summed), keys


def check_filtering(data):
    whole = amounts("--view paths", data)
    for one, other in COMPLEMENTS:
        halves = [amounts(f"--view paths {options}", data) for options in (one, other)]
        timeless = "--time" in one  # exact counts have no times, and fall in neither half
        expected = +collections.Counter({key: value for key, value in whole.items() if not (timeless and key[1] == "calls")})
        assert halves[0] + halves[1] == expected, one
        slices = tool(f"cal-merge {one}", data) + tool(f"cal-aggregate {other}", data)
        assert amounts("--view paths", slices) == amounts("--view paths", tool("cal-merge", slices)) == expected, one
        assert amounts("--view paths", tool(f"cal-aggregate {one}", data)) == halves[0], one


def check(seed):
    generator = random.Random(seed)
    a, b, c = (random_run(generator, (seed, i)) for i in range(3))
    try:
        check_merging(seed, a, b, c)
        check_summing(a, b, c)
        check_filtering(a + b + c)
    except Exception as failure:
        raise AssertionError(f"seed {seed}: {getattr(failure, 'stderr', '')}") from failure


with concurrent.futures.ThreadPoolExecutor(2) as pool:
    list(pool.map(check, range(16)))
