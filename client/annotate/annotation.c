#include "client/annotate/annotation.h"

#include "client/annotate/binary.h"
#include "client/annotate/disassemble.h"
#include "client/annotate/line-table.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

/* Where a sample was taken: the innermost frame, which has its line, and the function that holds the instruction. */
typedef struct Site {
        const Frame *innermost, *holder;
        bool has_name;
} Site;

typedef struct SourceLine {
        uint32_t file, line;
} SourceLine;

void annotation_deinit(Annotation *annotation) {
        pool_deinit(&annotation->strings);
        array_deinit(&annotation->instructions);
        source_texts_deinit(&annotation->sources);
        free(annotation->unreadable);
        free(annotation->remark);
        *annotation = (Annotation){};
}

/* "sort" also names "sort(int*, int)" and "sort.isra.0". */
static bool name_matches(const char *symbol, const char *name) {
        const char *rest = name ? text_after(symbol, name) : "";

        return rest && (!*rest || *rest == '(' || *rest == '.');
}

static Site site_of(const Profile *profile, const Sample *sample, const char *name) {
        Stack stack = profile_stack(profile, sample->kernel_stack ?: sample->user_stack);
        Site site = {};

        for (size_t i = 0; i < stack.n && (i == 0 || site.holder->inlined); i++) {
                site.holder = profile_frame(profile, stack.frames[i]);
                site.innermost = site.innermost ?: site.holder;
                site.has_name |= name_matches(profile_frame_name(profile, stack.frames[i]), name);
        }
        return site;
}

static SymbolId choose_symbol(const Profile *profile, EventId event, const char *name, size_t *ret_n_candidates) {
        _cleanup_(table_deinit) Table costs = TABLE_INIT(SymbolId, Cost);
        const Cost *hottest = NULL;

        ARRAY_FOREACH(sample, &profile->samples) {
                Site site = site_of(profile, sample, name);

                if (sample->event == event && site.has_name)
                        cost_add(table_put(&costs, &site.holder->symbol), sample);
        }
        TABLE_FOREACH(Cost, cost, &costs)
                hottest = !hottest || cost_compare(*cost, *hottest) < 0 ? cost : hottest;
        *ret_n_candidates = costs.n;
        return hottest ? *(const SymbolId *) table_key(&costs, hottest) : 0;
}

static int compare_addresses(const void *a, const void *b) {
        return COMPARE(((const Instruction *) a)->address, ((const Instruction *) b)->address);
}

/* Fills the annotation with the sampled addresses alone. Returns the process of one of the samples. */
static uint32_t gather_samples(Annotation *annotation, const Profile *profile, EventId event, SymbolId id) {
        _cleanup_(table_deinit) Table by_address = TABLE_INIT(uint64_t, Instruction);
        const Symbol *symbol = profile_symbol(profile, id);
        uint32_t pid = 0;

        ARRAY_FOREACH(sample, &profile->samples) {
                Site site = site_of(profile, sample, NULL);

                if (sample->event != event || !site.holder || site.holder->symbol != id)
                        continue;

                uint64_t address = symbol->address + site.holder->offset - MIN(symbol->offset, site.holder->offset);
                Instruction *instruction = table_put(&by_address, &address);
                instruction->address = address;
                instruction->file = annotation_add_string(annotation, profile_string(profile, site.innermost->file));
                instruction->line = site.innermost->line;
                cost_add(&instruction->cost, sample);
                cost_add(&annotation->cost, sample);
                pid = profile_thread_process(profile, sample->thread)->pid;
        }
        TABLE_FOREACH(Instruction, instruction, &by_address)
                array_push(&annotation->instructions, *instruction);
        array_sort(&annotation->instructions, compare_addresses);
        return pid;
}

/* Code with no addresses, such as Python's, still has its lines. */
static void gather_lines(Annotation *annotation, const Profile *profile, EventId event, SymbolId id) {
        _cleanup_(table_deinit) Table by_line = TABLE_INIT(uint32_t, Instruction);

        ARRAY_FOREACH(sample, &profile->samples) {
                Site site = site_of(profile, sample, NULL);

                if (sample->event != event || !site.holder || site.holder->symbol != id)
                        continue;

                Instruction *instruction = table_put(&by_line, &site.holder->line);
                instruction->address = instruction->line = site.holder->line;
                instruction->file = annotation_add_string(annotation, profile_string(profile, site.holder->file));
                cost_add(&instruction->cost, sample);
        }
        annotation->instructions.n = 0;
        TABLE_FOREACH(Instruction, instruction, &by_line)
                array_push(&annotation->instructions, *instruction);
        array_sort(&annotation->instructions, compare_addresses);
        ARRAY_FOREACH(instruction, &annotation->instructions)
                instruction->address = 0;
}

/* Each sampled address goes to the instruction that holds it. The daemon's line for it is the better one. */
static void merge_samples(Annotation *annotation, const Instruction *sampled, size_t n_sampled) {
        Instruction *at = annotation->instructions.items, *last = array_last(&annotation->instructions);

        for (size_t i = 0; i < n_sampled; i++) {
                while (at < last && at[1].address <= sampled[i].address)
                        at++;
                at->cost.samples += sampled[i].cost.samples;
                at->cost.value += sampled[i].cost.value;
                if (sampled[i].line) {
                        at->file = sampled[i].file;
                        at->line = sampled[i].line;
                }
        }
}

static int add_code(Annotation *annotation, const Profile *profile, const Symbol *symbol, uint32_t pid, Error *error) {
        _cleanup_(binary_deinit) Binary binary = { .fd = -1 };
        _cleanup_(array_cleanup) __typeof__(annotation->instructions) sampled = {};
        _cleanup_(array_cleanup) Bytes code = {};
        uint64_t reach = annotation->instructions.items[annotation->instructions.n - 1].address - symbol->address;
        int r;

        /* A label in assembly has no size. */
        if ((r = binary_open(&binary, profile, profile_module(profile, symbol->module), pid, error)) < 0 ||
            (r = binary_read(&binary, symbol->offset,
                             reach < symbol->size ? symbol->size : reach + INSTRUCTION_MAX_BYTES, &code, error)) < 0)
                return r;

        sampled = TAKE(annotation->instructions, sampled);
        r = disassemble(annotation, binary.machine, &code, symbol->address, error);
        if (r < 0) {
                annotation->instructions = TAKE(sampled, annotation->instructions);
                return r;
        }
        line_table_fill(annotation, &binary);
        merge_samples(annotation, sampled.items, sampled.n);
        return 0;
}

static const char *keep(Annotation *annotation, const char *text) {
        return annotation_string(annotation, annotation_add_string(annotation, text));
}

int annotation_build(Annotation *annotation, const Profile *profile, EventId event, const char *name, Error *error) {
        size_t n_candidates;
        SymbolId id = choose_symbol(profile, event, name, &n_candidates);
        const Symbol *symbol = profile_symbol(profile, id);
        const Module *module = profile_module(profile, symbol->module);
        Scale scale = scale_of(profile, event);
        Error cause;

        if (!id && name)
                return error_set(
                        error, ENOENT, "no-match",
                        "no sample was taken in %s itself; 'cpuprof report' lists the functions that have some", name);
        if (!id)
                return error_set(error, ENOENT, "no-match", "no sample matches the selection");

        annotation->symbol = keep(annotation, profile_string(profile, symbol->name));
        annotation->module = keep(annotation, profile_string(profile, module->path ?: module->name));
        annotation->event = keep(annotation, scale.event);
        annotation->unit = keep(annotation, scale.unit);
        annotation->start = symbol->address;
        if (!name_matches(annotation->symbol, name))
                annotation->remark =
                        string_format("%s is inlined, and has the most samples in %s", name, annotation->symbol);
        else if (name && n_candidates > 1)
                annotation->remark = string_format("%zu functions have or hold this name, and this is the hottest; "
                                                   "--dso or --pid picks another",
                                                   n_candidates);

        uint32_t pid = gather_samples(annotation, profile, event, id);
        annotation->percent = scale_percent(&scale, annotation->cost);
        if (module->kind == MODULE_INTERPRETED)
                gather_lines(annotation, profile, event, id);
        if (add_code(annotation, profile, symbol, pid, &cause) < 0)
                annotation->unreadable = string_copy(cause.message);
        return 0;
}

static Table line_costs(const Annotation *annotation) {
        Table costs = TABLE_INIT(SourceLine, AnnotationRow);

        ARRAY_FOREACH(instruction, &annotation->instructions) {
                AnnotationRow *row = table_put(&costs, &(SourceLine){ instruction->file, instruction->line });

                *row = (AnnotationRow){ row->instruction ?: instruction,
                                        true,
                                        { row->cost.samples + instruction->cost.samples,
                                          row->cost.value + instruction->cost.value } };
        }
        return costs;
}

AnnotationRows annotation_rows(const Annotation *annotation, bool with_source) {
        _cleanup_(table_deinit) Table costs = line_costs(annotation);
        AnnotationRows rows = {};
        SourceLine shown = {};

        ARRAY_FOREACH(instruction, &annotation->instructions) {
                if (with_source && instruction->line &&
                    (instruction->file != shown.file || instruction->line != shown.line)) {
                        shown = (SourceLine){ instruction->file, instruction->line };
                        array_push(&rows, (AnnotationRow){ instruction, true,
                                                           ((AnnotationRow *) table_get(&costs, &shown))->cost });
                }
                array_push(&rows, (AnnotationRow){ instruction, false, instruction->cost });
        }
        return rows;
}

static int compare_rows(const void *left, const void *right) {
        const AnnotationRow *a = left, *b = right;

        return cost_compare(a->cost, b->cost) ?: COMPARE(a->instruction, b->instruction);
}

AnnotationRows annotation_hottest(const Annotation *annotation) {
        _cleanup_(table_deinit) Table costs = line_costs(annotation);
        AnnotationRows rows = {};

        TABLE_FOREACH(AnnotationRow, row, &costs)
                if (row->instruction->line && row->cost.samples)
                        array_push(&rows, *row);
        ARRAY_FOREACH(instruction, &annotation->instructions)
                if (!instruction->line && instruction->cost.samples)
                        array_push(&rows, (AnnotationRow){ instruction, false, instruction->cost });
        array_sort(&rows, compare_rows);
        return rows;
}

double annotation_percent(const Annotation *annotation, Cost cost) {
        return scale_percent(&(Scale){ .busy = annotation->cost }, cost);
}

const char *annotation_source(Annotation *annotation, const Instruction *instruction) {
        return source_texts_line(&annotation->sources, annotation_string(annotation, instruction->file),
                                 instruction->line);
}
