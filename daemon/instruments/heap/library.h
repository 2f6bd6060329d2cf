/* The file of the preloaded library. The daemon holds its bytes, so it runs from anywhere and probes no other file. */
#pragma once

#include <stdint.h>

#include "proto/base/error.h"

/* The 16 bytes before the marker. */
#define HEAP_MARKER_LABEL "cpuprof's marker"

typedef struct HeapLibrary {
        char *path; /* NULL until it is there */
        int fd;
} HeapLibrary;

/* Finds the installed file, or else writes one beside the socket. That one stays, as processes may still start with it.
 */
int heap_library_provide(HeapLibrary *library, const char *socket_path, Error *error);
void heap_library_deinit(HeapLibrary *library);
uint64_t heap_library_marker_offset(void);
