#include "client/analysis/cost.h"
#include "client/base/times.h"
#include "client/commands/memory/tables.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define GROWERS_MAX 5
#define GROWER_MIN_BYTES ((int64_t) MIB)
#define STACKS_PER_KILL 3

typedef struct Printer {
        const MemoryTables *tables;
        const Profile *profile;
        size_t max_rows, max_frames;
        FILE *file;
} Printer;

/* It lasts to the end of the block. */
#define SIZE(bytes) amount_format(bytes, "bytes", (char[AMOUNT_TEXT_MAX_BYTES]){})
#define TIME(time_ns) time_format(time_ns, (char[TIME_TEXT_MAX_BYTES]){})

static void print_sizes(FILE *file, const MemoryUse *use) {
        int64_t growth = memory_use_growth(use);
        _cleanup_free_ char *change =
                growth ? string_format("%c%s", growth < 0 ? '-' : '+', SIZE((uint64_t) llabs(growth))) : NULL;

        fprintf(file, "%10s", SIZE(memory_use_rss(use)));
        for (MemoryEvent event = MEMORY_ANON; event <= MEMORY_SWAP; event++)
                fprintf(file, " %10s", use->bytes[event] ? SIZE(use->bytes[event]) : "-");
        fprintf(file, " %11s", change ?: "-");
}

static void print_columns(FILE *file, const char *title, const char *before, const char *after) {
        fprintf(file, "\n# %s\n%s%10s %10s %10s %10s %10s %11s%s\n", title, before, "RSS", "Anon", "File", "Shared",
                "Swap", "Growth", after);
}

/* Its container or unit, after `before`; and its host, if that is another. */
static void print_place(FILE *file, const Profile *profile, const Process *process, const char *before) {
        if (process->container || process->unit) {
                fputs(before, file);
                text_print(profile_string(profile, process_container(process) ?: process->unit), file);
        }
        if (process->host) {
                fputs(" on ", file);
                text_print(profile_string(profile, process->host), file);
        }
}

static void print_name(FILE *file, const Profile *profile, ProcessId id) {
        const Process *process = profile_process(profile, id);

        text_print(profile_string(profile, process_label(process)), file);
        if (process->pid)
                fprintf(file, " (%u)", process->pid);
        print_place(file, profile, process, " in ");
}

static void print_use(FILE *file, const Profile *profile, const MemoryUse *use) {
        print_sizes(file, use);
        fputs("  ", file);
        print_name(file, profile, use->process);
        fputc('\n', file);
}

static void print_rest(FILE *file, size_t n_shown, size_t n) {
        if (n_shown < n)
                fprintf(file, "# %zu more; --limit or --json gives them\n", n - n_shown);
}

static void print_frames(const Printer *printer, const Holding *holding) {
        const Profile *profile = printer->profile;
        Stack stack = profile_stack(profile, holding->stack);

        for (size_t i = 0; i < MIN(stack.n, printer->max_frames); i++) {
                const Frame *frame = profile_frame(profile, stack.frames[i]);
                const char *name = profile_frame_qualified(profile, stack.frames[i]);

                if (frame->file)
                        print_line(printer->file, "%14s%s  %s:%u", "", name, profile_string(profile, frame->file),
                                   frame->line);
                else
                        print_line(printer->file, "%14s%s", "", name);
        }
        if (stack.n > printer->max_frames || holding->cut)
                fprintf(printer->file, "%14s%s\n", "", stack.n > printer->max_frames ? "..." : "[incomplete]");
}

static void print_holdings(const Printer *printer, KillId kill, size_t max_rows) {
        size_t n = 0;

        ARRAY_FOREACH(holding, &printer->tables->holdings) {
                if (holding->kill != kill || n++ >= max_rows)
                        continue;
                fprintf(printer->file, "%10s  ", SIZE(holding->bytes));
                if (holding->stack)
                        fprintf(printer->file, "(+-%s) first touched", SIZE(holding_error_bytes(holding)));
                else
                        fputs("unattributed", printer->file);
                if (!kill) {
                        fputs(": ", printer->file);
                        print_name(printer->file, printer->profile, holding->process);
                }
                fputc('\n', printer->file);
                print_frames(printer, holding);
        }
        print_rest(printer->file, max_rows, n);
}

static void print_victim(const Printer *printer, const Victim *victim) {
        const Kill *kill = victim->kill;
        FILE *file = printer->file;

        fprintf(file, "\n# Killed by the OOM killer at %s: ", TIME(kill->time_ns));
        print_name(file, printer->profile, victim->process);
        fprintf(file, "\n# It had %s resident", SIZE(kill_rss_bytes(kill)));
        if (kill->swap_bytes)
                fprintf(file, " and %s in swap", SIZE(kill->swap_bytes));
        if (kill->limit_bytes)
                fprintf(file, ", and its cgroup was at the limit of %s.", SIZE(kill->limit_bytes));
        else
                fputs(", and the machine was out of memory.", file);
        if (kill->growth_bytes)
                fprintf(file, " It had grown by %s since %s.", SIZE(kill->growth_bytes), TIME(kill->growth_start_ns));
        fputc('\n', file);
        print_holdings(printer, victim->id, printer->max_rows == SIZE_MAX ? SIZE_MAX : STACKS_PER_KILL);
}

static void print_processes(const Printer *printer) {
        const MemoryUses *all = &printer->tables->processes;
        _cleanup_(array_cleanup) MemoryUses growers = {};

        if (all->n > 0)
                print_columns(printer->file, "Processes", "", "  Process");
        for (size_t i = 0; i < all->n; i++)
                if (i < printer->max_rows)
                        print_use(printer->file, printer->profile, &all->items[i]);
                else if (memory_use_growth(&all->items[i]) >= GROWER_MIN_BYTES)
                        array_push(&growers, all->items[i]);
        print_rest(printer->file, printer->max_rows, all->n);

        array_sort(&growers, compare_growth);
        if (growers.n > 0)
                fputs("# Of those, these grew the most:\n", printer->file);
        for (size_t i = 0; i < MIN(growers.n, (size_t) GROWERS_MAX); i++)
                print_use(printer->file, printer->profile, &growers.items[i]);
}

static void print_groups(const Printer *printer) {
        const MemoryTables *tables = printer->tables;
        FILE *file = printer->file;

        if (tables->groups.n > 0)
                print_columns(file, "Units and containers", "", "      Limit  Name");
        for (size_t i = 0; i < MIN(tables->groups.n, printer->max_rows); i++) {
                const Group *group = &tables->groups.items[i];
                uint64_t limit_bytes = group->use.bytes[MEMORY_LIMIT];

                print_sizes(file, &group->use);
                fprintf(file, " %10s  ", limit_bytes ? SIZE(limit_bytes) : "none");
                if (!group->member->unit && !group->member->container)
                        text_print(profile_string(printer->profile, group->member->cgroup), file);
                print_place(file, printer->profile, group->member, "");
                fputc('\n', file);
        }
        print_rest(file, printer->max_rows, tables->groups.n);
}

static void print_series(const Printer *printer) {
        const MemoryTables *tables = printer->tables;
        size_t n_in_step = 0;

        print_columns(printer->file, "Sizes at the end of each step, and growth in it", "Time                ",
                      "  Process");
        ARRAY_FOREACH(step, &tables->steps) {
                n_in_step = step > tables->steps.items && step[-1].time_ns == step->time_ns ? n_in_step + 1 : 0;
                if (n_in_step >= printer->max_rows)
                        continue;
                fprintf(printer->file, "%-20s", n_in_step == 0 ? TIME(step->time_ns) : "");
                print_use(printer->file, tables->series, step);
        }
}

static bool has_living_holdings(const MemoryTables *tables) {
        ARRAY_FOREACH(holding, &tables->holdings)
                if (!holding->kill)
                        return true;
        return false;
}

void memory_print_text(const MemoryTables *tables, const Source *source, size_t max_rows, size_t max_frames,
                       FILE *file) {
        Printer printer = { tables, tables->profile, max_rows ?: SIZE_MAX, max_frames ?: SIZE_MAX, file };

        source_print_heading(source, tables->profile, file);
        for (size_t i = 0; i < MIN(tables->victims.n, printer.max_rows); i++)
                print_victim(&printer, &tables->victims.items[i]);
        print_rest(file, printer.max_rows, tables->victims.n);
        if (tables->series)
                return print_series(&printer);

        print_processes(&printer);
        print_groups(&printer);
        if (has_living_holdings(tables)) {
                fputs("\n# Anonymous memory that is still resident, by the stack that first touched it\n", file);
                print_holdings(&printer, 0, printer.max_rows);
        }
        if (tables->holdings.n > 0)
                fputs("\n# \"First touched\" is not \"allocated\": an allocator hands out again what other code has "
                      "touched.\n# For who allocated and did not free: cpuprof heap -p PID\n",
                      file);
}
