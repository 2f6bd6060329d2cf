/* Which slices history holds. All that is known here is in the files' names and sizes.
 *
 * The finest slices are numbered as they are written, and a coarser one is the sum of a run of them. Which slice stands
 * for which is decided by these numbers and never by time, so no step of the clock can count a sample twice. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/array.h"

#define LEVELS 5
#define SLICE_NAME_MAX_BYTES 112
/* A slice of the finest level has a span for each of these. Any other, or one from an earlier release, is one span. */
#define SLICE_STEP_NS UINT64_C(1000000000)

typedef struct Level {
        const char *name;
        uint64_t length_ns; /* a slice lies between two multiples of this */
        uint64_t keep_ns;   /* after this, only the next level holds its samples */
        size_t max_bytes;   /* stacks are thinned until a slice is this small */
        size_t max_rows, max_processes;
} Level;

extern const Level slice_levels[LEVELS];

typedef enum SliceState {
        SLICE_SOUND,
        SLICE_DAMAGED,
        SLICE_GONE, /* it expired after this copy of the catalog was made */
} SliceState;

typedef struct SliceFile {
        unsigned level;
        SliceState state;
        uint64_t first, last; /* the numbers of the finest slices that it sums */
        uint64_t start_ns, end_ns;
        uint64_t size_bytes; /* in whole blocks */
} SliceFile;

typedef ARRAY(SliceFile) SliceFiles;

/* All zeroes is an empty one. */
typedef struct Catalog {
        SliceFiles levels[LEVELS]; /* by number */
} Catalog;

typedef struct CatalogSummary {
        uint64_t start_ns, end_ns; /* both 0 if it is empty */
        uint64_t size_bytes;
        uint64_t last; /* the highest number */
        size_t n_slices, n_damaged;
} CatalogSummary;

#define CATALOG_FOREACH(slice, catalog)                                                                \
        for (const SliceFiles *list_ = (catalog)->levels; list_ < (catalog)->levels + LEVELS; list_++) \
                ARRAY_FOREACH(slice, list_)

const char *slice_name(const SliceFile *slice, char buffer[static SLICE_NAME_MAX_BYTES]);
/* False for a name that slice_name() would not write. */
bool slice_from_name(const char *name, SliceFile *ret);

static inline bool slice_overlaps(const SliceFile *slice, uint64_t since_ns, uint64_t until_ns) {
        return slice->end_ns > since_ns && slice->start_ns < until_ns;
}

void catalog_deinit(Catalog *catalog);
void catalog_copy(Catalog *to, const Catalog *from);
void catalog_add(Catalog *catalog, const SliceFile *slice);
/* Takes over the damage that was found with another copy. */
void catalog_note_damage(Catalog *catalog, const Catalog *other);
CatalogSummary catalog_summarize(const Catalog *catalog);

/* The position of the level's first slice that ends with this number or a later one. */
size_t catalog_seek(const Catalog *catalog, unsigned level, uint64_t number);
/* The level's slice that holds this number, or NULL. */
SliceFile *catalog_find(const Catalog *catalog, unsigned level, uint64_t number);
/* Whether the slices that it was made from are still there. They leave oldest first. */
bool catalog_has_finer(const Catalog *catalog, const SliceFile *slice);
/* Whether a sound slice of a coarser level holds its samples too. */
bool catalog_has_coarser(const Catalog *catalog, const SliceFile *slice);
