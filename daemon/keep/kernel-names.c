#include "daemon/keep/kernel-names.h"

#include "proto/base/search.h"
#include "proto/base/text.h"

#define MODULE_NAME_MAX_BYTES 64

typedef struct KernelSymbol {
        uint32_t size;
        uint32_t name_offset;
        char text[MODULE_NAME_MAX_BYTES + KERNEL_NAME_MAX_BYTES]; /* the module, or "", then the name; cut after it */
} KernelSymbol;

void kernel_names_deinit(KernelNames *names) {
        pool_deinit(&names->symbols);
        array_deinit(&names->ranges);
}

/* The first range that ends after `address`. */
static size_t range_search(const KernelNames *names, uint64_t address) {
        return COUNT_WHILE(i, names->ranges.n, names->ranges.items[i].start + names->ranges.items[i].size <= address);
}

/* Returns where a range that starts at `start` now belongs. */
static size_t ranges_remove(KernelNames *names, uint64_t start, uint32_t size) {
        size_t at = range_search(names, start);

        while (at < names->ranges.n && names->ranges.items[at].start < start + size) {
                pool_unref(&names->symbols, names->ranges.items[at].symbol);
                array_remove(&names->ranges, at, 1);
        }
        return at;
}

static uint32_t symbol_add(KernelNames *names, const char *module, const char *name, int name_length, uint32_t size) {
        KernelSymbol symbol = { .size = size };

        symbol.name_offset = (uint32_t) sprintf(symbol.text, "%.*s", MODULE_NAME_MAX_BYTES - 1, module) + 1;
        int n = sprintf(symbol.text + symbol.name_offset, "%.*s", MIN(name_length, KERNEL_NAME_MAX_BYTES - 1), name);
        return pool_add(&names->symbols, &symbol, offsetof(KernelSymbol, text) + symbol.name_offset + (size_t) n);
}

/* Adds the function that holds `address` at position `at`, cut to fit between its neighbours. */
static bool range_learn(KernelNames *names, size_t at, uint64_t address) {
        const char *text = names->lookup(names->userdata, address), *plus = strrchr(text, '+');
        char *rest;

        if (!plus)
                return false;

        uint64_t offset = strtoull(plus + 1, &rest, 16), size = *rest == '/' ? strtoull(rest + 1, &rest, 16) : 0;
        uint64_t start = address - offset, end = start + size;
        const KernelRange *before = at > 0 ? &names->ranges.items[at - 1] : NULL;
        if (offset >= size || size > UINT32_MAX || (before && before->start + before->size > start))
                return false;
        if (at < names->ranges.n)
                end = MIN(end, names->ranges.items[at].start);

        const char *module = *rest ? rest + 1 : text_after(text, "bpf_prog_") ? "[bpf]" : "";
        /* Of a function's aliases the kernel may print the one that its early boot code links to. */
        const char *name = text_after(text, "__pi_") ?: text;
        uint32_t symbol = symbol_add(names, module, name, (int) (plus - name), (uint32_t) size);
        array_insert(&names->ranges, at, ((KernelRange){ start, (uint32_t) (end - start), symbol }));
        return true;
}

static KernelFrame frame_at(KernelNames *names, uint64_t address) {
        size_t at = range_search(names, address);

        if ((at == names->ranges.n || names->ranges.items[at].start > address) && !range_learn(names, at, address))
                return (KernelFrame){};
        return (KernelFrame){ names->ranges.items[at].symbol, (uint32_t) (address - names->ranges.items[at].start) };
}

/* The frame outside one of these was interrupted, and did not call. */
static bool is_trap_entry(const KernelNames *names, KernelFrame frame) {
        const KernelSymbol *symbol = pool_get(&names->symbols, frame.symbol);
        const char *name = symbol->text + symbol->name_offset, *kind = text_after(name, "el1h_64_");

        return text_after(name, "asm_") || (kind && (strcmp(kind, "irq") == 0 || strcmp(kind, "sync") == 0));
}

void kernel_names_resolve(KernelNames *names, const __u64 *addresses, size_t n, KernelFrame *ret_frames) {
        /* A return address lies after its call, which may be the last instruction of the function. */
        for (size_t i = 0; i < n; i++)
                ret_frames[i] = frame_at(names, addresses[i] - (i > 0 && !is_trap_entry(names, ret_frames[i - 1])));
}

void kernel_names_announce(KernelNames *names, uint64_t start, uint32_t size, const char *name) {
        size_t at = ranges_remove(names, start, size);

        if (name && size > 0)
                array_insert(
                        &names->ranges, at,
                        ((KernelRange){ start, size, symbol_add(names, "[bpf]", name, (int) strlen(name), size) }));
}

void kernel_names_forget(KernelNames *names, bool generated_too) {
        size_t n_kept = 0;

        ARRAY_FOREACH(range, &names->ranges) {
                const KernelSymbol *symbol = pool_get(&names->symbols, range->symbol);

                if (*symbol->text && (generated_too || strcmp(symbol->text, "[bpf]") != 0))
                        pool_unref(&names->symbols, range->symbol);
                else
                        names->ranges.items[n_kept++] = *range;
        }
        names->ranges.n = n_kept;
}

const char *kernel_frame_name(const Pool *symbols, KernelFrame frame) {
        const KernelSymbol *symbol = pool_get(symbols, frame.symbol);

        return frame.symbol ? symbol->text + symbol->name_offset : "[unknown]";
}

FrameId kernel_frame_export(const Pool *symbols, KernelFrame frame, Profile *profile) {
        const KernelSymbol *from = pool_get(symbols, frame.symbol);
        bool addresses = profile->detail & DETAIL_ADDRESSES;
        Module module = { .name = profile_add_string(profile, *from->text ? from->text : "[kernel]"),
                          .kind = MODULE_KERNEL };
        Symbol symbol = {
                .name = profile_add_string(profile, kernel_frame_name(symbols, frame)),
                .module = profile_add_row(profile, ROW_MODULE, &module),
                .unnamed = frame.symbol ? 0 : profile_add_string(profile, "no-kernel-symbol"),
                .size = addresses ? from->size : 0,
        };

        return profile_add_row(profile, ROW_FRAME,
                               &(Frame){ .symbol = profile_add_row(profile, ROW_SYMBOL, &symbol),
                                         .offset = addresses ? frame.offset : 0 });
}
