/* CPython: python-binary.c detects it, python-lines.c reads its line tables, and python.c merges the frames that
 * bpf/runtimes/python.h has copied with the native ones. */
#pragma once

#include "bpf/runtimes/python-payload.h"
#include "daemon/resolver/runtimes/runtime.h"

/* The version of a file whose frames cannot be read. Its state is then a string that says which Python it is. */
#define PYTHON_UNSUPPORTED UINT32_MAX

/* Finds the interpreter, in a program or in libpython, by the symbols that it exports even when stripped. */
bool python_detect(const Image *image, RuntimeFile *file);
/* The line of the instruction at this byte of a code object; 0 if it has none, or lies past what was copied. */
uint32_t python_line(uint32_t minor, Cursor table, uint32_t first_line, uint32_t instruction);
