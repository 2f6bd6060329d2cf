/* A heap profile by process and stack, as text or JSON. */
#pragma once

#include "client/analysis/warnings.h"

typedef struct HeapPrint {
        const Profile *profile;
        const Warnings *warnings;
        const char *subject;
        uint64_t max_stacks, max_frames;
        bool by_allocated;
} HeapPrint;

void heap_print_text(const HeapPrint *print, FILE *file);
void heap_print_json(const HeapPrint *print, FILE *file);
