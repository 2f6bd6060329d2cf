/* How far history has been sent to a destination that cannot be asked: a small file for each URL and daemon. */
#pragma once

#include "client/fleet/destination.h"

/* Gives 0 if nothing has been sent. */
int cursor_load(const Push *push, const Endpoint *endpoint, uint64_t *ret_end_ns, Error *error);
int cursor_save(const Push *push, const Endpoint *endpoint, uint64_t end_ns, Error *error);
