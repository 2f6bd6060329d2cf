/* What probes on an allocator cost. That depends on the machine: a hypervisor can make it ten times as much. */
#pragma once

#include "daemon/instruments/heap/uprobes.h"

/* Times the probes that an allocation and its free pass, on a function of the daemon's own. 0 if it cannot. */
uint64_t calibration_measure_ns(UprobeProgram program);
