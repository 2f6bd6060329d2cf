/* The file of the preloaded library. The daemon also holds its bytes, so that it runs where nothing is installed. */
#pragma once

#include <stdint.h>

#include "proto/base/error.h"

/* The 16 bytes before the marker. */
#define HEAP_MARKER_LABEL "cpuprof's marker"

typedef struct HeapLibrary {
        char *path; /* NULL until it is there */
        int fd;     /* its number stays when the file is replaced */
        uint64_t marker_offset;
} HeapLibrary;

/* Finds the installed file, or else writes one beside the socket. That stays, as processes may still start with it. */
int heap_library_provide(HeapLibrary *library, const char *socket_path, Error *error);
void heap_library_deinit(HeapLibrary *library);
