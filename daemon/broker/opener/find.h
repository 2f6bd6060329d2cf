/* Finding each kind of file for a request. Any of these may block for ever. */
#pragma once

#include "daemon/broker/opener/path.h"
#include "daemon/broker/opener/roots.h"
#include "proto/model/reason.h"

typedef struct Search {
        Roots *roots;
        const OpenRequest *request;
        const char *text; /* what follows the request */
        size_t text_size;
        Found found;
        const char *candidate; /* the one that was found */
        OpenResult result;
} Search;

bool request_knows(const OpenRequest *request, FileIdentity identity);

Reason find_mapped_file(Search *search);
Reason find_vdso(Search *search);
Reason find_debug_file(Search *search);
Reason find_perf_map(Search *search);
