"""Writes streams with chosen contents, so that the readers can be tested on exact answers."""

import ctypes
import hashlib

MARKER = b"\x5c\x2a\x4d\x18\x08\0\0\0calpart\n"
MAX_ROWS = 16384

# Each table's columns. A name that ends in "$" is a string.
TABLES = {
    "runs": "uuid$ host$ rank command$ measurement$ views$ start_unix_ns kernel$ processor$ cpu_count filters$",
    "metrics": "name$ unit$ nature privilege combine variant$",
    "labels": "name$ type",
    "modules": "kind path$ identity$ size modified_unix_ns",
    "locations": "module address extent",
    "stacks": "caller location",
    "processes": "run parent origin pid ppid executable$ command$ start_ns",
    "threads": "process tid name$ start_ns dropped_keys",
    "functions": "module name$ linkage_name$ file$ line address size",
    "frames": "caller function file$ line discriminator",
    "measures": "run metric period variation_ppm",
    "endings": "run wall_ns outcome code user_ns kernel_ns lost_samples lost_records throttles",
    "notes": "run kind text$",
    "exits": "process end_ns outcome code",
    "symbols": "location frame",
    "code": "function bytes$ address_bits",
    "sources": "module file$ hash",
    "gaps": "module kind reason$",
    "omissions": "run metric value",
    "totals": "run metric value",
    "formulas": "run name$ numerator$ denominator$ factor",
    "handlings": "process treatment",
}
SAMPLED, MEASURED, EXACT = 0, 1, 2

_zstd = ctypes.CDLL("libzstd.so.1")
_zstd.ZSTD_createCCtx.restype = ctypes.c_void_p
_zstd.ZSTD_compress2.restype = ctypes.c_size_t


def frame(content):
    out = ctypes.create_string_buffer(len(content) * 9 // 8 + 128)
    context = ctypes.c_void_p(_zstd.ZSTD_createCCtx())
    _zstd.ZSTD_CCtx_setParameter(context, 201, 1)  # ZSTD_c_checksumFlag
    size = _zstd.ZSTD_compress2(context, out, ctypes.c_size_t(len(out)), content, ctypes.c_size_t(len(content)))
    _zstd.ZSTD_freeCCtx(context)
    return out.raw[:size]


def varint(number):
    out = bytearray()
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes(out) + bytes([number])


def column(numbers):
    return varint(len(numbers) * 4) + b"".join(map(varint, numbers))


def record(kind, payload=b""):
    return varint(kind) + varint(len(payload)) + payload


def part_record(version=1):
    return record(2, b"calstream" + varint(version))


def table_type(name):
    return 10 + 2 * list(TABLES).index(name)


def as_bytes(text):
    return text if isinstance(text, bytes) else text.encode("utf-8", "surrogateescape")


class Part:
    """One part. Equal rows get one id, and rows are written before the next samples."""

    def __init__(self):
        self.ids = {name: {} for name in ["strings", *TABLES]}
        self.written = dict.fromkeys(self.ids, 0)
        self.frames = [MARKER]
        self.content = part_record()

    def string(self, text):
        strings = self.ids["strings"]
        return strings.setdefault(as_bytes(text), len(strings) + 1) if text else 0

    def row(self, table, **cells):
        names = TABLES[table].split()
        assert set(cells) <= {name.rstrip("$") for name in names}, cells
        row = tuple(self.string(cells.get(n[:-1], "")) if n[-1] == "$" else cells.get(n, 0) for n in names)
        return self.ids[table].setdefault(row, len(self.ids[table]) + 1)

    def write_rows(self):
        for table, ids in self.ids.items():
            rows = list(ids)[self.written[table] :]
            self.written[table] = len(ids)
            for start in range(0, len(rows), MAX_ROWS):
                some = rows[start : start + MAX_ROWS]
                if table == "strings":
                    self.content += record(8, varint(len(some)) + column(list(map(len, some))) + b"".join(some))
                else:
                    self.content += record(table_type(table), varint(len(some)) + b"".join(map(column, zip(*some))))

    def samples(self, rows, metrics, time_unit_ns=0, labels=()):
        """Each row is (thread, stack, [time,] values..., labels...)."""
        self.write_rows()
        for start in range(0, len(rows), MAX_ROWS):
            some = rows[start : start + MAX_ROWS]
            head = [len(some), time_unit_ns, len(metrics), *metrics, len(labels), *labels]
            self.content += record(6, b"".join(map(varint, head)) + b"".join(map(column, zip(*some))))

    def flush(self):
        self.write_rows()
        self.frames.append(frame(self.content))
        self.content = b""

    def finish(self):
        self.write_rows()
        self.content += record(4)
        self.flush()
        return b"".join(self.frames)


class Run(Part):
    """A symbolized run whose stacks are written as "main;work;libc.so.6`memcpy@copy.c:12".

    A frame is [MODULE`]FUNCTION[@FILE:LINE]; one that starts with "+" is inlined in the one before.
    """

    def __init__(self, seed, program="/bin/app", build="1", host="alpha", rank=None, period=1000000, privilege=0,
                 shift=0, directory="/src", status=0, exact=None, start=0):  # fmt: skip
        super().__init__()
        self.program, self.build, self.period, self.status = program, build, period, status
        self.shift, self.directory = shift, directory
        self.run = self.row(
            "runs", uuid=hashlib.md5(str(seed).encode()).digest(), host=host, rank=0 if rank is None else rank + 1,
            command=as_bytes(program) + b"\0", measurement="scgprof", kernel="6.1.0", processor="Test CPU",
            views="processes,executables,threads,modules,functions,paths", cpu_count=4,
            start_unix_ns=(1700000000 + start) * 10**9,
        )  # fmt: skip
        self.measured = None
        if exact:
            self.metrics = [self.row("metrics", name=exact, unit="events", nature=EXACT)]
        else:
            self.metrics = [
                self.row("metrics", name="cpu_ns", unit="ns", privilege=privilege),
                self.row("metrics", name="samples", unit="samples", privilege=privilege, variant="cpu_ns"),
            ]
            self.measured = self.row("metrics", name="cpu_ns", unit="ns", nature=MEASURED)
        for metric in filter(None, [*self.metrics, self.measured]):
            self.row("measures", run=self.run, metric=metric, period=period if metric == 1 and not exact else 0)
        self.root = self.process(100, program)
        self.main = self.thread(self.root, 100, program.rsplit("/", 1)[-1][:15])
        self.cpu_ns = {}
        self.ending = {"outcome": 1}
        self.time_us = 0

    def process(self, pid, executable, *arguments, parent=0, origin=None):
        command = b"".join(as_bytes(word) + b"\0" for word in (executable, *arguments))
        origin = (2 if parent else 0) if origin is None else origin
        ppid = list(self.ids["processes"])[parent - 1][3] if parent else 99
        return self.row("processes", run=self.run, parent=parent, origin=origin, pid=pid, ppid=ppid,
                        executable=executable, command=command)  # fmt: skip

    def thread(self, process, tid, name):
        return self.row("threads", process=process, tid=tid, name=name)

    def location(self, frames):
        name = frames[0].rpartition("`")[0]
        path = "/lib/" + name if name else self.program
        identity = hashlib.md5(as_bytes(name or self.build)).hexdigest()
        module = self.row("modules", kind=1, path=path, identity=identity, modified_unix_ns=0 if name else int(self.build))
        caller = 0
        for text in frames:
            function, _, place = text.lstrip("+").rpartition("`")[2].partition("@")
            file, _, line = (place or "app.c:11").partition(":")
            file, line = f"{self.directory}/{file}", int(line) + (0 if name else self.shift)
            start = int(hashlib.md5(as_bytes(function + place.partition(":")[0])).hexdigest()[:4], 16) << 16
            start = start if not caller else 0
            function = self.row(
                "functions", module=module, name=function, linkage_name=function, file=file, address=start,
                line=10 + (0 if name else self.shift), size=0 if caller else 1 << 16,
            )  # fmt: skip
            if not caller:
                address = start + int(hashlib.md5(as_bytes(str(frames))).hexdigest()[:4], 16)
            caller = self.row("frames", caller=caller, function=function, file=file, line=line)
        location = self.row("locations", module=module, address=address)
        self.row("symbols", location=location, frame=caller)
        return location

    def stack(self, text):
        groups = []
        for piece in text.split(";"):
            groups[-1].append(piece) if piece[0] == "+" and groups else groups.append([piece])
        stack = 0
        for group in groups:
            stack = self.row("stacks", caller=stack, location=0 if group == ["[truncated]"] else self.location(group))
        return stack

    def add(self, path, count, thread=None):
        thread, stack = thread or self.main, self.stack(path)
        if not self.measured:
            self.samples([(thread, stack, count)], self.metrics)
            return self
        step = self.period // 1000
        self.samples([(thread, stack, self.time_us + i * step, self.period, 1) for i in range(count)], self.metrics, 1000)
        self.time_us += count * step
        return self.spend(count * self.period, thread)

    def spend(self, cpu_ns, thread=None):
        """Adds measured time that has no samples."""
        self.cpu_ns[thread or self.main] = self.cpu_ns.get(thread or self.main, 0) + cpu_ns
        return self

    def finish(self):
        if self.cpu_ns:
            self.samples([(thread, 0, cpu_ns) for thread, cpu_ns in self.cpu_ns.items()], [self.measured])
        wall_ns = sum(self.cpu_ns.values())
        self.row("exits", process=self.root, end_ns=wall_ns, outcome=1, code=self.status)
        self.row("endings", run=self.run, wall_ns=wall_ns, code=self.status, **self.ending)
        return super().finish()

    def save(self, path):
        with open(path, "wb") as file:
            file.write(self.finish())
