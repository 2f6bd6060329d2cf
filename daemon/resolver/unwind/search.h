/* The last resort, where neither tables nor instructions give a frame's size. */
#pragma once

#include "daemon/resolver/unwind/walk.h"

/* Moves to the caller's frame, by the frame pointer or by looking through the frame for a return address; or returns
 * false and leaves the registers alone. */
bool search_caller(Walk *walk);
