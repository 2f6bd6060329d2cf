/* cpuprof doctor --symbols: why frames have no name and stacks no root, by share of the samples, each with its fix. */
#pragma once

#include "client/source/source.h"

/* Returns the exit status. */
int doctor_symbols(Source *source, const Endpoint *endpoint, bool as_json);
