#include "daemon/keep/history/catalog.h"

#include <inttypes.h>

#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/search.h"
#include "proto/base/text.h"

#define MINUTE_NS (60 * NS_PER_SEC)
#define HOUR_NS (60 * MINUTE_NS)
#define DAY_NS (24 * HOUR_NS)

/* With every slice at its largest, a week is just under the default limit on size. */
const Level slice_levels[LEVELS] = {
        { "10s", 10 * NS_PER_SEC, HOUR_NS, 192 * KIB, 4096, 1024 },
        { "1m", MINUTE_NS, 30 * HOUR_NS, 112 * KIB, 2048, 256 },
        { "10m", 10 * MINUTE_NS, 8 * DAY_NS, 160 * KIB, 3072, 256 },
        { "1h", HOUR_NS, 90 * DAY_NS, 256 * KIB, 4096, 512 },
        { "6h", 6 * HOUR_NS, UINT64_MAX, 384 * KIB, 4096, 512 },
};

const char *slice_name(const SliceFile *slice, char buffer[static SLICE_NAME_MAX_BYTES]) {
        snprintf(buffer, SLICE_NAME_MAX_BYTES, "%s-%010" PRIu64 "-%010" PRIu64 "-%" PRIu64 "-%" PRIu64 ".slice",
                 slice_levels[slice->level].name, slice->first, slice->last, slice->start_ns, slice->end_ns);
        return buffer;
}

bool slice_from_name(const char *name, SliceFile *ret) {
        char written[SLICE_NAME_MAX_BYTES];

        for (unsigned level = 0; level < LEVELS; level++) {
                const char *rest = text_after(name, slice_levels[level].name);

                *ret = (SliceFile){ .level = level };
                if (rest && sscanf(rest, "-%19" SCNu64 "-%19" SCNu64 "-%19" SCNu64 "-%19" SCNu64, &ret->first,
                                   &ret->last, &ret->start_ns, &ret->end_ns) == 4)
                        return strcmp(name, slice_name(ret, written)) == 0 && ret->first > 0 &&
                               ret->first <= ret->last && ret->start_ns < ret->end_ns;
        }
        return false;
}

void catalog_deinit(Catalog *catalog) {
        for (unsigned level = 0; level < LEVELS; level++)
                array_deinit(&catalog->levels[level]);
}

void catalog_copy(Catalog *to, const Catalog *from) {
        for (unsigned level = 0; level < LEVELS; level++) {
                to->levels[level].n = 0;
                array_append(&to->levels[level], from->levels[level].items, from->levels[level].n);
        }
}

size_t catalog_seek(const Catalog *catalog, unsigned level, uint64_t number) {
        const SliceFiles *slices = &catalog->levels[level];

        return COUNT_WHILE(i, slices->n, slices->items[i].last < number);
}

void catalog_add(Catalog *catalog, const SliceFile *slice) {
        array_insert(&catalog->levels[slice->level], catalog_seek(catalog, slice->level, slice->last), *slice);
}

SliceFile *catalog_find(const Catalog *catalog, unsigned level, uint64_t number) {
        const SliceFiles *slices = &catalog->levels[level];
        size_t at = catalog_seek(catalog, level, number);

        return at < slices->n && slices->items[at].first <= number ? &slices->items[at] : NULL;
}

void catalog_note_damage(Catalog *catalog, const Catalog *other) {
        CATALOG_FOREACH(theirs, other) {
                SliceFile *ours =
                        theirs->state == SLICE_DAMAGED ? catalog_find(catalog, theirs->level, theirs->last) : NULL;

                if (ours)
                        ours->state = SLICE_DAMAGED;
        }
}

CatalogSummary catalog_summarize(const Catalog *catalog) {
        CatalogSummary summary = {};

        CATALOG_FOREACH(slice, catalog) {
                summary.start_ns = summary.n_slices++ ? MIN(summary.start_ns, slice->start_ns) : slice->start_ns;
                summary.end_ns = MAX(summary.end_ns, slice->end_ns);
                summary.last = MAX(summary.last, slice->last);
                summary.size_bytes += slice->size_bytes;
                summary.n_damaged += slice->state == SLICE_DAMAGED;
        }
        return summary;
}

bool catalog_has_finer(const Catalog *catalog, const SliceFile *slice) {
        const SliceFile *finer = slice->level > 0 ? catalog_find(catalog, slice->level - 1, slice->first) : NULL;

        return finer && finer->state != SLICE_GONE;
}

bool catalog_has_coarser(const Catalog *catalog, const SliceFile *slice) {
        for (unsigned level = slice->level + 1; level < LEVELS; level++) {
                const SliceFile *coarser = catalog_find(catalog, level, slice->last);

                if (coarser && coarser->state == SLICE_SOUND)
                        return true;
        }
        return false;
}
