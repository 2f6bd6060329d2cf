/* What follows -e, from the client's list to the daemon's codes. */
#include "client/source/event-list.h"
#include "daemon/instruments/events/spec.h"
#include "tests/unit/hybrid.h"

static Inventory inventory, without_pfm;

static void clean_up(void) {
        inventory_deinit(&without_pfm);
        hybrid_free(&inventory);
}

static unsigned hash_of(const char *name) {
        unsigned hash = 0;

        while (*name)
                hash = hash * 31 + (unsigned char) *name++;
        return hash;
}

/* Suggesting one of libpfm4's thousands of names takes a hundred times as long as the rest, so most inputs go without.
 */
static void check(const char *name) {
        Inventory *used = hash_of(name) % 64 == 0 ? &inventory : &without_pfm;
        EventSpec spec;
        Error error;

        if (event_spec_parse(used, name, &spec, &error) < 0)
                return;
        /* No spelling leads to a probe or the function tracer, nor to another PMU than the core's without saying so. */
        for (const EventCode *code = spec.codes; code < spec.codes + spec.n_codes; code++)
                if (code->type == PERF_TYPE_BREAKPOINT || code->type == 8 || (code->type >= 20 && !spec.is_shared) ||
                    (code->type == PERF_TYPE_TRACEPOINT && code->config[0] == 1))
                        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        _cleanup_free_ char *text = memory_copy(bytes, size);
        _cleanup_(event_list_deinit) EventList list = {};
        _cleanup_(packer_deinit) Packer params = {};
        Error error;

        if (!inventory.pmus_path) {
                setenv("LIBPFM_FORCE_PMU", "skl", true);
                inventory = without_pfm = hybrid_new();
                without_pfm.pfm.tried = true;
                atexit(clean_up);
        }
        check(text);
        if (event_list_add(&list, text, &error) < 0)
                return 0;
        for (size_t i = 0; i < MIN(list.n, (size_t) 4); i++)
                check(list.items[i].name);
        pack_map_begin(&params);
        event_list_encode(&list, 0, size % 2, &params);
        pack_map_end(&params);
        return 0;
}
