#include <inttypes.h>
#include <langinfo.h>
#include <locale.h>

#include "client/analysis/wait-side.h"
#include "client/commands/waits/print.h"
#include "proto/base/text.h"

#define LEFT_WIDTH_MIN 30
#define LEFT_WIDTH_MAX 70 /* a longer name pushes the rest of its line along */
#define MINOR_GROUPS_MAX 5

typedef enum Section {
        SECTION_WORK, /* or all pairs */
        SECTION_RUNNABLE,
        SECTION_REST,
} Section;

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

static Section group_section(const WaitGroups *groups, const WaitGroup *group) {
        if (wait_kind_is_runnable(group->key.kind))
                return SECTION_RUNNABLE;
        return groups->by != BY_LOCK_PAIR && group->key.is_rest ? SECTION_REST : SECTION_WORK;
}

static uint64_t section_total_ns(const WaitGroups *groups, Section section) {
        uint64_t rest_ns = groups->by == BY_LOCK_PAIR ? 0 : groups->rest_ns;

        return section == SECTION_RUNNABLE ? groups->runqueue_ns
               : section == SECTION_REST   ? rest_ns
                                           : groups->wait_ns - rest_ns;
}

static void print_share(FILE *file, uint64_t time_ns, uint64_t total_ns) {
        print_time(file, "", time_ns, "");
        fprintf(file, " (%.1f%%)  ", 100 * (double) time_ns / (double) (total_ns ?: 1));
}

/* Rest takes one line, unless it was asked for. */
static void print_group(const Printer *printer, const WaitGroup *group) {
        const WaitGroups *groups = printer->print->groups;
        _cleanup_free_ char *what = group_describe(groups, group);
        Section section = group_section(groups, group);
        bool preempted = section == SECTION_RUNNABLE;
        uint64_t time_ns = preempted ? group->runqueue_ns : group->wait_ns;
        bool is_brief = section == SECTION_REST && !printer->print->with_rest && groups->rest_ns < groups->wait_ns;
        FILE *file = printer->file;

        fputs(is_brief ? "" : "\n", file);
        print_share(file, time_ns, section_total_ns(groups, section));
        if (is_brief) {
                _cleanup_(wait_side_deinit) WaitSide side = wait_side_of_waiter(groups, group, 0);
                const char *function = wait_function(groups->rows, group->key.user_stack);

                return print_line(file, "%s  %s%s%s", what, side.title, *function ? ", in " : "", function);
        }
        text_print(what, file);
        fprintf(file, "  %" PRIu64 " wait%s", group->n_waits, group->n_waits == 1 ? "" : "s");
        print_time(file, ", mean ", time_ns / (group->n_waits ?: 1), "");
        print_time(file, ", longest ", group->longest_ns, "");
        if (!preempted && group->runqueue_ns)
                print_time(file, "; then ", group->runqueue_ns, " for a CPU");
        fputc('\n', file);
        print_sides(printer, group);
}

/* The sleeps that it followed have it too, but most of those may be rest, and not shown. */
static uint64_t after_wake_ns(const WaitGroups *groups) {
        uint64_t time_ns = 0;

        ARRAY_FOREACH(group, &groups->list)
                time_ns += wait_kind_is_runnable(group->key.kind) ? 0 : group->runqueue_ns;
        return time_ns;
}

/* Returns how many groups it has shown. A deadlock is shown wherever it is. */
static size_t print_section(const Printer *printer, Section section) {
        static const char *const headings[] = {
                [SECTION_WORK] = "Asleep with work in hand",
                [SECTION_RUNNABLE] = "Waiting for a CPU",
                [SECTION_REST] = "At rest, waiting to be given work",
        };
        const WaitsPrint *print = printer->print;
        bool is_minor = section == SECTION_RUNNABLE || (section == SECTION_REST && !print->with_rest);
        size_t max_groups = is_minor && !print->has_limit ? MINOR_GROUPS_MAX : print->max_groups, n = 0;
        uint64_t woken_ns = section == SECTION_RUNNABLE ? after_wake_ns(print->groups) : 0;

        if (woken_ns) {
                fprintf(printer->file, "\n# %s:\n\n", headings[section]);
                print_share(printer->file, woken_ns, print->groups->runqueue_ns);
                fputs("after being woken\n", printer->file);
        }
        ARRAY_FOREACH(group, &print->groups->list) {
                if (group_section(print->groups, group) != section || (n >= max_groups && !group->is_deadlocked))
                        continue;
                if (n++ == 0 && !woken_ns && print->groups->by != BY_LOCK_PAIR)
                        fprintf(printer->file, "\n# %s:\n", headings[section]);
                print_group(printer, group);
        }
        return n;
}

static void print_totals(const WaitGroups *groups, FILE *file) {
        if (groups->by == BY_LOCK_PAIR) {
                print_time(file, "# Waited: ", groups->wait_ns, " for locks");
                if (groups->rest_ns)
                        print_time(file, "; --all adds ", groups->rest_ns, " of rest, as on condition variables");
                fputs("\n# Unseen: " UNSEEN_LOCKS "; " UNSEEN_LOCKS_FIX, file);
        } else {
                print_time(file, "# Waited: ", groups->wait_ns - groups->rest_ns, " asleep with work in hand");
                print_time(file, ", ", groups->rest_ns, " at rest");
                print_time(file, ", and ", groups->runqueue_ns, " for a CPU");
                if (groups->throttled_ns)
                        print_time(file, " (", groups->throttled_ns, " of it throttled by a CPU limit)");
        }
        fputc('\n', file);
}

void waits_print_text(const WaitsPrint *print, FILE *file) {
        const WaitGroups *groups = print->groups;
        bool utf8 = locale_is_utf8();
        Printer printer = { print, file, utf8 ? "← " : "< ", utf8 ? "→ " : "> " };
        bool lacks_cpu = section_total_ns(groups, SECTION_RUNNABLE) > section_total_ns(groups, SECTION_WORK);

        source_print_heading(print->source, groups->rows, file);
        print_totals(groups, file);
        if (groups->list.n > 0)
                fprintf(file, "# Frames: %swaiter, %s%s, innermost first%s\n", printer.waiter_mark, printer.peer_mark,
                        groups->by == BY_LOCK_PAIR ? "holder" : "waker", groups->folder ? "; --unfold shows all" : "");

        size_t n_shown = print_section(&printer, lacks_cpu ? SECTION_RUNNABLE : SECTION_WORK);
        n_shown += print_section(&printer, lacks_cpu ? SECTION_WORK : SECTION_RUNNABLE);
        n_shown += print_section(&printer, SECTION_REST);
        if (n_shown < groups->list.n)
                fprintf(file, "\n# %zu more; --limit or --json gives them\n", groups->list.n - n_shown);
}
