"""Profiles with known contents, written from docs/protocol.md and docs/formats.md alone."""

import ctypes
import re
import struct

import msgpack

SECOND = 10**9
START = 1772359200  # 2026-03-01 10:00 UTC
HZ = 100

INFO, PROFILE, END, MEMORY = 1, 2, 3, 4
INTERPRETED = 3
HEADER = b"CPUPROF\n" + struct.pack("<I", 1)

_xxhash, _zstd = ctypes.CDLL("libxxhash.so.0"), ctypes.CDLL("libzstd.so.1")
_xxhash.XXH32.restype = ctypes.c_uint32
_zstd.ZSTD_compress.restype = ctypes.c_size_t


def checksum(data):
    return _xxhash.XXH32(data, ctypes.c_size_t(len(data)), 0)


def decompress(frames):
    room = ctypes.create_string_buffer(1 << 24)
    size = _zstd.ZSTD_decompress(room, ctypes.c_size_t(len(room)), frames, ctypes.c_size_t(len(frames)))
    assert size > 0
    return room[:size]


def compress(data):
    room = ctypes.create_string_buffer(len(data) + 1024)
    size = _zstd.ZSTD_compress(room, ctypes.c_size_t(len(room)), data, ctypes.c_size_t(len(data)), 1)
    return room.raw[:size]


def part(kind, content=b"", claimed_size=None):
    payload = compress(content) if content else b""
    header = struct.pack("<4I", kind, len(payload), claimed_size or len(content), checksum(payload))
    return header + struct.pack("<I", checksum(header)) + payload


class Synthetic:
    """Some seconds of one machine, sampled at 100 Hz."""

    def __init__(self, seconds=range(10), detail=("cpu", "time", "lines", "addresses"), **span):
        self.header = {"host": "db1", "start_ns": (START + seconds[0]) * SECOND,
                       "end_ns": (START + seconds[-1] + 1) * SECOND, "detail": list(detail)}
        self.interned = {"strings": {"": 0}, "stacks": {(): 0}}
        self.entries = {"samples": [], "cpus": [], "spans": []}
        for second in seconds:
            start = (START + second) * SECOND
            self.entries["spans"].append({"start_ns": start, "end_ns": start + SECOND, "covered_ns": SECOND, **span})

    def intern(self, table, item):
        positions = self.interned.setdefault(table, {(): 0})
        return positions.setdefault(item, len(positions))

    def row(self, table, **cells):
        return self.intern(table, tuple((name, cell if isinstance(cell, int) else self.intern("strings", cell))
                                        for name, cell in cells.items()))

    def stack(self, names, module, kind):
        """`names` are outermost first. "libc.so.6!read" names a module, and "app+0x10" has no symbol.

        "total=Cart.total" has a qualified name, and "?main" is inferred. "cart.py!total" is interpreted.
        """
        frames = []
        for depth, name in enumerate(reversed(names)):
            file, name = name.split("!") if isinstance(name, str) and "!" in name else (module, name)
            place = self.row("modules", name=file, path="" if kind else f"/bin/{file}",
                             kind=INTERPRETED if file.endswith(".py") else kind)
            unnamed = isinstance(name, str) and "+0x" in name
            inferred = qualified = ""
            if isinstance(name, str) and (parts := re.fullmatch(r"(\??)(\w+)(?:=(.+))?", name)):
                inferred, name, qualified = parts.groups("")
            symbol = self.row("symbols", name=name, module=place, unnamed="no-symbols" if unnamed else "",
                              offset=0 if kind else 0x1000, address=0 if kind else 0x401000,
                              qualified=qualified, start_line=0 if kind else 7)
            frames.append(self.row("frames", symbol=symbol, file="" if kind or unnamed else "app.c",
                                   line=0 if kind else 10 + depth, offset=0x10 if kind else 0x1010,
                                   inferred=len(inferred)))
        return self.intern("stacks", tuple(frames))

    def event(self, name="cpu-clock"):
        if name == "cpu-clock":
            return self.row("events", name=name, unit="nanoseconds", frequency=HZ, period=0), SECOND // HZ
        return self.row("events", name=name, unit="bytes", frequency=0, period=1,
                        is_gauge=int(name in ("memory", "heap-live"))), 4096

    def process(self, name, pid, ppid, uid, unit):
        return self.row("processes", pid=pid, ppid=ppid, uid=uid, name=name, cmdline=f"{name} -x", unit=unit,
                        cgroup=f"/system.slice/{unit}" if unit else "/")

    def add(self, count, user=(), kernel=(), *, second=0, cpu=0, process="app", pid=100, tid=None, comm=None, uid=0,
            ppid=1, unit="", cut="", event="cpu-clock"):
        owner = self.process(process, pid, ppid, uid, unit)
        event, value = self.event(event)
        start = (START + second) * SECOND
        sample = {"event": event, "cpu": cpu, "count": 1, "value": value, "cut": self.intern("strings", cut),
                  "thread": self.row("threads", process=owner, tid=tid or pid, comm=process if comm is None else comm),
                  "user_stack": self.stack(user, process, 0), "kernel_stack": self.stack(kernel, "[kernel]", 1)}
        for _ in range(count):
            self.entries["samples"].append({"time_ns": start + 1000 * len(self.entries["samples"]), **sample})
        self.entries["cpus"].append({"time_ns": start, "event": event, "cpu": cpu, "idle": 0,
                                     "user": 0 if kernel else count, "kernel": count if kernel else 0})
        return self

    def total(self, second, process="app", pid=100, ppid=1, uid=0, unit="", cgroup="", **figures):
        """A row of `process_totals`."""
        self.entries.setdefault("process_totals", []).append({
            "time_ns": (START + second) * SECOND, "process": self.process(process, pid, ppid, uid, unit),
            "cgroup": self.intern("strings", cgroup), "limit_millicores": 0, "throttled_ns": 0, "forks": 0, **figures})
        return self

    def idle(self, count, second=0, cpu=0):
        self.entries["cpus"].append({"time_ns": (START + second) * SECOND, "event": self.event()[0], "cpu": cpu,
                                     "idle": count, "user": 0, "kernel": 0})
        return self

    def message(self):
        message = {**self.header, "strings": list(self.interned["strings"]), "stacks": list(self.interned["stacks"])}
        tables = {name: [dict(row) for row in rows] for name, rows in self.interned.items() if name not in message}
        for name, rows in {**tables, **self.entries}.items():
            columns = list(rows[-1]) if rows else []
            message[name] = {"columns": columns, "rows": [[row.get(column, 0) for column in columns] for row in rows]}
        return message

    def part(self):
        return part(PROFILE, msgpack.packb(self.message()))

    def save(self, path):
        path.write_bytes(HEADER + self.part() + part(END))
        return path


def shop():
    """Ten seconds with 1,000 busy samples: one core."""
    profile = Synthetic(load_ns=3 * SECOND, pressure_io_ns=SECOND // 4)
    database = {"process": "postgres", "pid": 200, "uid": 61001, "unit": "postgresql.service", "cpu": 1}
    profile.add(400, ["main", "serve", "parse"], second=1)
    profile.add(100, ["main", "load", "parse"], second=2, tid=101, comm="loader")
    profile.add(150, ["main", "walk", "walk", "walk"], second=2)
    profile.add(50, ["main", "serve", "libc.so.6!read"], ["do_syscall_64", "vfs_read"], second=7)
    profile.add(200, ["main", "sort"], second=8, **database)
    profile.add(100, ["postgres+0x7a0"], second=9, cut="stack-too-large", **database)
    return profile.idle(1000, cpu=1)


def many_stacks(n, depth):
    """`n` different stacks of one sample each, which branch tenfold at each of their first frames."""
    profile = Synthetic(detail=()).add(1, ["main"])
    sample = profile.entries["samples"].pop()
    frames = [next(reversed(profile.interned["stacks"]))[0] for i in range(1000)
              if profile.stack([f"function_{i}"], "app", 0)]
    for i in range(n):
        names = [(i // 10**level % 10 + 10 * level) if 10**level < n else i * level % 1000 for level in range(depth)]
        stack = profile.intern("stacks", tuple(frames[name] for name in reversed(names)))
        profile.entries["samples"].append({**sample, "user_stack": stack})
    return profile
