/* `locks` and `offcpu`, which differ in what they ask for and how they sum it. */
#include "client/analysis/wait-side.h"
#include "client/base/csv.h"
#include "client/base/output.h"
#include "client/commands/waits/print.h"
#include "client/formats/format.h"
#include "client/source/wait-source.h"
#include "proto/base/memory.h"

#define NOT_GIVEN UINT64_MAX
#define TEXT_GROUPS 20
#define TEXT_FRAMES 9

typedef struct Settings {
        WaitSource waits;
        FormatChoice choice; /* no format is text */
        const char *output;
        bool with_rest, unfold;
        uint64_t max_groups, max_frames;
} Settings;

static const Option options[] = {
        { "all", 0, NULL, "Show rest too, in full: idle threads, condition variables, joins",
          OPTION_FLAG(Settings, with_rest) },
        { "duration", 0, "DURATION", "Trace for this long (5s)",
          OPTION_DURATION(Settings, waits.duration_ns, NS_PER_MSEC) },
        { "all-cpus", 'a', NULL, "Trace the whole machine while the command runs",
          OPTION_FLAG(Settings, waits.all_tasks) },
        { "output", 'o', "FILE", "Replace FILE; its extension picks the format", OPTION_TEXT(Settings, output) },
        { "limit", 'n', "N", "Show N entries, or 0 for all (20; all in JSON)",
          OPTION_NUMBER(Settings, max_groups, 0, INT32_MAX) },
        { "depth", 0, "N", "Show N frames of each stack in text (9)",
          OPTION_NUMBER(Settings, max_frames, 1, INT32_MAX) },
        { "unfold", 0, NULL, FOLD_OPTION_HELP, OPTION_FLAG(Settings, unfold) },
        {},
};

static const Usage locks_usage = {
        .synopsis = "locks [OPTION]... [--duration DURATION | [--] COMMAND [ARGUMENT]...]",
        .description = "Shows who waits for a lock, beside who made them wait: in a command and its children, or in\n"
                       "what is selected. With keep-tracing set and neither a command nor a duration, it looks back.\n",
        .examples = "cpuprof locks ./server --self-test\n"
                    "cpuprof locks -p 1234 --duration 1s      also finds a deadlock that began long ago\n"
                    "cpuprof locks --unit postgresql --json | jq '.pairs[0]'\n",
        .runs_command = true,
};

static const Usage offcpu_usage = {
        .synopsis = "offcpu [OPTION]... [--duration DURATION | [--] COMMAND [ARGUMENT]...]",
        .description = "Shows where threads sleep, on what, for how long, and what woke them. Rest is set apart, and\n"
                       "so is time spent waiting for a CPU; --event runqueue exports that instead.\n",
        .examples = "cpuprof offcpu git status\n"
                    "cpuprof offcpu -p 1234 --duration 30s -o waits.html\n"
                    "cpuprof offcpu --folded --unit nginx | flamegraph.pl --countname us > nginx.svg\n",
        .runs_command = true,
};

static void settings_deinit(Settings *settings) {
        wait_source_deinit(&settings->waits);
}

static bool wait_is_contention(const Profile *profile, const Sample *sample, void *userdata) {
        return !wait_is_rest_among_locks(profile, sample->wait);
}

static bool wait_is_work(const Profile *profile, const Sample *sample, void *userdata) {
        return !wait_is_rest(profile, sample->wait);
}

/* The usual texts of these warnings are about sampling, not waits. */
static Warnings collect_warnings(const WaitSource *waits, const Profile *profile) {
        Warnings warnings = warnings_collect(profile, &waits->source.query);
        const char *none = waits->of_locks
                                   ? "nothing that is selected, and yours to see, has slept on a lock of a kind "
                                     "that was traced; " UNSEEN_LOCKS_FIX
                                   : "nothing that is selected, and yours to see, has waited";

        ARRAY_FOREACH(notice, &warnings)
                if (strcmp(notice->code, "no-match") == 0) {
                        free(EXCHANGE(notice->message, string_copy("no wait matches the selection")));
                        free(EXCHANGE(notice->fix, string_copy(none)));
                } else if (strcmp(notice->code, "lost") == 0)
                        free(EXCHANGE(notice->fix, string_copy("select fewer processes")));
        return warnings;
}

static void print_groups(const Settings *settings, Profile *profile, const Warnings *warnings, FILE *file) {
        bool is_json = settings->choice.format;
        _cleanup_(groups_deinit) WaitGroups groups;
        _cleanup_(folder_deinit) Folder folder = { profile };

        groups_init(&groups, profile,
                    settings->waits.of_locks ? BY_LOCK_PAIR
                    : is_json                ? BY_THREAD_STACK
                                             : BY_PROCESS_STACK);
        groups.by_program = !is_json;
        groups.folder = is_json || settings->unfold ? NULL : &folder;
        ARRAY_FOREACH(sample, &profile->samples) {
                groups_add(&groups, sample);
                if (groups.folder)
                        folder_add_sample(&folder, sample);
        }
        groups_finish(&groups, settings->with_rest);

        uint64_t max_groups = settings->max_groups == NOT_GIVEN && !is_json ? TEXT_GROUPS : settings->max_groups;
        WaitsPrint print = { &groups,
                             &settings->waits.source,
                             warnings,
                             max_groups ?: SIZE_MAX,
                             settings->max_frames,
                             settings->max_groups != NOT_GIVEN,
                             settings->with_rest };
        _cleanup_(csv_closep) FILE *csv = NULL;

        if (is_json && settings->choice.format->write == format_write_csv)
                csv = settings->waits.of_locks
                              ? csv_open(file, "pairs", "pid,comm,lock,kind,wait_ns,waits,waiter_syms,holder_syms")
                              : csv_open(file, "stacks", "pid,tid,comm,wait_ns,kernel_syms,user_syms");
        (is_json ? waits_print_json : waits_print_text)(&print, csv ?: file);
}

static bool has_contention(const Profile *profile) {
        ARRAY_FOREACH(sample, &profile->samples)
                if (wait_is_contention(profile, sample, NULL) &&
                    !wait_kind_is_kernel_lock(wait_kind(profile, sample->wait)))
                        return true;
        return false;
}

/* Only its waits tell the age of a trace, so a saved one that has none may be old too. */
static bool may_be_old_trace(const Profile *profile, const Source *source) {
        for (WaitId id = 1; id < profile_end(profile, ROW_WAIT); id++)
                if (profile_wait(profile, id)->purpose == PURPOSE_UNKNOWN)
                        return true;
        return source->input && profile_end(profile, ROW_WAIT) == 1;
}

/* Returns the exit status. */
static int write_profile(const Settings *settings, Profile **profile, Output *output) {
        const Source *source = &settings->waits.source;
        const Format *format = settings->choice.format;
        Error error;

        /* Text says so in its heading. */
        if (format && settings->waits.of_locks && !has_contention(*profile))
                profile_warn(*profile, "unseen-locks", "this does not see " UNSEEN_LOCKS, UNSEEN_LOCKS_FIX);
        if (settings->waits.of_locks && may_be_old_trace(*profile, source))
                profile_warn(*profile, "unseen-locks",
                             "an older cpuprof may have traced this, and seen only futexes and the kernel's own locks",
                             "for file locks, System V semaphores and the locks of databases, trace again");

        _cleanup_(warnings_deinit) Warnings warnings = collect_warnings(&settings->waits, *profile);
        if (!settings->with_rest && (settings->waits.of_locks || !format || format->write == format_write_html))
                warnings_narrow(&warnings, *profile, !format && !settings->unfold,
                                settings->waits.of_locks ? wait_is_contention : wait_is_work, NULL);
        if (!format || format->write == format_write_json || format->write == format_write_csv)
                print_groups(settings, *profile, &warnings, output->file);
        else {
                if (settings->waits.of_locks && !settings->with_rest && format->write != format_write_saved)
                        *profile = profile_keep_samples(*profile, wait_is_contention, NULL);

                Dump dump = { *profile,
                              profile_end(*profile, ROW_EVENT) > 1 ? 1 : 0,
                              source,
                              &warnings,
                              settings->choice.qualified,
                              .with_rest = settings->with_rest };
                if (format->write(&dump, output->file, &error) < 0)
                        return command_fail(&error);
        }
        return warnings_commit(&warnings, format_least_severity(format), source->strict, output);
}

int command_waits(Endpoint *endpoint, char **argv) {
        bool of_locks = strcmp(argv[0], "locks") == 0;
        _cleanup_(settings_deinit)
                Settings settings = { .waits.of_locks = of_locks, .max_groups = NOT_GIVEN, .max_frames = TEXT_FRAMES };
        _cleanup_(profile_freep) Profile *profile = NULL;
        _cleanup_(output_deinit) Output output = {};
        WaitSource *waits = &settings.waits;
        const OptionGroup groups[] = {
                { "Tracing", options, &settings },
                format_options(&settings.choice,
                               of_locks ? "Pairs of a waiter and a holder" : "Stacks, their times and their wakers"),
                source_options(&waits->source),
                {},
        };
        char **words = options_parse(of_locks ? &locks_usage : &offcpu_usage, groups, endpoint, argv);
        Error error;
        int status;

        waits->command = *words ? words : NULL;
        if (wait_source_check(waits, endpoint, &error) < 0 ||
            format_choose(&settings.choice, settings.output, NULL, &waits->source, &error) < 0)
                return usage_error(argv[0], "%s", error.message);

        /* A file that cannot be written should not cost a whole trace. */
        if (output_open(&output, settings.output, &error) < 0 || wait_source_run(waits, endpoint, &profile, &error) < 0)
                status = command_fail(&error);
        else
                status = write_profile(&settings, &profile, &output);
        return waits->workload.released ? workload_status(&waits->workload, status != EXIT_SUCCESS) : status;
}
