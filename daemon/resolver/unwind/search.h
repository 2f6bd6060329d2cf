/* The last resort for a stack that was cut: where no step fits, look through the frame for a return address. */
#pragma once

#include "daemon/resolver/unwind/unwind.h"

/* Walks the whole stack, and checks every step. Unless it reaches a root, the trace is to be thrown away. */
bool search_stack(Walk *walk, Trace *trace);
