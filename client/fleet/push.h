/* Sends the daemon's history to a destination, period by period. History is the only buffer: after a failure the loop
 * waits, and goes on from where the destination has got to. */
#pragma once

#include "client/fleet/destination.h"

/* Returns only with `once`, or if the settings cannot work. */
int push_run(Push *push, const Endpoint *endpoint, Error *error);
