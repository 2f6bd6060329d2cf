"""Limits that Linux 5.15 and 6.1 put on a chain of BPF calls, and that newer kernels do not check in the same way."""

import re
import struct

from stacks import tool

FRAMES_MAX = 8
STACK_MAX_BYTES = 512
FRAME_ALIGNMENT = 32
FRAME_POINTER = 10
MOVE, ADD = 0xbf, 0x07


def stack_bytes(code):
    """The lowest address that is taken from the frame pointer: in a load, a store, or a copy with a number added."""
    lowest, copies = -1, set()
    for opcode, registers, offset, number in struct.iter_unpack("<BBhi", code):
        source, destination = divmod(registers, 16)
        if opcode & 7 in (1, 2, 3) and FRAME_POINTER in (source, destination):
            lowest = min(lowest, offset)
        elif opcode == MOVE and source == FRAME_POINTER:
            copies.add(destination)
        elif opcode == ADD and destination in copies:
            copies.remove(destination)
            lowest = min(lowest, number)
    return -(lowest // FRAME_ALIGNMENT) * FRAME_ALIGNMENT


def read_functions(path):
    """Each one's bytes of stack, and the global functions that it calls."""
    data = path.read_bytes()
    sections = re.findall(r"\[ *(\d+)\] (\S+) +PROGBITS +\w+ (\w+)", tool("readelf", "-SW", path))
    sections = {index: (name, int(offset, 16)) for index, name, offset in sections}
    relocations = dict(re.findall(r"section '\.rel(\S+)'(.*?)(?:\n\n|$)", tool("readelf", "-rW", path), re.S))
    functions = {}
    symbols = re.findall(r": (\w+) +(\d+) FUNC +\w+ +\w+ +(\d+) (\w+)", tool("readelf", "-sW", path))
    for start, size, index, name in symbols:
        (section, offset), start = sections[index], int(start, 16)
        calls = re.findall(r"^(\w+) +\w+ R_BPF_(?:64_32|INSN_DISP32) +\w+ (\w+)", relocations.get(section, ""), re.M)
        functions[name] = (stack_bytes(data[offset + start:][:int(size)]),
                           {callee for at, callee in calls if 0 <= int(at, 16) - start < int(size)})
    return functions


def chains(functions, name):
    return [[name, *rest] for callee in functions[name][1] for rest in chains(functions, callee)] or [[name]]


def test_every_chain_of_calls_fits_an_old_kernel(build):
    n_deepest = 0
    for path in build.glob("bpf/*.debug.o"):
        functions = read_functions(path)
        for chain in (chain for name in functions for chain in chains(functions, name)):
            sizes = [functions[name][0] for name in chain]
            assert len(chain) <= FRAMES_MAX and sum(sizes) <= STACK_MAX_BYTES, (path.name, chain, sizes)
            n_deepest = max(n_deepest, len(chain))
    assert n_deepest >= 4
