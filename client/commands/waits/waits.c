/* `locks` and `offcpu`, which differ in what they ask for and how they sum it. */
#include "client/base/output.h"
#include "client/commands/waits/print.h"
#include "client/formats/format.h"
#include "client/source/wait-source.h"
#include "proto/base/memory.h"

#define DURATION_MIN_NS NS_PER_MSEC
#define TEXT_GROUPS 20
#define TEXT_FRAMES 9

enum {
        OPTION_ALL,
        OPTION_DURATION,
        OPTION_ALL_TASKS,
        OPTION_OUTPUT,
        OPTION_LIMIT,
        OPTION_DEPTH,
};

/* `offcpu` has all but the first. */
static const Option options[] = {
        { "all", 0, NULL, "Also show rest: condition variables, joins and parked threads", OPTION_ALL },
        { "duration", 0, "DURATION", "Trace for this long (5s)", OPTION_DURATION },
        { "all-cpus", 'a', NULL, "Trace the whole machine while the command runs", OPTION_ALL_TASKS },
        { "output", 'o', "FILE", "Replace FILE; its extension picks the format", OPTION_OUTPUT },
        { "limit", 'n', "N", "Show N entries, or 0 for all (20; all in JSON)", OPTION_LIMIT },
        { "depth", 0, "N", "Show N frames of each stack in text (9)", OPTION_DEPTH },
        {},
};

static const Usage locks_usage = {
        .synopsis = "locks [OPTION]... [--duration DURATION | [--] COMMAND [ARGUMENT]...]",
        .description = "Shows who waits for a lock, beside who made them wait: in a command and its children, or in\n"
                       "what is selected. With keep-tracing set and neither a command nor a duration, it looks back.\n",
        .examples = "cpuprof locks ./server --self-test\n"
                    "cpuprof locks -p 1234 --duration 1s      also finds a deadlock that began long ago\n"
                    "cpuprof locks --unit postgresql --json | jq '.pairs[0]'\n",
        .max_arguments = SIZE_MAX,
        .runs_command = true,
};

static const Usage offcpu_usage = {
        .synopsis = "offcpu [OPTION]... [--duration DURATION | [--] COMMAND [ARGUMENT]...]",
        .description = "Shows where threads sleep, for how long, and what woke them. Time spent waiting for a CPU is\n"
                       "set apart; --event runqueue exports that instead.\n",
        .examples = "cpuprof offcpu git status\n"
                    "cpuprof offcpu -p 1234 --duration 30s -o waits.html\n"
                    "cpuprof offcpu --folded --unit nginx | flamegraph.pl --countname us > nginx.svg\n",
        .max_arguments = SIZE_MAX,
        .runs_command = true,
};

typedef struct Settings {
        Inquiry inquiry;
        FormatChoice choice; /* no format is text */
        const char *output;
        bool with_rest;
        uint64_t max_groups, max_frames;
} Settings;

static void settings_deinit(Settings *settings) {
        inquiry_deinit(&settings->inquiry);
        format_choice_deinit(&settings->choice);
}

static int take_option(void *userdata, int id, const char *argument, Error *error) {
        Settings *settings = userdata;
        int r = 0;

        switch (id) {
        case OPTION_DURATION:
                return option_duration(argument, DURATION_MIN_NS, &settings->inquiry.duration_ns, error);
        case OPTION_DEPTH:
                return option_number(argument, 1, INT32_MAX, &settings->max_frames, error);
        case OPTION_LIMIT:
                r = option_number(argument, 0, INT32_MAX, &settings->max_groups, error);
                settings->max_groups = settings->max_groups ?: INT32_MAX;
                break;
        case OPTION_OUTPUT:
                settings->output = argument;
                break;
        default:
                *(id == OPTION_ALL ? &settings->with_rest : &settings->inquiry.all_tasks) = true;
        }
        return r;
}

static bool wait_is_contention(const Profile *profile, const Sample *sample, void *userdata) {
        return wait_kind_is_contention(wait_kind(profile, sample->wait));
}

/* The usual advice is about sampling. */
static Warnings collect_warnings(const Profile *profile, const Query *query) {
        Warnings warnings = warnings_collect(profile, query);

        ARRAY_FOREACH(notice, &warnings)
                if (strcmp(notice->code, "no-match") == 0) {
                        free(EXCHANGE(notice->message, string_copy("no wait matches the selection")));
                        free(EXCHANGE(notice->fix,
                                      string_copy("nothing that is selected, and yours to see, has waited")));
                } else if (strcmp(notice->code, "lost") == 0)
                        free(EXCHANGE(notice->fix, string_copy("select fewer processes")));
        return warnings;
}

static void print_groups(const Settings *settings, const Profile *profile, const Warnings *warnings, FILE *file) {
        bool is_json = settings->choice.format;
        _cleanup_(groups_deinit) WaitGroups groups;

        groups_init(&groups, profile,
                    settings->inquiry.of_locks ? BY_LOCK_PAIR
                    : is_json                  ? BY_THREAD_STACK
                                               : BY_PROCESS_STACK);
        ARRAY_FOREACH(sample, &profile->samples)
                groups_add(&groups, sample);
        groups_finish(&groups, settings->with_rest);

        WaitsPrint print = { &groups, &settings->inquiry.source, warnings,
                             settings->max_groups
                                     ?: is_json ? SIZE_MAX
                                                : TEXT_GROUPS,
                             settings->max_frames };
        (is_json ? waits_print_json : waits_print_text)(&print, file);
}

/* Returns the exit status. */
static int write_profile(const Settings *settings, Profile **profile, Output *output) {
        const Source *source = &settings->inquiry.source;
        const Format *format = settings->choice.format;
        _cleanup_(warnings_deinit) Warnings warnings = collect_warnings(*profile, &source->query);
        Error error;

        if (!format || format->write == format_write_json)
                print_groups(settings, *profile, &warnings, output->file);
        else {
                if (settings->inquiry.of_locks && !settings->with_rest && format->write != format_write_saved)
                        *profile = profile_keep_samples(*profile, wait_is_contention, NULL);

                Dump dump = { *profile, profile_end(*profile, ROW_EVENT) > 1 ? 1 : 0, source, &warnings };
                if (format->write(&dump, output->file, &error) < 0)
                        return command_fail(&error);
        }
        if (output_commit(output, &error) < 0)
                return command_fail(&error);
        if (!output->reader_gone)
                warnings_print(&warnings, !format                              ? SEVERITY_NAMES
                                          : format->write == format_write_json ? SEVERITY_MISSING
                                                                               : SEVERITY_NOTE);
        return warnings_status(&warnings, source->strict);
}

static int command_waits(bool of_locks, Endpoint *endpoint, int argc, char **argv) {
        _cleanup_(settings_deinit) Settings settings = { .inquiry.of_locks = of_locks, .max_frames = TEXT_FRAMES };
        _cleanup_(profile_freep) Profile *profile = NULL;
        _cleanup_(output_deinit) Output output = {};
        Inquiry *inquiry = &settings.inquiry;
        const OptionGroup groups[] = {
                { "Tracing", of_locks ? options : options + 1, take_option, &settings },
                format_options(&settings.choice,
                               of_locks ? "Pairs of a waiter and a holder" : "Stacks, their times and their wakers"),
                source_options(&inquiry->source),
                {},
        };
        const char *name = argv[0];
        int status,
                first = options_parse(of_locks ? &locks_usage : &offcpu_usage, groups, endpoint, argc, argv, &status);
        Error error;

        if (first < 0)
                return status;
        inquiry->command = first < argc ? argv + first : NULL;
        if (inquiry_check(inquiry, endpoint, &error) < 0)
                return usage_error(name, "%s", error.message);

        const Format *format = settings.choice.format =
                settings.choice.format ?: format_for_path(settings.output ?: "");
        if (format && format->is_binary && !settings.output && isatty(STDOUT_FILENO))
                return usage_error(name, "--%s is not text; name a file with -o", format->name);
        if (format) {
                inquiry->source.query.detail |= format->detail;
                inquiry->source.query.step_ns = format->step_ns;
                inquiry->source.optional_detail = format->optional_detail;
        }

        /* A file that cannot be written should not cost a whole trace. */
        if (output_open(&output, settings.output, &error) < 0 || inquiry_run(inquiry, endpoint, &profile, &error) < 0)
                status = command_fail(&error);
        else
                status = write_profile(&settings, &profile, &output);
        return inquiry->workload.released ? workload_status(&inquiry->workload, status != EXIT_SUCCESS) : status;
}

int command_locks(Endpoint *endpoint, int argc, char **argv) {
        return command_waits(true, endpoint, argc, argv);
}

int command_offcpu(Endpoint *endpoint, int argc, char **argv) {
        return command_waits(false, endpoint, argc, argv);
}
