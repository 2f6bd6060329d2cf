/* Merges the Python frames that bpf/runtimes/python.h copied with the native ones. */
#pragma once

#include "daemon/resolver/unwind.h"

/* The frames of each call of the interpreter go just inside that call's native frame. If there are such calls and no
 * frames for them, one frame outside them tells why. `machine->interpreter` may hold anything. */
void python_merge(const Machine *machine, Trace *trace);
