/* Where a command's profile comes from, and which part of it: the selection options that every reader shares. */
#pragma once

#include "client/options.h"
#include "proto/profile.h"
#include "proto/query.h"

/* All zeroes is the whole live window. Before loading, the command sets the query's detail and step. */
typedef struct Source {
        const char *input; /* -i FILE, or NULL for the daemon */
        Query query;
        bool strict;
} Source;

void source_deinit(Source *source);
OptionGroup source_options(Source *source);

int source_load(const Source *source, const Endpoint *endpoint, Profile **ret_profile, Error *error);
