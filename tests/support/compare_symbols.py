"""Compares cal's files, lines and inline chains with llvm-symbolizer's.

usage: compare_symbols.py BINARY [COUNT]

Prints how many addresses agree and some that do not, and fails below 99.9%.
"""

import json
import os
import random
import re
import subprocess
import sys

import calstream


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout


def build_id(binary):
    return re.search(rb"Build ID: (\w+)", output("readelf", "-n", binary))[1].decode()


def pick_addresses(binary, count):
    """Seeded, and spread evenly over the bytes of all functions."""
    identity = build_id(binary)
    debug = f"/usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug"
    listing = output("nm", "-S", "--defined-only", debug if os.path.exists(debug) else binary).decode()
    bounds = sorted({(int(a, 16), int(s, 16)) for a, s in re.findall(r"^(\w+) (\w+) [tTW] ", listing, re.M)})
    generator = random.Random(1)
    chosen = generator.choices(bounds, weights=[size for _, size in bounds], k=2 * count)
    return list(dict.fromkeys(start + generator.randrange(size) for start, size in chosen))[:count]


def stream_of(binary, addresses):
    """A run with one sample at each address. The locations have the ids 1, 2, 3 and so on."""
    part, status = calstream.Part(), os.stat(binary)
    run = part.row("runs", uuid=b"0123456789abcdef")
    metric = part.row("metrics", name="samples", unit="samples")
    thread = part.row("threads", process=part.row("processes", run=run, pid=1), tid=1)
    module = part.row("modules", kind=1, path=os.path.realpath(binary), identity=build_id(binary),
                      size=status.st_size, modified_unix_ns=status.st_mtime_ns)  # fmt: skip
    stacks = [part.row("stacks", location=part.row("locations", module=module, address=a)) for a in addresses]
    part.samples([(thread, stack, 1) for stack in stacks], [metric])
    return part.finish()


def cal_chains(binary, addresses):
    symbolized = output("cal-symbolize", input=stream_of(binary, addresses))
    tables = {}
    for row in json.loads(output("cal-report", "--view", "records", "--format", "json", input=symbolized))["records"]:
        fields = {name: text.strip('"') for name, text in re.findall(r'(\w+)=("[^"]*"|\S+)', row["fields"] or "")}
        tables.setdefault(row["record"], {})[str(row["id"])] = fields
    chains = {}
    for symbol in tables["symbols"].values():
        chain, frame = [], tables["frames"][symbol["frame"]]
        while frame:
            function = tables["functions"][frame["function"]]
            chain.append((function["linkage_name"] or function["name"], frame["file"], int(frame["line"])))
            frame = tables["frames"].get(frame["caller"])
        chains[int(tables["locations"][symbol["location"]]["address"], 16)] = chain
    return [chains[address] for address in addresses]


def llvm_chains(binary, addresses):
    request = "".join(f"{address:#x}\n" for address in addresses).encode()
    lines = output("llvm-symbolizer", "--obj", binary, "--no-demangle", "--output-style=JSON", input=request)
    return [[(f["FunctionName"], f["FileName"], f["Line"]) for f in json.loads(line)["Symbol"]] for line in lines.splitlines()]


def comparable(chain):
    """The outermost name is left out: of a function's aliases, each tool prefers its own."""
    places = [(os.path.normpath(file) if line else "", line) for _, file, line in chain]
    return places, [name for name, _, _ in chain[:-1]]


def differences(binary, addresses):
    """The addresses that differ, each with both chains; and all of llvm-symbolizer's chains."""
    ours, theirs = cal_chains(binary, addresses), llvm_chains(binary, addresses)
    return [row for row in zip(addresses, ours, theirs) if comparable(row[1]) != comparable(row[2])], theirs


def main(binary, count="5000"):
    addresses = pick_addresses(binary, int(count))
    different, theirs = differences(binary, addresses)
    with_lines = sum(chain[0][2] > 0 for chain in theirs)
    inlined = sum(len(chain) > 1 for chain in theirs)
    print(f"{len(addresses) - len(different)} of {len(addresses)} agree; {with_lines} have lines, {inlined} are inlined")
    for address, our_chain, their_chain in different[:4]:
        print(f"{address:#x}\n  cal:  {our_chain}\n  llvm: {their_chain}")
    return len(different) > len(addresses) / 1000 or with_lines < len(addresses) / 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
