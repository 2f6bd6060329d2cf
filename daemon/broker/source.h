/* Where one mapping's bytes come from, and the File that this turns out to be once a sample makes it matter. A fork's
 * mappings share their sources with its parent's. */
#pragma once

#include "daemon/broker/file.h"

typedef struct Source {
        Resolver *resolver;
        unsigned n_references;
        Origin origin;
        uint32_t path; /* in Files.paths */
        bool is_vdso;
        bool is_program; /* the process's own, which is never unmapped */
        bool opening;
        uint64_t n_retries; /* when it was bound */
        File *file;
} Source;

Source *source_new(Resolver *resolver, const MapEvent *event);
Source *source_ref(Source *source);
void source_unref(Source *source);
DEFINE_CLEANUP(Source *, source_unref)

/* Starts to open it, through the process that `sampled` gives. Returns true once it has a file that is open in the
 * child, or one that never will be. */
bool source_prepare(Source *source, const Origin *sampled);
