#include "client/analysis/annotate/annotation.h"

#include "proto/base/memory.h"
#include "proto/base/search.h"
#include "proto/base/text.h"

/* Where a sample was taken: the innermost frame, which has its line, and the function that holds the instruction. */
typedef struct SampleSite {
        const Frame *innermost, *holder;
        bool has_name;
} SampleSite;

typedef struct Call {
        Instruction *instruction;
        uintptr_t callee; /* wide, as a key has no padding */
} Call;

void annotation_deinit(Annotation *annotation) {
        pool_deinit(&annotation->strings);
        array_deinit(&annotation->instructions);
        source_texts_deinit(&annotation->sources);
        free(annotation->unreadable);
        free(annotation->remark);
        *annotation = (Annotation){};
}

/* "sort" also names "sort(int*, int)". */
static bool name_matches(const Profile *profile, const Symbol *symbol, const char *name) {
        const char *rest = name ? text_after(profile_string(profile, symbol->name), name) : "";

        rest = rest ?: text_after(profile_string(profile, symbol_qualified(symbol)), name);
        return rest && (!*rest || *rest == '(');
}

static SampleSite site_of(const Profile *profile, const Sample *sample, const char *name) {
        Stack stack = profile_stack(profile, sample->kernel_stack ?: sample->user_stack);
        SampleSite site = {};

        for (size_t i = 0; i < stack.n && (i == 0 || site.holder->inlined); i++) {
                site.holder = profile_frame(profile, stack.frames[i]);
                site.innermost = site.innermost ?: site.holder;
                site.has_name |= name_matches(profile, profile_symbol(profile, site.holder->symbol), name);
        }
        return site;
}

static bool is_in_module(const Profile *profile, SymbolId symbol, const char *name) {
        const Module *module = profile_module(profile, profile_symbol(profile, symbol)->module);

        return !name || strcmp(profile_string(profile, module->name), name) == 0;
}

static SymbolId choose_symbol(const Profile *profile, EventId event, const char *name, const char *module,
                              size_t *ret_n_candidates) {
        _cleanup_(table_deinit) Table costs = TABLE_INIT(SymbolId, Cost);
        const Cost *hottest = NULL;

        ARRAY_FOREACH(sample, &profile->samples) {
                SampleSite site = site_of(profile, sample, name);

                if (sample->event == event && site.has_name && is_in_module(profile, site.holder->symbol, module))
                        cost_add(table_put(&costs, &site.holder->symbol), sample);
        }
        TABLE_FOREACH(Cost, cost, &costs)
                hottest = !hottest || cost_compare(*cost, *hottest) < 0 ? cost : hottest;
        *ret_n_candidates = costs.n;
        return hottest ? *(const SymbolId *) table_key(&costs, hottest) : 0;
}

/* For a function that only calls others. */
static SymbolId find_caller(const Profile *profile, const char *name, const char *module) {
        for (StackId id = 1; name && id < profile_end(profile, ROW_STACK); id++) {
                Stack stack = profile_stack(profile, id);
                bool has_name = false;

                for (size_t i = 0; i < stack.n; i++) {
                        const Frame *frame = profile_frame(profile, stack.frames[i]);

                        has_name |= name_matches(profile, profile_symbol(profile, frame->symbol), name);
                        if (!frame->inlined && EXCHANGE(has_name, false) &&
                            is_in_module(profile, frame->symbol, module))
                                return frame->symbol;
                }
        }
        return 0;
}

static uint64_t frame_address(const Profile *profile, const Frame *frame) {
        const Symbol *symbol = profile_symbol(profile, frame->symbol);

        return symbol->address + frame->offset - MIN(symbol->offset, frame->offset);
}

static int compare_addresses(const void *a, const void *b) {
        return COMPARE(((const Instruction *) a)->address, ((const Instruction *) b)->address);
}

/* Fills the annotation with the sampled addresses alone; for interpreted code, which has none, with the sampled lines.
 * Returns the process of one of the samples. */
static uint32_t gather_samples(Annotation *annotation, const Profile *profile, EventId event, SymbolId id,
                               bool by_line) {
        _cleanup_(table_deinit) Table by_address = TABLE_INIT(uint64_t, Instruction);
        uint32_t pid = 0;

        ARRAY_FOREACH(sample, &profile->samples) {
                SampleSite site = site_of(profile, sample, NULL);

                if (sample->event != event || !site.holder || site.holder->symbol != id)
                        continue;

                const Frame *source = by_line ? site.holder : site.innermost;
                uint64_t address = by_line ? source->line : frame_address(profile, site.holder);
                Instruction *instruction = table_put(&by_address, &address);
                instruction->address = address;
                instruction->file = pool_add_text(&annotation->strings, profile_string(profile, source->file));
                instruction->line = source->line;
                cost_add(&instruction->cost, sample);
                cost_add(&annotation->cost, sample);
                pid = profile_thread_process(profile, sample->thread)->pid;
        }
        TABLE_FOREACH(Instruction, instruction, &by_address)
                array_push(&annotation->instructions, *instruction);
        array_sort(&annotation->instructions, compare_addresses);
        for (size_t i = 0; by_line && i < annotation->instructions.n; i++)
                annotation->instructions.items[i].address = 0;
        return pid;
}

static Instruction *instruction_holding(const Annotation *annotation, uint64_t address) {
        Instruction *instructions = annotation->instructions.items;
        size_t n = COUNT_WHILE(i, annotation->instructions.n, instructions[i].address <= address);

        return &instructions[n > 0 ? n - 1 : 0];
}

/* Of a recursive function's calls, the innermost gets the sample. */
static bool find_call(Annotation *annotation, const Profile *profile, const Sample *sample, SymbolId id, Call *ret) {
        Stack stack = profile_stack(profile, sample->user_stack);
        FrameId callee = 0;

        for (size_t i = 0; i < stack.n; i++) {
                const Frame *frame = profile_frame(profile, stack.frames[i]);

                if (frame->symbol == id && callee) {
                        *ret = (Call){ instruction_holding(annotation, frame_address(profile, frame)),
                                       pool_add_text(&annotation->strings, profile_frame_qualified(profile, callee)) };
                        return true;
                }
                callee = frame->inlined ? callee : stack.frames[i];
        }
        return false;
}

static void add_calls(Annotation *annotation, const Profile *profile, EventId event, SymbolId id) {
        _cleanup_(table_deinit) Table counts = TABLE_INIT(Call, uint64_t);
        Call call;

        ARRAY_FOREACH(sample, &profile->samples) {
                if (sample->event != event || !find_call(annotation, profile, sample, id, &call))
                        continue;

                uint64_t count = *(uint64_t *) table_put(&counts, &call) += sample->count;
                call.instruction->called_samples += sample->count;
                if (count > call.instruction->callee_samples) {
                        call.instruction->callee = (uint32_t) call.callee;
                        call.instruction->callee_samples = count;
                }
        }
}

static int add_code(Annotation *annotation, const Profile *profile, const Symbol *symbol, uint32_t pid, Error *error) {
        _cleanup_(binary_deinit) Binary binary = { .fd = -1 };
        _cleanup_(array_cleanup) Instructions other = {};
        _cleanup_(array_cleanup) Bytes code = {};
        const Instruction *last = array_last(&annotation->instructions);
        uint64_t reach = last ? last->address - symbol->address : 0;
        int r;

        /* A label in assembly has no size. */
        if ((r = binary_open(&binary, profile, profile_module(profile, symbol->module), pid, error)) < 0 ||
            (r = binary_read(&binary, symbol->offset,
                             reach < symbol->size ? symbol->size : reach + INSTRUCTION_MAX_BYTES, &code, error)) < 0 ||
            (r = instructions_disassemble(&other, &annotation->strings, binary.machine, &code, symbol->address,
                                          error)) < 0)
                return r;
        instructions_add_lines(&other, &annotation->strings, &binary);

        /* The sampled addresses are merged into the whole listing. The daemon's line for one of them is the better one.
         */
        other = EXCHANGE(annotation->instructions, other);
        ARRAY_FOREACH(sampled, &other) {
                Instruction *at = instruction_holding(annotation, sampled->address);

                cost_sum(&at->cost, sampled->cost);
                if (sampled->line) {
                        at->file = sampled->file;
                        at->line = sampled->line;
                }
        }
        return 0;
}

int annotation_build(Annotation *annotation, const Profile *profile, EventId event, const char *name,
                     const char *module_name, Error *error) {
        size_t n_candidates;
        SymbolId id = choose_symbol(profile, event, name, module_name, &n_candidates)
                              ?: find_caller(profile, name, module_name);
        const Symbol *symbol = profile_symbol(profile, id);
        const Module *module = profile_module(profile, symbol->module);
        Scale scale = scale_of(profile, event);
        Error cause;

        if (!id && name)
                return error_set(error, ENOENT, "no-match",
                                 "no sample was taken in %s; 'cpuprof report' lists the functions that have some",
                                 name);
        if (!id)
                return error_set(error, ENOENT, "no-match", "no sample matches the selection");

        annotation->symbol = pool_intern(&annotation->strings, profile_string(profile, symbol->name));
        annotation->qualified = pool_intern(&annotation->strings, profile_string(profile, symbol_qualified(symbol)));
        annotation->module = pool_intern(&annotation->strings, profile_string(profile, module->path ?: module->name));
        annotation->event = pool_intern(&annotation->strings, scale.event);
        annotation->unit = pool_intern(&annotation->strings, scale.unit);
        annotation->start = symbol->address;
        if (!name_matches(profile, symbol, name))
                annotation->remark =
                        string_format("%s is inlined, and has the most samples in %s", name, annotation->qualified);
        else if (name && n_candidates > 1)
                annotation->remark = string_format("%zu functions have or hold this name, and this is the hottest; "
                                                   "its qualified name, --dso or --pid picks another",
                                                   n_candidates);

        uint32_t pid = gather_samples(annotation, profile, event, id, module->kind == MODULE_INTERPRETED);
        annotation->percent = scale_percent(&scale, annotation->cost);
        if (add_code(annotation, profile, symbol, pid, &cause) < 0)
                annotation->unreadable = string_copy(cause.message);
        else
                add_calls(annotation, profile, event, id);
        return 0;
}
