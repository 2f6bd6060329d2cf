#include "daemon/resolver/allocators/allocators.h"

#include <sys/socket.h>

#include "bpf/heap/operators.h"
#include "bpf/heap/record.h"
#include "daemon/resolver/allocators/returns.h"
#include "daemon/resolver/elf/symbols.h"
#include "daemon/resolver/runtimes/runtime.h"
#include "daemon/resolver/sandbox.h"
#include "proto/base/text.h"

#if defined(__x86_64__)
#define NATIVE_MACHINE EM_X86_64
#else
#define NATIVE_MACHINE EM_AARCH64
#endif

/* The last two are left alone where they only pass their calls on to malloc(). */
typedef enum Family {
        FAMILY_MALLOC,
        FAMILY_OPERATORS,
        FAMILY_GLOBAL_ALLOC,
        FAMILIES,
} Family;

#define NEW_ROW(name, ...) { #name, SITE_MALLOC, FAMILY_OPERATORS },
#define DELETE_ROW(name) { #name, SITE_FREE, FAMILY_OPERATORS },

static const struct Allocator {
        const char *name;
        enum heap_site site;
        Family family;
} allocators[] = { { "malloc", SITE_MALLOC },
                   { "valloc", SITE_MALLOC },
                   { "pvalloc", SITE_MALLOC },
                   { "mallocx", SITE_MALLOC },
                   { "calloc", SITE_CALLOC },
                   { "realloc", SITE_REALLOC },
                   { "rallocx", SITE_REALLOC },
                   { "memalign", SITE_MEMALIGN },
                   { "aligned_alloc", SITE_MEMALIGN },
                   { "posix_memalign", SITE_POSIX_MEMALIGN },
                   { "free", SITE_FREE },
                   { "free_sized", SITE_FREE },
                   { "free_aligned_sized", SITE_FREE },
                   { "dallocx", SITE_FREE },
                   { "sdallocx", SITE_FREE },
                   { "mmap", SITE_MMAP },
                   { "mmap64", SITE_MMAP },
                   { "mremap", SITE_MREMAP },
                   { "munmap", SITE_MUNMAP },
                   { "__rust_alloc", SITE_MALLOC, FAMILY_GLOBAL_ALLOC },
                   { "__rust_alloc_zeroed", SITE_MALLOC, FAMILY_GLOBAL_ALLOC },
                   { "__rust_realloc", SITE_SIZED_REALLOC, FAMILY_GLOBAL_ALLOC },
                   { "__rust_dealloc", SITE_FREE, FAMILY_GLOBAL_ALLOC },
                   NEW_OPERATORS(NEW_ROW) DELETE_OPERATORS(DELETE_ROW) };

typedef struct AllocatorSymbol {
        ElfSymbol symbol;
        const struct Allocator *allocator;
} AllocatorSymbol;

typedef ARRAY(AllocatorSymbol) AllocatorSymbols;

/* Without the prefix that an allocator takes to live beside the C library's, or the mangling of a compiler's own name.
 */
static const char *name_strip(const char *name) {
        static const char *const prefixes[] = { "je_", "_rjem_", "tc_" };

        for (size_t i = 0; i < ELEMENTSOF(prefixes); i++)
                if (text_after(name, prefixes[i]))
                        return text_after(name, prefixes[i]);
        return text_after(name, "_RNvC") && strstr(name, "7___rustc") ? strstr(name, "__rust_") ?: name : name;
}

static void functions_add(AllocatorSymbols *functions, const Image *image, uint32_t type) {
        SymbolTable table = symbol_table_find(image, type);
        ElfSymbol symbol;

        for (size_t i = 0; i < symbol_table_size(&table) && functions->n < ALLOCATOR_SITES_MAX; i++) {
                if (!symbol_table_get(&table, i, &symbol) || symbol.type != STT_FUNC || !symbol.address || !symbol.size)
                        continue;

                const char *name = name_strip(symbol.name);
                for (size_t j = 0; j < ELEMENTSOF(allocators); j++)
                        if (*name == *allocators[j].name && strcmp(name, allocators[j].name) == 0)
                                array_push(functions, (AllocatorSymbol){ symbol, &allocators[j] });
        }
}

static void sites_add(AllocatorSites *sites, const Image *image, uint64_t address, enum heap_site kind) {
        uint64_t offset = image_offset(image, address), in_code;

        if (!image_code_address(image, offset, &in_code) || in_code != address)
                return;
        for (size_t i = 0; i < MIN(sites->n, (uint32_t) ALLOCATOR_SITES_MAX); i++)
                if (sites->offsets[i] == offset)
                        return;
        if (sites->n < ALLOCATOR_SITES_MAX) {
                sites->offsets[sites->n] = offset;
                sites->kinds[sites->n] = kind;
        }
        sites->n++;
}

/* The kernel emulates a push or a branch, but single-steps most else, which costs several times as much. So the probe
 * goes past `endbr64` and `test %rdi, %rdi`. */
static uint64_t entry_find(const Image *image, uint64_t address) {
        if (NATIVE_MACHINE == EM_X86_64) {
                address += cursor_peek(image_at(image, address), 0, 4) == 0xfa1e0ff3 ? 4 : 0;
                address += (cursor_peek(image_at(image, address), 0, 4) & 0xffffff) == 0xff8548 ? 3 : 0;
        }
        return address;
}

void allocators_find(const Image *image, AllocatorSites *ret_sites) {
        _cleanup_(array_cleanup) AllocatorSymbols functions = {};
        bool is_wanted[FAMILIES] = { [FAMILY_MALLOC] = true, [FAMILY_GLOBAL_ALLOC] = true };

        *ret_sites = (AllocatorSites){};
        if (image->header.e_machine != NATIVE_MACHINE || image_word_size(image) != 8)
                return;
        functions_add(&functions, image, SHT_DYNSYM);
        functions_add(&functions, image, SHT_SYMTAB);
        if (functions.n == 0)
                return;

        Symbols *symbols = symbols_new((const Image *[SYMBOLS_IMAGES_MAX]){ image }, SYMBOLS_FUNCTIONS);
        Cfi *cfi = cfi_new(image, NULL);
        _cleanup_(array_cleanup) Returns returns = {};
        ARRAY_FOREACH(function, &functions)
                if (function->allocator->site == SITE_MALLOC && function->allocator->family == FAMILY_MALLOC)
                        is_wanted[FAMILY_OPERATORS] = true;
                else if (function->allocator->site == SITE_FREE && function->allocator->family == FAMILY_GLOBAL_ALLOC)
                        is_wanted[FAMILY_GLOBAL_ALLOC] = returns_find(image, symbols, cfi, &function->symbol, &returns);

        returns.n = 0;
        ARRAY_FOREACH(function, &functions) {
                enum heap_site site = function->allocator->site;

                if (!is_wanted[function->allocator->family])
                        continue;
                sites_add(ret_sites, image, entry_find(image, function->symbol.address), site);
                if (site != SITE_FREE && site != SITE_MUNMAP)
                        returns_find(image, symbols, cfi, &function->symbol, &returns);
        }
        ARRAY_FOREACH(found, &returns)
                sites_add(ret_sites, image, found->address, found->is_argument ? SITE_RETURN_ARGUMENT : SITE_RETURN);
        cfi_free(cfi);
        symbols_free(symbols);
}

int allocators_main(void) {
        AllocatorSites sites = {};
        Image *image;
        Error error;

        alarm(ALLOCATORS_TIMEOUT_SEC);
        if (sandbox_enter(ALLOCATORS_FD_ANSWER, &error) < 0)
                return EXIT_FAILURE;
        if (image_map(ALLOCATORS_FD_FILE, 0, false, &image) >= 0) {
                allocators_find(image, &sites);
                sites.has_runtime = runtimes_detect(image).row != runtimes[RUNTIME_NONE];
        }
        return send(ALLOCATORS_FD_ANSWER, &sites, sizeof(sites), 0) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
