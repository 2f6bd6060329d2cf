#include <inttypes.h>
#include <langinfo.h>
#include <locale.h>

#include "client/analysis/wait-side.h"
#include "client/commands/waits/print.h"
#include "proto/base/text.h"

#define LEFT_WIDTH_MIN 30
#define LEFT_WIDTH_MAX 70 /* a longer name pushes the rest of its line along */
#define PREEMPTED_GROUPS_MAX 5

typedef struct Printer {
        const WaitsPrint *print;
        FILE *file;
        const char *waiter_mark, *peer_mark;
} Printer;

static bool locale_is_utf8(void) {
        locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t) 0);
        bool is_utf8 = locale && strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;

        if (locale)
                freelocale(locale);
        return is_utf8;
}

static void print_time(FILE *file, const char *before, uint64_t time_ns, const char *after) {
        char text[AMOUNT_TEXT_MAX_BYTES];

        fprintf(file, "%s%s%s", before, wait_format(time_ns, text), after);
}

/* Line 0 is the title. Returns the width. */
static size_t print_side_line(const WaitSide *side, size_t line, const char *mark, FILE *file) {
        if (line > side->frames.n)
                return 0;
        if (line == 0)
                return text_print(side->title, file);
        return text_print(mark, file) + text_print(side->frames.items[line - 1], file);
}

static void print_sides(const Printer *printer, const WaitGroup *group) {
        const WaitsPrint *print = printer->print;
        _cleanup_(wait_side_deinit) WaitSide waiter = wait_side_of_waiter(print->groups, group, print->max_frames);
        _cleanup_(wait_side_deinit) WaitSide peer = wait_side_of_peer(print->groups, group, print->max_frames);
        size_t width = LEFT_WIDTH_MIN;

        for (size_t line = 0; line <= waiter.frames.n; line++)
                width = CLAMP(print_side_line(&waiter, line, printer->waiter_mark, NULL), width,
                              (size_t) LEFT_WIDTH_MAX);
        for (size_t line = 0; line <= MAX(waiter.frames.n, peer.frames.n); line++) {
                fputs("    ", printer->file);

                size_t used = print_side_line(&waiter, line, printer->waiter_mark, printer->file);
                if (print_side_line(&peer, line, printer->peer_mark, NULL) > 0) {
                        fprintf(printer->file, "%*s", (int) (width - MIN(used, width) + 3), "");
                        print_side_line(&peer, line, printer->peer_mark, printer->file);
                }
                fputc('\n', printer->file);
        }
}

static void print_group(const Printer *printer, const WaitGroup *group) {
        const WaitGroups *groups = printer->print->groups;
        _cleanup_free_ char *what = group_describe(groups, group);
        bool preempted = group->key.kind == KIND_PREEMPTED;
        uint64_t time_ns = preempted ? group->runqueue_ns : group->wait_ns;
        FILE *file = printer->file;

        print_time(file, "\n", time_ns, "");
        fprintf(file, " (%.1f%%)  ",
                100 * (double) time_ns / (double) ((preempted ? groups->runqueue_ns : groups->wait_ns) ?: 1));
        text_print(what, file);
        fprintf(file, "  %" PRIu64 " wait%s", group->n_waits, group->n_waits == 1 ? "" : "s");
        print_time(file, ", mean ", time_ns / (group->n_waits ?: 1), "");
        print_time(file, ", longest ", group->longest_ns, "");
        if (!preempted && group->runqueue_ns)
                print_time(file, "; then ", group->runqueue_ns, " for a CPU");
        fputc('\n', file);
        print_sides(printer, group);
}

/* Threads that were preempted have slept for no time, so they are at the end. A deadlock is shown wherever it is. */
static void print_groups(const Printer *printer) {
        const WaitsPrint *print = printer->print;
        size_t n_shown = 0, n_preempted = 0;

        ARRAY_FOREACH(group, &print->groups->list) {
                bool preempted = group->key.kind == KIND_PREEMPTED;

                if (preempted ? n_preempted >= MIN(print->max_groups, (size_t) PREEMPTED_GROUPS_MAX)
                              : n_shown >= print->max_groups && !group->is_deadlocked)
                        continue;
                if (preempted && n_preempted++ == 0)
                        fputs("\n# Preempted, with shares of the time spent waiting for a CPU:\n", printer->file);
                print_group(printer, group);
                n_shown++;
        }
        if (n_shown < print->groups->list.n)
                fprintf(printer->file, "\n# %zu more; --limit or --json gives them\n", print->groups->list.n - n_shown);
}

void waits_print_text(const WaitsPrint *print, FILE *file) {
        const WaitGroups *groups = print->groups;
        bool utf8 = locale_is_utf8();
        Printer printer = { print, file, utf8 ? "← " : "< ", utf8 ? "→ " : "> " };

        source_print_heading(print->source, groups->rows, file);
        if (groups->by == BY_LOCK_PAIR) {
                print_time(file, "# Waited: ", groups->wait_ns, " for locks");
                if (groups->rest_ns)
                        print_time(file, "; --all adds ", groups->rest_ns, " of rest, as on condition variables");
        } else {
                print_time(file, "# Waited: ", groups->wait_ns, " asleep");
                print_time(file, ", and ", groups->runqueue_ns, " for a CPU");
        }
        fputc('\n', file);
        if (groups->list.n > 0)
                fprintf(file, "# Frames: %swaiter, %s%s, innermost first\n", printer.waiter_mark, printer.peer_mark,
                        groups->by == BY_LOCK_PAIR ? "holder" : "waker");
        print_groups(&printer);
}
