/* The .dwo files, or the .dwp package, that hold the units of a binary built with -gsplit-dwarf. The resolver cannot
 * open them, so it lists those that it wants, and the daemon answers one at a time. */
#pragma once

#include "daemon/resolver/elf/image.h"
#include "proto/base/queue.h"
#include "proto/base/table.h"

typedef struct SplitFile {
        Image *image; /* NULL if it is not to be had, or not yet */
        char *wanted_path;
} SplitFile;

typedef struct SplitFiles {
        Image *package;
        Table by_unit; /* a unit's ID → SplitFile */
        QUEUE(uint64_t) wanted;
} SplitFiles;

void split_files_init(SplitFiles *files);
void split_files_deinit(SplitFiles *files);

/* 1, 0 if there is no such file, or -EAGAIN until the daemon has answered. `folder` may be NULL. */
int split_files_find(SplitFiles *files, uint64_t unit_id, const char *folder, const char *name,
                     const Image **ret_image);
/* Its name is empty if none is. */
Link split_files_wanted(const SplitFiles *files);
/* Takes the image, and returns whether it holds the wanted unit. NULL gives that unit up. */
bool split_files_attach(SplitFiles *files, Image *image);
