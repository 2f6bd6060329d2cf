/* From a place to the rows of a profile, on any thread. */
#pragma once

#include "daemon/broker/resolver.h"

#define PLACE_FRAMES_MAX 32

/* A snapshot of the places and the names that they have now. It is made and freed on the event loop. */
typedef struct PlaceNames PlaceNames;
typedef ARRAY(PlaceId) PlaceIds;

/* One that `borrows` copies little, and holds only until the event loop goes on. */
PlaceNames *place_names_new(Resolver *resolver, bool borrows);
void place_names_free(PlaceNames *names);

/* A place that has the same frames where addresses are not wanted, as most in one function do: the first that was asked
 * about, or this one. `firsts` remembers them. */
PlaceId place_find_alike(const PlaceNames *names, PlaceId id, PlaceIds *firsts);

/* Adds the place's frames to `profile`, with its detail: inlined functions first, then the one that holds them. Returns
 * how many, at least 1. `modules` remembers, from a pointer to a ModuleId, the files that this profile already has. */
size_t place_export(const PlaceNames *names, PlaceId id, Profile *profile, Table *modules,
                    FrameId ret_frames[PLACE_FRAMES_MAX]);
