#include "daemon/instruments/events/listing.h"

#include <ctype.h>

#include "daemon/instruments/events/generic.h"
#include "daemon/instruments/events/spec.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

#define SLIPS_MAX ((size_t) 4)

typedef struct Visit {
        ListingVisitor *visit;
        void *userdata;
} Visit;

typedef struct Suggestion {
        const char *word;
        char *nearest;
        size_t distance;
} Suggestion;

const char *event_kind_name(EventKind kind) {
        static const char *const names[EVENT_KINDS] = { "hw", "sw", "cache", "pmu", "tracepoint" };

        return names[kind];
}

static void on_processor_event(void *userdata, const char *name, const char *description, bool of_core) {
        const Visit *to = userdata;

        to->visit(to->userdata, &(ListedEvent){ name, NULL, description, EVENT_PMU, of_core ? "cycles" : name });
}

static void visit_pmus(Inventory *inventory, Visit *to) {
        _cleanup_(names_deinit) Names pmus = inventory_pmus(inventory);

        ARRAY_FOREACH(pmu, &pmus) {
                _cleanup_(names_deinit) Names events = inventory_pmu_events(inventory, *pmu);

                ARRAY_FOREACH(event, &events) {
                        _cleanup_free_ char *name = string_format("%s/%s/", *pmu, *event);
                        _cleanup_free_ char *terms = inventory_read_pmu(inventory, *pmu, "events", *event);

                        to->visit(to->userdata, &(ListedEvent){ name, NULL, terms ?: "", EVENT_PMU, name });
                }
        }
        pfm_visit(&inventory->pfm, on_processor_event, to);
}

void listing_visit(Inventory *inventory, EventKind kind, ListingVisitor *visit, void *userdata) {
        static const uint32_t types[] = { PERF_TYPE_HARDWARE, PERF_TYPE_SOFTWARE, PERF_TYPE_HW_CACHE };
        _cleanup_(names_deinit) Names tracepoints =
                kind == EVENT_TRACEPOINT ? inventory_tracepoints(inventory) : (Names){};
        GenericEvent event;

        for (size_t i = 0; kind < ELEMENTSOF(types) && generic_event_at(i, &event); i++)
                if (event.type == types[kind])
                        visit(userdata, &(ListedEvent){ event.name, event.alias, event.description, kind, event.name });
        if (kind == EVENT_PMU)
                visit_pmus(inventory, &(Visit){ visit, userdata });
        ARRAY_FOREACH(name, &tracepoints)
                visit(userdata, &(ListedEvent){ *name, NULL, "", kind });
}

/* Levenshtein's, ignoring case; more than SLIPS_MAX if it is not worth working out. */
static size_t edit_distance(const char *a, const char *b) {
        size_t n_a = strlen(a), n_b = strlen(b), row[EVENT_NAME_MAX_BYTES];

        if (n_b >= ELEMENTSOF(row) || MAX(n_a, n_b) - MIN(n_a, n_b) > SLIPS_MAX)
                return SLIPS_MAX + 1;
        for (size_t j = 0; j <= n_b; j++)
                row[j] = j;
        for (size_t i = 0; i < n_a; i++) {
                size_t diagonal = EXCHANGE(row[0], i + 1);

                for (size_t j = 0; j < n_b; j++) {
                        size_t changed = diagonal + (tolower((unsigned char) a[i]) != tolower((unsigned char) b[j]));

                        diagonal = row[j + 1];
                        row[j + 1] = MIN(changed, MIN(diagonal, row[j]) + 1);
                }
        }
        return row[n_b];
}

/* A tracepoint is also found without its subsystem. */
static void consider(void *userdata, const ListedEvent *event) {
        Suggestion *best = userdata;
        const char *colon = strchr(event->name, ':'), *other = colon ? colon + 1 : event->alias ?: event->name;
        size_t distance = MIN(edit_distance(best->word, event->name), edit_distance(best->word, other));

        if (distance < best->distance) {
                free(EXCHANGE(best->nearest, string_copy(event->name)));
                best->distance = distance;
        }
}

char *listing_suggest(Inventory *inventory, const char *word) {
        Suggestion best = { word, .distance = MIN((strlen(word) + 1) / 3, SLIPS_MAX) + 1 };

        for (EventKind kind = 0; kind < EVENT_KINDS; kind++)
                listing_visit(inventory, kind, consider, &best);
        return best.nearest;
}
