"""Prints, for each code object of some large modules, its first line, its line table, and the line that this Python
itself gives the first and last instruction of each range."""

import argparse
import dis
import json
import sys
import typing

FAR_APART = "def f(x):\n x = 1" + "\n" * 5000 + " while x:" + "\n" * 300 + "  x = [" + "x," * 400 + "]\n return x"


def ranges(code):
    if sys.version_info >= (3, 10):
        return code.co_lines()
    starts = [*dis.findlinestarts(code), (len(code.co_code), None)]
    return [(start, end, line) for (start, line), (end, _) in zip(starts, starts[1:])]


def describe(code):
    table = code.co_linetable if sys.version_info >= (3, 10) else code.co_lnotab
    lines = [(at, line or 0) for start, end, line in ranges(code) if start < end for at in (start, end - 2)]
    yield code.co_firstlineno, table.hex(), lines
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            yield from describe(constant)


sources = [FAR_APART, *(open(module.__file__).read() for module in (argparse, typing))]
json.dump([found for source in sources for found in describe(compile(source, "", "exec"))], sys.stdout)
