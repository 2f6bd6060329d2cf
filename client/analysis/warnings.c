#include "client/analysis/warnings.h"

#include <inttypes.h>

#include "client/analysis/fold.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/model/matcher.h"
#include "proto/model/reason.h"

#define GAP_MIN_NS (500 * NS_PER_MSEC)
#define COMM_MAX_BYTES 15
#define NAMES_PRINTED_MAX 3
#define NAMES_PRINTED_MIN_PERCENT 5

typedef struct Flaw {
        StringId reason;
        ModuleId module;
        uint32_t is_cut;
} Flaw;

typedef struct FlawCount {
        uint64_t samples;
        const Sample *last_counted;
} FlawCount;

/* Takes over `message`. */
static Notice *warnings_add(Warnings *warnings, Severity severity, const char *code, char *message, const char *fix) {
        array_push(warnings, (Notice){ severity, string_copy(code), message, string_copy(fix) });
        return array_last(warnings);
}

static const char *no_match_fix(const Query *query) {
        ARRAY_FOREACH(term, &query->terms[FILTER_COMM])
                if (strlen(term->text) > COMM_MAX_BYTES)
                        return "the kernel keeps only 15 bytes of a thread's name; shorten it, or use --process";
        if (query->terms[FILTER_EVENT].n > 0)
                return "check that the event was recorded; the live window holds " PROFILE_DEFAULT_EVENT;
        if (query_narrows(query))
                return "names are matched whole, and only what was running and is yours to see has samples; "
                       "'cpuprof report --sort process,pid' lists that";
        return "widen the selection, or let the daemon sample for longer";
}

static void add_losses(Warnings *warnings, const ProfileTotals *totals) {
        static const struct {
                const char *cause, *fix;
        } losses[LOSS_MAX] = {
                [LOSS_BUFFER] = { "the kernel's buffer was full", "lower the frequency, in cpuprofd.conf or with -F" },
                [LOSS_RESOLVER] = { "the resolver crashed, stalled or fell behind", "see the daemon's log" },
                [LOSS_MEMORY] = { "the window was at its size limit",
                                  "in cpuprofd.conf, raise window-size, or lower window or frequency" },
                [LOSS_THROTTLE] = { "the kernel throttled sampling, or skipped ticks, as it does while a "
                                    "tracepoint is being traced",
                                    "stop tracing frequent events, lower the frequency, or raise "
                                    "kernel.perf_event_max_sample_rate" },
        };

        for (Loss loss = 0; loss < LOSS_MAX; loss++)
                if (totals->span.lost[loss] > 0)
                        warnings_add(warnings, SEVERITY_MISSING, "lost",
                                     string_format("%" PRIu64 " samples were lost: %s", totals->span.lost[loss],
                                                   losses[loss].cause),
                                     losses[loss].fix);
}

static void add_missing(Warnings *warnings, const Profile *profile, const Query *query, const ProfileTotals *totals) {
        uint64_t length_ns = profile->end_ns - profile->start_ns, covered_ns = totals->span.covered_ns;
        /* A second whose samples were all dropped covers no time, and in a sum of spans looks like any other gap. */
        const char *cause = totals->span.lost[LOSS_MEMORY]
                                    ? "dropped at the window's size limit, or not sampled"
                                    : "not sampled: the daemon was down or paused, or the machine slept";

        if (totals->user + totals->kernel + totals->idle + totals->hidden == 0)
                warnings_add(warnings, SEVERITY_MISSING, "no-match", string_copy("no sample matches the selection"),
                             profile->spans.n > 0 ? no_match_fix(query)
                             : profile->is_sum && !profile->host
                                     ? "no host has that name; 'cpuprof report --sort host' lists them"
                                     : "");
        if (!profile->is_sum && covered_ns < length_ns && length_ns - covered_ns >= GAP_MIN_NS)
                warnings_add(warnings, SEVERITY_MISSING, "gap",
                             string_format("%.1f s of these %.1f s were %s", ns_to_seconds(length_ns - covered_ns),
                                           ns_to_seconds(length_ns), cause),
                             "rates count only the time that was sampled");
        add_losses(warnings, totals);
}

static bool term_finds_thread(const Profile *rows, Filter filter, Term *term) {
        _cleanup_(matcher_deinit) Matcher matcher;
        Query query = {};

        query.terms[filter].items = term;
        query.terms[filter].n = 1;
        matcher_init(&matcher, rows, &query);
        for (ThreadId id = 1; id < profile_end(rows, ROW_THREAD); id++)
                if (matcher_takes_thread(&matcher, id))
                        return true;
        return false;
}

bool warning_bears_on(const Profile *rows, const Warning *warning, const Query *query) {
        bool picks_processes = false;

        if (strcmp(profile_string(rows, warning->code), "hidden") != 0)
                return true;
        for (Filter filter = 0; filter <= FILTER_CGROUP; filter++)
                ARRAY_FOREACH(term, &query->terms[filter]) {
                        if (!term_finds_thread(rows, filter, term))
                                return true;
                        picks_processes = true;
                }
        return !picks_processes;
}

static void add_stored(Warnings *warnings, const Profile *profile, const Query *query) {
        static const char *const missing[] = { "no-match", "gap", "lost", "partial", "damaged" };

        for (uint32_t id = 1; id < profile_end(profile, ROW_WARNING); id++) {
                const Warning *warning = profile_warning(profile, id);
                const char *code = profile_string(profile, warning->code);
                Severity severity = SEVERITY_NOTE;

                if (!warning_bears_on(profile, warning, query))
                        continue;
                for (size_t i = 0; i < ELEMENTSOF(missing); i++)
                        if (strstr(code, missing[i]))
                                severity = SEVERITY_MISSING;
                warnings_add(warnings, severity, code, string_copy(profile_string(profile, warning->message)),
                             profile_string(profile, warning->fix));
        }
}

static void count_flaw(Table *counts, Flaw flaw, const Sample *sample) {
        FlawCount *count = table_put(counts, &flaw);

        if (EXCHANGE(count->last_counted, sample) != sample)
                count->samples += sample->count;
}

static void count_unnamed(Table *counts, const Profile *profile, Stack stack, const Sample *sample) {
        for (size_t i = 0; i < stack.n; i++) {
                const Symbol *symbol = profile_frame_symbol(profile, stack.frames[i]);

                if (symbol->unnamed)
                        count_flaw(counts, (Flaw){ symbol->unnamed, symbol->module }, sample);
        }
}

/* A reason's own fix is for a file that can be built again. */
static const char *flaw_fix(const ReasonInfo *reason, const Module *module, const char *place) {
        if (module->kind == MODULE_JIT &&
            (reason == reason_info(REASON_NO_UNWIND_TABLES) || reason == reason_info(REASON_STACK_NOT_COPIED)))
                return "if its runtime can keep frame pointers in the code that it generates, turn that on";
        if (reason == reason_info(REASON_NO_SYMBOLS) && strcmp(place, "[vdso]") == 0)
                return "";
        return reason ? reason->fix : "";
}

static void add_flaw(Warnings *warnings, const Profile *profile, const Flaw *flaw, uint64_t samples, uint64_t busy) {
        const Module *module = profile_module(profile, flaw->module);
        const char *code = profile_string(profile, flaw->reason);
        const char *place = profile_string(profile, module->path ?: module->name);
        const ReasonInfo *reason = reason_find(code);
        double percent = 100 * (double) samples / (double) MAX(busy, UINT64_C(1));
        char *message = string_format("%.1f%% of samples have %s%s%s: %s", percent,
                                      flaw->is_cut ? "a stack that stops short" : "unnamed frames",
                                      *place ? " in " : "", place, reason ? reason->message : code);
        Notice *notice = warnings_add(warnings, SEVERITY_NAMES, code, message, flaw_fix(reason, module, place));

        notice->module = flaw->module;
        notice->is_cut = flaw->is_cut;
        notice->samples = samples;
        notice->percent = percent;
}

static void add_flaws(Warnings *warnings, const Profile *profile, Folder *folder, SampleTest *bears, void *userdata) {
        _cleanup_(table_deinit) Table counts = TABLE_INIT(Flaw, FlawCount);
        uint64_t busy = 0;

        ARRAY_FOREACH(sample, &profile->samples) {
                StackId shown = folder ? folder_fold(folder, sample->user_stack) : sample->user_stack;
                Stack user = profile_stack(profile, sample->user_stack);

                if (bears && !bears(profile, sample, userdata))
                        continue;
                busy += sample->count;
                count_unnamed(&counts, profile, profile_stack(profile, sample->kernel_stack), sample);
                count_unnamed(&counts, profile, profile_stack(profile, shown), sample);
                if (sample->cut) {
                        FrameId outermost = user.n > 0 ? user.frames[user.n - 1] : 0;

                        count_flaw(&counts,
                                   (Flaw){ sample->cut, profile_frame_symbol(profile, outermost)->module, true },
                                   sample);
                }
        }
        TABLE_FOREACH(FlawCount, count, &counts)
                add_flaw(warnings, profile, table_key(&counts, count), count->samples, busy);
}

static int compare_notices(const void *left, const void *right) {
        const Notice *a = left, *b = right;

        return COMPARE(b->severity, a->severity) ?: COMPARE(b->samples, a->samples) ?: strcmp(a->message, b->message);
}

Warnings warnings_collect(const Profile *profile, const Query *query) {
        ProfileTotals totals = profile_totals(profile, 0);
        Warnings warnings = {};

        add_missing(&warnings, profile, query ?: &(Query){}, &totals);
        add_stored(&warnings, profile, query ?: &(Query){});
        add_flaws(&warnings, profile, NULL, NULL, NULL);
        array_sort(&warnings, compare_notices);
        return warnings;
}

static void notice_deinit(Notice *notice) {
        free(notice->code);
        free(notice->message);
        free(notice->fix);
}

void warnings_narrow(Warnings *warnings, Profile *profile, bool is_folded, SampleTest *bears, void *userdata) {
        /* Unnamed leaves are folded too, but their names would make the answer finer. */
        _cleanup_(folder_deinit) Folder folder = { profile, .keeps_leaves = true };

        while (warnings->n > 0 && array_last(warnings)->severity == SEVERITY_NAMES)
                notice_deinit(&warnings->items[--warnings->n]);
        add_flaws(warnings, profile, is_folded ? &folder : NULL, bears, userdata);
        array_sort(warnings, compare_notices);
}

static bool sample_matches(const Profile *profile, const Sample *sample, void *matcher) {
        return matcher_takes_sample(matcher, sample);
}

void warnings_narrow_to_functions(Warnings *warnings, Profile *profile, bool is_folded, const char *glob,
                                  const char *other_glob) {
        _cleanup_(query_deinit) Query query = {};
        _cleanup_(matcher_deinit) Matcher matcher;

        if (glob)
                query_add(&query, FILTER_SYM, 0, glob, &(Error){});
        if (other_glob)
                query_add(&query, FILTER_SYM, 0, other_glob, &(Error){});
        matcher_init(&matcher, profile, &query);
        warnings_narrow(warnings, profile, is_folded, sample_matches, &matcher);
}

void warnings_deinit(Warnings *warnings) {
        ARRAY_FOREACH(notice, warnings)
                notice_deinit(notice);
        array_deinit(warnings);
}

void warnings_write_json(const Warnings *warnings, JsonWriter *json) {
        JSON_ARRAY(json)
                ARRAY_FOREACH(notice, warnings)
                        JSON_OBJECT(json) {
                                json_string(json_key(json, "code"), notice->code);
                                json_string(json_key(json, "message"), notice->message);
                                json_string(json_key(json, "fix"), notice->fix);
                                if (notice->severity == SEVERITY_NAMES) {
                                        json_uint(json_key(json, "samples"), notice->samples);
                                        json_double(json_key(json, "percent"), notice->percent);
                                }
                        }
}

void warnings_print(const Warnings *warnings, Severity least) {
        size_t n_names = 0;

        fflush(stdout);
        ARRAY_FOREACH(notice, warnings) {
                if (notice->severity < least ||
                    (notice->severity == SEVERITY_NAMES &&
                     (notice->percent < NAMES_PRINTED_MIN_PERCENT || n_names++ == NAMES_PRINTED_MAX)))
                        break;
                log_warning("%s: %s%s%s", notice->code, notice->message, *notice->fix ? "; " : "", notice->fix);
        }
}

int warnings_status(const Warnings *warnings, bool strict) {
        return strict && warnings->n > 0 && warnings->items[0].severity == SEVERITY_MISSING ? EXIT_FAILURE
                                                                                            : EXIT_SUCCESS;
}

int warnings_commit(const Warnings *warnings, Severity least, bool strict, Output *output) {
        int status = warnings_status(warnings, strict);
        Error error;

        if (output_commit(output, &error) < 0)
                return command_fail(&error);
        if (status != EXIT_SUCCESS)
                warnings_print(warnings, MIN(least, (Severity) SEVERITY_MISSING));
        else if (!output->reader_gone)
                warnings_print(warnings, least);
        return status;
}
