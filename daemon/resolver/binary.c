#include "daemon/resolver/binary.h"

#include "daemon/resolver/arch.h"
#include "daemon/resolver/elf/debug-file.h"
#include "daemon/resolver/elf/folded.h"
#include "daemon/resolver/elf/plt.h"
#include "daemon/resolver/elf/sections.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define RULES_MAX (1 << 18)
#define VERIFIED_NS (200 * NS_PER_USEC)
/* Start-up code that has no unwind tables, as the dynamic loader's and musl's, is no longer than this. */
#define ENTRY_CODE_BYTES 80
#define FRAMELESS_MAX_BYTES (16 * KIB)

Binary *binaries_find(const Table *binaries, FileId file) {
        Binary **binary = table_get(binaries, &file);

        if (binary)
                (*binary)->last_used = (*binary)->status->n_handled;
        return binary ? *binary : NULL;
}

Binary *binary_new(const AttachCommand *command, int fd, ChildStatus *status) {
        Binary *binary = memory_new(Binary, 1);

        *binary = (Binary){
                .id = command->file,
                .status = status,
                .attached = *command,
                .fd = fd,
                .failure = fd < 0 ? REASON_FILE_UNREADABLE : REASON_NONE,
                .runtime.row = runtimes[command->role == ROLE_PERF_MAP ? RUNTIME_PERF_MAP : RUNTIME_NONE],
                .is_elf = true,
                .archive_fd = -1,
                .flows = FLOW_CACHE_INIT,
                .call_sites = TABLE_INIT(uint64_t, CallSite),
        };
        split_files_init(&binary->split_files);
        if (command->copy)
                binary_load(binary);
        return binary;
}

static void binary_drop_rules(Binary *binary) {
        index_deinit(&binary->rules_by_offset);
        pool_deinit(&binary->rules);
        flow_cache_deinit(&binary->flows);
        table_deinit(&binary->call_sites);
        cfi_free(TAKE_PTR(binary->cfi));
}

void binary_drop_caches(Binary *binary) {
        ARRAY_FOREACH(member, &binary->members)
                binary_drop_caches(*member);
        binary_drop_rules(binary);
        for (size_t i = 0; i < ELEMENTSOF(binary->symbols); i++)
                symbols_free(TAKE_PTR(binary->symbols[i]));
        image_free(TAKE_PTR(binary->embedded));
        for (size_t i = 0; i < ELEMENTSOF(binary->namesakes); i++)
                namesakes_free(TAKE_PTR(binary->namesakes[i]));
        definitions_free(TAKE_PTR(binary->definitions));
        units_free(TAKE_PTR(binary->units));
        if (binary->runtime.state && binary->runtime.row->trim)
                binary->runtime.row->trim(binary->runtime.state);
}

void binary_drop_pages(const Binary *binary) {
        ARRAY_FOREACH(member, &binary->members)
                binary_drop_pages(*member);
        image_drop_pages(binary->image);
        image_drop_pages(binary->debug);
        units_drop_pages(binary->units);
}

void binary_free(Binary *binary) {
        if (!binary)
                return;
        binary->status->file = binary->id;
        binary_drop_caches(binary);
        if (binary->runtime.state)
                binary->runtime.row->free(binary->runtime.state);
        image_free(binary->image);
        image_free(binary->debug);
        image_free(binary->supplement);
        split_files_deinit(&binary->split_files);
        ARRAY_FOREACH(member, &binary->members)
                binary_free(*member);
        array_deinit(&binary->members);
        closep(&binary->archive_fd);
        closep(&binary->fd);
        free(binary);
}

bool binary_load(Binary *binary) {
        binary->status->file = binary->id;
        if (binary->fd < 0)
                return binary->image && !binary->failure;

        if (file_starts_elf(binary->fd, binary->file_offset) == 0) {
                binary->archive_fd = TAKE_FD(binary->fd);
                return binary->is_elf = false;
        }

        int r = image_map(TAKE_FD(binary->fd), binary->file_offset, binary->attached.copy, &binary->image);
        if (r == -ENOEXEC && binary->attached.size >= SELFMAG)
                binary->is_elf = false;
        else if (r == -EBADMSG)
                binary->failure = REASON_FILE_CORRUPT;
        else if (r < 0 && r != -ESTALE)
                binary->failure = REASON_FILE_UNREADABLE;
        else if (r < 0 || binary->file_offset + binary->image->size != binary->attached.size ||
                 binary->image->mtime_ns != binary->attached.mtime_ns)
                binary->failure = REASON_FILE_CHANGED;
        else {
                binary->runtime = runtimes_detect(binary->image);
                binary->may_fold = image_may_fold(binary->image);
        }
        return binary->image && !binary->failure;
}

bool binary_verify(Binary *binary) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        if (!binary_load(binary) || now_ns - binary->verified_ns < VERIFIED_NS)
                return binary->image && !binary->failure;

        binary->verified_ns = now_ns;
        if (image_changed(binary->image))
                binary->failure = REASON_FILE_CHANGED;

        if (image_changed(binary->debug) || image_changed(binary->supplement)) {
                binary_drop_caches(binary);
                image_free(TAKE_PTR(binary->debug));
                image_free(TAKE_PTR(binary->supplement));
        }
        return binary->image && !binary->failure;
}

/* One that was cut short still has the right build ID, but has lost its section headers. */
static bool image_has_names(const Image *image) {
        return symbol_table_find(image, SHT_SYMTAB).entries.left > 0 || sections_exist(image, ".debug_info");
}

bool binary_attach(Binary *binary, Role role, int fd) {
        _cleanup_(image_freep) Image *image = NULL;
        _cleanup_close_ int owned = fd;

        binary->status->file = binary->id;
        if (binary->runtime.row->read)
                return binary->runtime.row->read(&binary->runtime, TAKE_FD(owned));
        if (!binary_verify(binary))
                return false;

        binary->status->in_dwarf = true;
        if (role == ROLE_SPLIT && owned < 0)
                return split_files_attach(&binary->split_files, NULL);
        if (image_map(TAKE_FD(owned), 0, false, &image) < 0)
                return false;
        if (role == ROLE_SPLIT)
                return split_files_attach(&binary->split_files, TAKE_PTR(image));
        if (role == ROLE_DEBUG ? !debug_file_matches(binary->image, image) || !image_has_names(image)
                               : !supplement_matches(binary->debug ?: binary->image, image))
                return false;

        Image **slot = role == ROLE_DEBUG ? &binary->debug : &binary->supplement;
        binary_drop_caches(binary);
        image_free(*slot);
        *slot = TAKE_PTR(image);
        return true;
}

Cfi *binary_cfi(Binary *binary) {
        if (!binary->cfi)
                binary->cfi = cfi_new(binary->image, binary->debug);
        return binary->cfi;
}

const Symbols *binary_symbols(Binary *binary, bool of_variables, bool use_debug) {
        bool with_debug = binary->debug && use_debug;
        Symbols **symbols = &binary->symbols[2 * of_variables + with_debug];
        SymbolsKind functions = binary->attached.is_vdso ? SYMBOLS_VDSO_FUNCTIONS : SYMBOLS_FUNCTIONS;

        if (*symbols)
                return *symbols;
        if (!binary->embedded)
                binary->embedded = debug_file_unpack_embedded(binary->image);

        const Image *images[SYMBOLS_IMAGES_MAX] = { binary->image, binary->embedded,
                                                    with_debug ? binary->debug : NULL };
        return *symbols = symbols_new(images, of_variables ? SYMBOLS_VARIABLES : functions);
}

Description binary_describe(Binary *binary) {
        Description description = { .file = binary->id };

        if (!binary_verify(binary)) {
                description.failure = binary->failure ?: REASON_NO_SYMBOLS;
                return description;
        }

        const Image *holder = binary->debug ?: binary->image;
        description.has_dwarf = sections_exist(holder, ".debug_info");
        description.has_lines = description.has_dwarf || binary->runtime.row->name;
        description.debug = debug_file_link(binary->image);
        description.supplement = supplement_link(holder);
        description.split = split_files_wanted(&binary->split_files);
        return description;
}

static bool binary_is_entry_code(Binary *binary, uint64_t address) {
        uint64_t entry = binary->image->header.e_entry;
        Extent function;

        return entry && address - entry < ENTRY_CODE_BYTES &&
               !(cfi_find_function(binary_cfi(binary), address, &function) && function.address >= entry);
}

/* Signals, and makecontext() and its kin, make a function return to the first instruction of another. */
static bool binary_is_made_up_return(Binary *binary, uint64_t return_address) {
        return cfi_starts_function(binary_cfi(binary), return_address) &&
               !arch_follows_call(binary->image, return_address);
}

/* Even with frame pointers, compilers leave them out of functions that call nothing. */
static bool binary_is_frameless(Binary *binary, uint64_t address) {
        ElfSymbol function;

        return symbols_find(binary_symbols(binary, false, true), address, &function) &&
               address - function.address < FRAMELESS_MAX_BYTES &&
               !arch_sets_frame_pointer(
                       cursor_slice(image_at(binary->image, function.address), 0, address - function.address));
}

/* The code itself is looked at only where tables do not settle it, as that costs a page. */
static bool binary_rule_from_tables(Binary *binary, uint64_t address, bool exact, Rule *rule) {
        if (binary->runtime.row->find_rule && binary->runtime.row->find_rule(&binary->runtime, address, rule))
                return true;
        if (exact || !binary_is_made_up_return(binary, address + 1))
                return cfi_find_rule(binary_cfi(binary), address, rule);

        if (!cfi_find_rule(binary_cfi(binary), address + 1, rule) || !rule->is_trampoline)
                *rule = (Rule){ .kind = RULE_ROOT, .is_trampoline = true };
        return true;
}

static void binary_make_rule(Binary *binary, uint64_t address, bool exact, Rule *rule) {
        bool has_tables = binary_rule_from_tables(binary, address, exact, rule);
        GElf_Shdr section;
        Rule guess = {};

        if (has_tables && rule->kind == RULE_OPERANDS && !rule->is_trampoline)
                return;

        /* A signal trampoline is known best by its code: tables for it may be missing, or leave out registers. */
        if (arch_rule_from_code(binary->image, address, exact, &guess) && guess.is_trampoline) {
                *rule = guess;
                return;
        }
        if (has_tables)
                return;

        if (binary_is_entry_code(binary, address))
                rule->kind = RULE_ROOT;
        else if (exact && plt_section_at(binary->image, address, &section))
                arch_rule_for_frame(image_word_size(binary->image), 0, rule);
        else if (ARCH_HAS_DECODER && image_word_size(binary->image) == 8)
                return; /* infer.h does better than these guesses */
        else if (guess.kind != RULE_UNKNOWN)
                *rule = guess;
        else if (exact && binary_is_frameless(binary, address))
                rule->kind = RULE_LEAF;
}

/* Rules are cached by file offset, not by address, so every process that maps the file shares them. Those beyond 2 GiB,
 * where linkers put no code, are made each time. */
const Rule *binary_find_rule(Binary *binary, uint64_t offset, bool exact) {
        static const Rule unknown = { .kind = RULE_UNKNOWN };
        uint64_t key = (offset - binary->file_offset) << 1 | exact, address;
        uint32_t hash = hash_number((uint32_t) key),
                 id = index_find(&binary->rules_by_offset, hash, known, key <= UINT32_MAX);

        if (id)
                return pool_get(&binary->rules, id);
        if (!binary_verify(binary) || !image_code_address(binary->image, offset, &address))
                return &unknown;
        if (MAX(binary->rules_by_offset.n, binary->rules.items.n) >= RULES_MAX)
                binary_drop_rules(binary);

        Rule rule = {};
        binary_make_rule(binary, address, exact, &rule);
        rule.is_folded = binary_is_folded(binary, address);

        id = pool_add(&binary->rules, &rule, rule_size(&rule));
        if (key <= UINT32_MAX)
                index_add(&binary->rules_by_offset, hash, id);
        return pool_get(&binary->rules, id);
}

bool binary_may_flow_to(Binary *binary, uint64_t start, uint64_t address) {
        int64_t work_left = INT64_MAX;
        Flow flow;

        for (uint64_t goal = address; goal - address < 2; goal++)
                if (!ARCH_HAS_DECODER || image_word_size(binary->image) != 8 ||
                    !flow_follow(&binary->flows, binary->image, (FlowQuery){ start, goal }, &work_left, &flow) ||
                    !flow_never_arrives(&flow))
                        return true;
        return false;
}
