/* Between the collector's two files. */
#pragma once

#include "daemon/collect/collector.h"

/* Does nothing while a round is paused. */
void collector_run_round(void *userdata);
/* Side-band records were missed. */
void collector_doubt(Collector *collector);

/* The sampler's reader, and the resolver's hook. */
int collector_take_record(void *userdata, void *record, size_t size_bytes);
void collector_take_unwound(void *userdata, const Unwound *unwound);
