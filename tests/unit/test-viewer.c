/* The viewer without a terminal or a daemon: profiles and keys go in, and lines of text come out. */
#include <locale.h>
#include <regex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "client/top/keys.h"
#include "client/top/notices.h"
#include "client/top/screen.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define START_NS (1772359200 * NS_PER_SEC)
#define HZ 100
#define WINDOW_SECONDS 10

typedef struct Work {
        unsigned count;
        const char *user, *kernel; /* outermost first, with spaces between */
        const char *program, *comm, *unit;
        uint32_t pid, tid, uid, cpu, parent_pid;
        bool cut, exits;
} Work;

typedef struct Rig {
        Endpoint endpoint;
        Source source;
        Dictionary *dictionary;
        Viewer viewer;
        Canvas canvas;
        Bytes text;
        int width, height;
        uint32_t n_cpus;
        uint64_t now_ns;
        Span figures;
} Rig;

static const Work shop[] = {
        { 40, "main serve parse" },
        { 10, "main load parse", .tid = 101, .comm = "loader" },
        { 15, "main walk walk walk" },
        { 5, "main serve read", "do_syscall_64 vfs_read zzz_helper" },
        { 20, "main sort", .program = "db", .pid = 200, .uid = 61001, .unit = "db.service", .cpu = 1,
          .parent_pid = 100 },
        { 10, "vacuum", "asm_exc_page_fault handle_mm_fault", "db", .pid = 201, .uid = 61001, .unit = "db.service",
          .cpu = 1, .cut = true },
        {},
};

static StackId stack_make(Profile *profile, const char *names, const char *module, ModuleKind kind) {
        _cleanup_free_ char *copy = string_copy(names ?: "");
        ModuleId place =
                profile_add_row(profile, ROW_MODULE, &(Module){ profile_add_string(profile, module), .kind = kind });
        FrameId frames[32];
        size_t n = 0;

        for (char *rest, *name = strtok_r(copy, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
                SymbolId symbol =
                        profile_add_row(profile, ROW_SYMBOL, &(Symbol){ profile_add_string(profile, name), place });

                frames[ELEMENTSOF(frames) - ++n] = profile_add_row(profile, ROW_FRAME, &(Frame){ symbol });
        }
        return profile_add_stack(profile, frames + ELEMENTSOF(frames) - n, n);
}

static void work_add(Profile *profile, const Work *work) {
        const char *program = work->program ?: "app";
        Process parent = { .pid = work->parent_pid, .name = work->parent_pid ? profile_add_string(profile, "app") : 0 };
        Process process = { .pid = work->pid ?: 100, .uid = work->uid, .name = profile_add_string(profile, program) };
        Sample sample = { profile->start_ns, 1, .cpu = work->cpu, .count = work->count };

        process.parent = profile_add_row(profile, ROW_PROCESS, &parent);
        process.end_ns = work->exits ? profile->end_ns : 0;
        process.unit = profile_add_string(profile, work->unit);
        sample.thread =
                profile_add_row(profile, ROW_THREAD,
                                &(Thread){ profile_add_row(profile, ROW_PROCESS, &process), work->tid ?: process.pid,
                                           profile_add_string(profile, work->comm ?: program) });
        sample.user_stack = stack_make(profile, work->user, program, MODULE_NATIVE);
        sample.kernel_stack = stack_make(profile, work->kernel, "[kernel]", MODULE_KERNEL);
        sample.cut = work->cut ? profile_add_string(profile, "stack-too-large") : 0;
        sample.value = work->count * NS_PER_SEC / HZ;
        profile_add_sample(profile, &sample);
        profile_add_cpu(profile, &(CpuTotal){ sample.time_ns, 1, work->cpu, work->kernel ? 0 : work->count,
                                              work->kernel ? work->count : 0 });
}

static void draw(Rig *rig) {
        screen_compose(&rig->viewer, rig->width, rig->height, &rig->canvas);
        rig->text.n = 0;
        ARRAY_FOREACH(line, &rig->canvas.lines) {
                _cleanup_free_ char *text = line_text(line);

                array_append(&rig->text, text, strlen(text));
                array_push(&rig->text, '\n');
        }
        array_push(&rig->text, '\0');
}

/* One second passes, with this work in it. */
static void tick(Rig *rig, const Work *works) {
        _cleanup_(profile_freep) Profile *profile = profile_new(DETAIL_CPU);
        SliceBuffer *buffer = &rig->viewer.feed.streams[STREAM_MAIN].buffer;
        Span span = rig->figures;

        profile->start_ns = span.start_ns = rig->now_ns;
        profile->end_ns = span.end_ns = rig->now_ns += NS_PER_SEC;
        span.covered_ns = NS_PER_SEC;
        profile_add_span(profile, &span);
        profile_add_row(
                profile, ROW_EVENT,
                &(Event){ profile_add_string(profile, "cpu-clock"), profile_add_string(profile, "nanoseconds"), HZ });
        for (uint32_t cpu = 0; cpu < rig->n_cpus; cpu++)
                profile_add_cpu(profile, &(CpuTotal){ span.start_ns, 1, cpu });
        for (; works->count; works++)
                work_add(profile, works);
        ARRAY_FOREACH(total, &profile->cpus)
                total->idle = HZ - MIN(total->user + total->kernel, (uint64_t) HZ);

        _cleanup_(profile_update_deinit) ProfileUpdate update = row_store_copy(&rig->viewer.store, profile);
        if (buffer->n_messages == 0)
                slice_buffer_begin(buffer, &rig->viewer.store, &update, NS_PER_SEC);
        else
                slice_buffer_update(buffer, &rig->viewer.store, &update);
        draw(rig);
}

static void press(Rig *rig, int code) {
        keys_press(&rig->viewer, code);
        draw(rig);
}

static void type(Rig *rig, const char *text) {
        for (; *text; text++)
                press(rig, *text);
}

static bool shows(const Rig *rig, const char *pattern) {
        regex_t regex;

        assert_int_equal(regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB), 0);
        bool found = regexec(&regex, rig->text.items, 0, NULL, 0) == 0;
        regfree(&regex);
        return found;
}

#define expect_screen(rig, pattern, wanted)                                                \
        do {                                                                               \
                if (shows(rig, pattern) != (wanted)) {                                     \
                        fputs((rig)->text.items, stderr);                                  \
                        fail_msg("the screen %s %s", (wanted) ? "lacks" : "has", pattern); \
                }                                                                          \
        } while (0)
#define assert_shows(rig, pattern) expect_screen(rig, pattern, true)
#define assert_lacks(rig, pattern) expect_screen(rig, pattern, false)
#define assert_cursor(rig, text) assert_string_equal(pane_row((rig)->viewer.pane)->name, text)

static int rig_setup(void **state) {
        Rig *rig = *state = memory_new(Rig, 1);

        *rig = (Rig){
                .viewer.settings.period = PERIOD_WINDOW, .width = 140, .height = 40, .n_cpus = 2, .now_ns = START_NS
        };
        setlocale(LC_CTYPE, "C.UTF-8");
        rig->dictionary = dictionary_new();
        viewer_init(&rig->viewer, rig->dictionary, &rig->endpoint, &rig->source, NS_PER_SEC);
        rig->viewer.settings.is_local = false;
        rig->viewer.feed.is_live = true;
        rig->viewer.feed.streams[STREAM_MAIN].buffer.window_ns = WINDOW_SECONDS * NS_PER_SEC;
        return 0;
}

static int rig_teardown(void **state) {
        Rig *rig = *state;

        viewer_deinit(&rig->viewer);
        dictionary_free(rig->dictionary);
        canvas_deinit(&rig->canvas);
        array_deinit(&rig->text);
        free(rig);
        return 0;
}

static void threads_are_grouped(void **state) {
        Rig *rig = *state;

        tick(rig, shop);
        assert_shows(rig, "CPU 0 .* 5% kernel +65% user +30% idle");
        assert_shows(rig, "^ +60.0 +5.0 +55.0 +40.0 ▓+█+·+ +60.0 +100 +100 root +app");
        assert_shows(rig, "^ +10.0 +0.0 +10.0 +90.0 █+·+ +10.0 +100 +101 root +loader");
        press(rig, 'g');
        assert_shows(rig, "^ +70.0 +5.0 +65.0 .* 100 root +app");
        press(rig, 'g');
        assert_shows(rig, "^ +30.0 +10.0 +20.0 .* 2 db$");
        press(rig, 'g');
        assert_shows(rig, "^ +30.0 .* 2 61001$");
        press(rig, 'g');
        assert_shows(rig, "^ +30.0 .* 2 db.service$");
        press(rig, 'g');
        assert_shows(rig, "^ +90.0 .* 100 root +app.*\n +20.0 .* 200 61001 +└ db.*\n +10.0 .* 201 61001 +db");
}

static void what_is_busy_now_comes_first(void **state) {
        Rig *rig = *state;

        for (int i = 0; i < 6; i++)
                tick(rig, (Work[]){ { 100, "main", .program = "gone", .pid = 300, .exits = i == 5 },
                                    { 50, "main", .program = "calm", .pid = 400, .cpu = 1 },
                                    {} });
        for (int i = 0; i < 2; i++)
                tick(rig, (Work[]){ { 20, "main", .program = "new", .pid = 500 }, {} });
        assert_shows(rig, "▾Now%.*\n +5.0 .* 20.0 .* new.*\n +75.0 .* exited .* gone.*\n +37.5 .* 0.0 .* calm");
}

static void symbols_count_recursion_once(void **state) {
        Rig *rig = *state;

        tick(rig, shop);
        press(rig, '2');
        assert_shows(rig, "^ +50.0 +50.0 +50.0 +50 \\[u\\] app +parse$");
        assert_shows(rig, "^ +15.0 +15.0 +15.0 +15 \\[u\\] app +walk$");
        assert_shows(rig, "^ +0.0 +70.0 .* app +main$");
        press(rig, 'c');
        assert_shows(rig, " 0 +20 \\[u\\] db +sort$");
        assert_shows(rig, " 5 +10 \\[k\\] +Kernel total\n.* 65 +20 \\[u\\] +User total$");
        type(rig, "cf");
        assert_shows(rig, "^ +65.0 +70.0 .*\\[user code\\] +app \\(100\\)$");
        assert_lacks(rig, "parse");
        type(rig, "fK");
        assert_shows(rig, "^ +66.7 .* handle_mm_fault$");
        assert_lacks(rig, "\\[u\\]");
        press(rig, 'U');
        assert_lacks(rig, "\\[k\\]");
}

static void the_last_line_counts_what_is_left_out(void **state) {
        Rig *rig = *state;

        rig->width = 80;
        rig->height = 10;
        tick(rig, shop);
        press(rig, '2');
        assert_shows(rig, "zzz_helper\n9 more symbols  ");
        rig->height = 8;
        draw(rig);
        assert_shows(rig, "walk\n11 more symbols \\(15.0%\\)");
}

static void kernel_functions_are_explained(void **state) {
        Rig *rig = *state;

        tick(rig, shop);
        press(rig, '3');
        assert_shows(rig, "■ memory 10.0  ■ filesystem 5.0$");
        assert_shows(rig, "^ *10.0 +10.0 memory +handle_mm_fault +[A-Z].*page");
        assert_shows(rig, "^ *5.0 +5.0 filesystem +zzz_helper +Called under vfs_read: [A-Z]");
}

static void stacks_are_whole_or_only_the_kernel(void **state) {
        Rig *rig = *state;

        tick(rig, shop);
        press(rig, '4');
        assert_shows(rig, "^ +40.0 +40.0 █+ app +parse ← serve ← main$");
        assert_shows(rig, "zzz_helper ← vfs_read ← do_syscall_64 ⇐ read ← serve ← main$");
        assert_shows(rig, "⇐ vacuum ← \\[incomplete: stack-too-large\\]$");
        press(rig, 'K');
        assert_shows(rig, "^ +33.3 .* zzz_helper ← vfs_read ← do_syscall_64$");
}

static void the_flame_graph_moves_and_zooms(void **state) {
        Rig *rig = *state;

        rig->width = 100;
        tick(rig, shop);
        press(rig, '5');
        assert_shows(rig, "^▏all\n▏app {66}▏db\n▏main {65}▏main {15}▏\\[incompl…\n▏serve {39}▏walk {10}▏load {5}▏sort");
        for (int i = 0; i < 3; i++)
                press(rig, CODE_DOWN);
        press(rig, CODE_RIGHT);
        assert_cursor(rig, "walk");
        press(rig, CODE_ENTER);
        assert_shows(rig, "^Selection: function walk\n▏walk\n▏walk\n▏walk\n\n");
        press(rig, CODE_DOWN);
        press(rig, CODE_ENTER);
        press(rig, CODE_ESCAPE);
        assert_shows(rig, "^Selection: function walk\n▏walk\n▏walk\n▏walk\n\n");
        press(rig, CODE_ESCAPE);
        assert_shows(rig, "^▏app +▏db$");
        assert_lacks(rig, "Selection");
}

static void trees_list_callees_and_callers(void **state) {
        Rig *rig = *state;

        tick(rig, shop);
        type(rig, "5T");
        assert_shows(rig, "^ +45.0 +0.0 .*▾ serve\n +40.0 +40.0 .*· parse\n +5.0 +0.0 .*▾ read$");
        press(rig, 'T');
        assert_shows(rig, "^ +50.0 .*▾ parse\n +40.0 .*▾ serve\n +40.0 .* main\n +40.0 .* app\n +10.0 .*▾ load$");
        press(rig, CODE_LEFT);
        assert_shows(rig, "▸ parse\n.*▾ sort$");
}

static void narrowing_holds_in_every_view(void **state) {
        Rig *rig = *state;

        tick(rig, shop);
        type(rig, "/loader\n\n2");
        assert_shows(rig, "^Selection: thread loader \\(101\\)$");
        assert_shows(rig, "^ *100.0 +100.0 +10.0 +10 .* parse$");
        press(rig, CODE_ESCAPE);
        type(rig, "/main\n\n1");
        assert_shows(rig, "^Selection: function main$");
        assert_lacks(rig, " 201 ");
        press(rig, CODE_ESCAPE);
        type(rig, "2/sort\nd");
        assert_shows(rig, "^Selection: module db$");
        press(rig, CODE_ESCAPE);
        type(rig, "/parse\nt");
        assert_shows(rig, "^Selection: thread app \\(100\\)$");
}

static void a_name_is_no_glob(void **state) {
        Rig *rig = *state;

        tick(rig, (Work[]){ { 20, "operator*" }, { 10, "operator+" }, {} });
        type(rig, "2\n");
        assert_shows(rig, "samples 20 ");
}

static void the_cursor_follows_its_item(void **state) {
        _cleanup_(array_cleanup) ARRAY(Work) crowd = {};
        Rig *rig = *state;

        tick(rig, shop);
        type(rig, "2");
        press(rig, CODE_DOWN);
        assert_cursor(rig, "sort");
        tick(rig, (Work[]){ { 100, "main sort", .program = "db" }, {} });
        assert_cursor(rig, "sort");
        assert_int_equal(rig->viewer.pane->cursor, 0);

        /* Further down than the rows that are kept for a screen. */
        type(rig, "1/loader\n");
        for (uint32_t i = 0; i < 300; i++)
                array_push(&crowd, (Work){ 50, "main", .tid = 1000 + i });
        array_push(&crowd, (Work){});
        tick(rig, crowd.items);
        assert_cursor(rig, "loader");
        assert_true(rig->viewer.pane->cursor > 300);
        assert_shows(rig, " 101 root +loader");
}

static void rows_are_filtered_and_sorted(void **state) {
        Rig *rig = *state;

        tick(rig, shop);
        type(rig, "2>");
        assert_cursor(rig, "main");
        type(rig, ">>");
        assert_cursor(rig, "asm_exc_page_fault");
        type(rig, "I");
        assert_cursor(rig, "zzz_helper");
        type(rig, "4\\LOAD\n");
        assert_shows(rig, "parse ← load ← main\n\n");
        assert_lacks(rig, "serve");
        press(rig, CODE_ESCAPE);
        assert_shows(rig, "serve");
}

static void spans_keep_what_they_should(void **state) {
        Rig *rig = *state;

        tick(rig, (Work[]){ { 7, "before" }, {} });
        tick(rig, (Work[]){ { 50, "spike" }, {} });
        for (int i = 0; i < 2 * WINDOW_SECONDS; i++)
                tick(rig, (Work[]){ { 10, "steady" }, {} });
        press(rig, '2');
        assert_shows(rig, "window 10s .*samples 100 \\(\\+10\\)");
        assert_lacks(rig, "spike");
        press(rig, 'w');
        assert_shows(rig, "total 21s .*samples 250 ");
        assert_shows(rig, " 50 .* spike$");
        assert_lacks(rig, "before");
        press(rig, 'w');
        assert_shows(rig, "interval 1s .*samples 10 ");
        press(rig, 'r');
        tick(rig, (Work[]){ { 3, "after" }, {} });
        assert_shows(rig, "total 1s .*samples 3 ");
        assert_int_equal(rig->viewer.selection.buffer->slices.n, WINDOW_SECONDS);
}

static void a_pause_loses_nothing(void **state) {
        Rig *rig = *state;

        tick(rig, shop);
        tick(rig, (Work[]){ { 50, "spike" }, {} });
        tick(rig, (Work[]){ { 10, "steady" }, {} });
        type(rig, "2[[");
        for (int i = 0; i < 5 * WINDOW_SECONDS; i++)
                tick(rig, (Work[]){ { 10, "steady" }, {} });
        assert_shows(rig, "10:00:02  PAUSED  moment 1s");
        assert_shows(rig, "^ *100.0 .* 50 .* spike$");
        assert_true(rig->viewer.selection.buffer->slices.n <= 3 + 1 + WINDOW_SECONDS);
        press(rig, CODE_ESCAPE);
        assert_shows(rig, "10:00:53  window 10s .*samples 100 ");
        press(rig, 'w');
        assert_shows(rig, "samples 560 ");
}

static void the_clock_may_go_back(void **state) {
        Rig *rig = *state;

        tick(rig, shop);
        tick(rig, shop);
        rig->now_ns -= 3600 * NS_PER_SEC;
        tick(rig, shop);
        assert_shows(rig, "09:00:03 .*samples 100 ");
}

static void memory_is_bounded(void **state) {
        Rig *rig = *state;

        rig->viewer.max_bytes = 1;
        rig->viewer.feed.window_ns = WINDOW_SECONDS * NS_PER_SEC;
        tick(rig, shop);
        type(rig, "/app\n\n4b");
        for (int i = 0; i < WINDOW_SECONDS; i++) {
                assert_lacks(rig, "its limit");
                tick(rig, shop);
        }
        assert_shows(rig, "its limit, so the total starts again");
        assert_int_equal(row_store_size_bytes(&rig->viewer.store), 0);
        tick(rig, shop);
        assert_shows(rig, "^Selection: thread app \\(100\\)\n.*\n +66.7 .* parse ← serve ← main$");
}

/* Sums that were kept up from update to update must be those that are made anew. */
static void running_sums_are_exact(void **state) {
        static const char *const keys_of_views[] = { "1", "g", "2", "cf", "3", "4", "5", "T", "T", "K", "w", "w" };
        Rig *rig = *state;
        unsigned seed = 1;

        tick(rig, shop);
        for (size_t view = 0; view < ELEMENTSOF(keys_of_views); view++) {
                type(rig, keys_of_views[view]);
                for (int second = 0; second < 2 * WINDOW_SECONDS; second++) {
                        Work works[4] = {};

                        for (size_t i = 0; i < 3; i++) {
                                works[i] = shop[(size_t) rand_r(&seed) % (ELEMENTSOF(shop) - 1)];
                                works[i].count = 1 + (unsigned) rand_r(&seed) % 30;
                        }
                        tick(rig, works);
                }

                _cleanup_free_ char *kept_up = string_copy(rig->text.items);
                rig->viewer.is_stale = true;
                draw(rig);
                assert_string_equal(kept_up, rig->text.items);
        }
}

static void changes_are_told_from_noise(void **state) {
        Rig *rig = *state;

        for (int i = 0; i < WINDOW_SECONDS; i++)
                tick(rig, (Work[]){ { 40, "gone" }, { 20, "same" }, { 10, "slow" }, {} });
        press(rig, 'b');
        for (int i = 0; i < WINDOW_SECONDS; i++)
                tick(rig, (Work[]){ { 20, "same" }, { 60, "slow" }, {} });
        assert_shows(
                rig,
                "^ +\\+50.0 +10.0 +60.0 grew .* slow\n +-40.0 +40.0 +0.0 shrank .* gone\n +\\+0.0 .* noise .* same$");
}

static void the_header_explains_load_on_idle_cpus(void **state) {
        Rig *rig = *state;

        tick(rig, shop);
        assert_lacks(rig, "Waits view");
        rig->figures = (Span){ .lost[LOSS_BUFFER] = 3,
                               .load_ns = 8 * NS_PER_SEC,
                               .uninterruptible_ns = 7 * NS_PER_SEC,
                               .iowait_ns = NS_PER_SEC,
                               .pressure_io_ns = NS_PER_SEC / 4 };
        type(rig, "ww");
        tick(rig, (Work[]){ {} });
        assert_shows(rig, "lost 3 \\(\\+3\\)  buffer: 3 \\(\\+3\\)");
        assert_shows(rig, "^load 8.0 .* uninterruptible 7.0  iowait 50%  steal 0%  PSI .* io 25%  throttled 0%$");
        assert_shows(rig, "^why: .*I/O");
        type(rig, "K");
        assert_shows(rig, "uninterruptible sleep.*Waits view");
        assert_non_null(strstr(load_explain(&(Load){ .throttled = 0.5, .busy = 0.1, .n_cpus = 2 }), "cgroup"));
        assert_null(load_explain(&(Load){ .runnable = 2, .busy = 1, .uninterruptible = 1, .n_cpus = 2 }));
}

static void every_view_fits_every_size(void **state) {
        static const int widths[] = { 1, 12, 40, 80, 301 }, heights[] = { 1, 5, 10, 24, 90 };
        Rig *rig = *state;

        rig->n_cpus = 256;
        tick(rig, shop);
        tick(rig, (Work[]){ { 90, "日本語の関数の名前がとても長い場合はどうなるでしょうか e\xcc\x81\x1b[2J",
                              .comm = "日本語日本語日本語" },
                            {} });
        for (const char *key = "1T2c345TTb?"; *key; key++) {
                press(rig, *key);
                for (size_t i = 0; i < ELEMENTSOF(widths) * ELEMENTSOF(heights); i++) {
                        rig->width = widths[i % ELEMENTSOF(widths)];
                        rig->height = heights[i / ELEMENTSOF(widths)];
                        press(rig, i % 2 ? CODE_END : CODE_UP);
                        assert_null(strchr(rig->text.items, 0x1b));
                        ARRAY_FOREACH(line, &rig->canvas.lines)
                                assert_true(line->width <= rig->width);
                        if (rig->height >= 10 && rig->width >= 40) {
                                assert_int_equal(rig->canvas.lines.n, rig->height);
                                assert_true(rig->viewer.pane->n_shown >= 1);
                        }
                }
        }
}

static void many_cpus_leave_room_for_threads(void **state) {
        Rig *rig = *state;

        rig->n_cpus = 256;
        rig->width = 80;
        rig->height = 24;
        tick(rig, (Work[]){ { 100, "main", .cpu = 255 }, {} });
        assert_shows(rig, "^CPU 192 [· ]+█\n.*CPU%.*\n *100.0 ");
        type(rig, "2c");
        assert_shows(rig, "C255");
        assert_shows(rig, "the busiest . of 256 CPUs");
}

static void the_c_locale_gets_ascii(void **state) {
        Rig *rig = *state;

        setlocale(LC_CTYPE, "C");
        tick(rig, (Work[]){ { 90, "main 日" }, {} });
        for (const char *key = "123?5T4"; *key; key++) {
                press(rig, *key);
                assert_lacks(rig, "[^ -~\n]");
                assert_lacks(rig, "\\\\u2");
        }
        assert_shows(rig, "\\|+ app +\\\\u65e5 <- main$");
}

static void no_key_is_bound_twice_or_dangerous(void **state) {
        Rig *rig = *state;

        rig->height = 100;
        rig->width = 200;
        press(rig, '?');
        for (const Key *key = keys; key->run; key++) {
                if (key->label)
                        assert_non_null(strstr(rig->text.items, key->help));
                for (const int *code = key->codes; code < key->codes + ELEMENTSOF(key->codes) && *code; code++) {
                        assert_true(*code != 'k' && (*code < CODE_F0 + 7 || *code > CODE_F0 + 9));
                        for (const Key *earlier = keys; earlier < key; earlier++)
                                for (size_t i = 0; i < ELEMENTSOF(key->codes); i++)
                                        assert_false(earlier->codes[i] == *code &&
                                                     (!earlier->view || earlier->view == key->view));
                }
        }
}

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

int main(void) {
        const struct CMUnitTest tests[] = {
                RIG_TEST(threads_are_grouped),
                RIG_TEST(what_is_busy_now_comes_first),
                RIG_TEST(symbols_count_recursion_once),
                RIG_TEST(the_last_line_counts_what_is_left_out),
                RIG_TEST(kernel_functions_are_explained),
                RIG_TEST(stacks_are_whole_or_only_the_kernel),
                RIG_TEST(the_flame_graph_moves_and_zooms),
                RIG_TEST(trees_list_callees_and_callers),
                RIG_TEST(narrowing_holds_in_every_view),
                RIG_TEST(a_name_is_no_glob),
                RIG_TEST(the_cursor_follows_its_item),
                RIG_TEST(rows_are_filtered_and_sorted),
                RIG_TEST(spans_keep_what_they_should),
                RIG_TEST(a_pause_loses_nothing),
                RIG_TEST(the_clock_may_go_back),
                RIG_TEST(memory_is_bounded),
                RIG_TEST(running_sums_are_exact),
                RIG_TEST(changes_are_told_from_noise),
                RIG_TEST(the_header_explains_load_on_idle_cpus),
                RIG_TEST(every_view_fits_every_size),
                RIG_TEST(many_cpus_leave_room_for_threads),
                RIG_TEST(the_c_locale_gets_ascii),
                RIG_TEST(no_key_is_bound_twice_or_dangerous),
        };

        setenv("TZ", "UTC", true);

        return cmocka_run_group_tests(tests, NULL, NULL);
}
