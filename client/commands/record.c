#include <inttypes.h>

#include "client/analysis/cost.h"
#include "client/analysis/warnings.h"
#include "client/base/shell.h"
#include "client/source/record-target.h"
#include "client/source/recorder.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/wire/query-codec.h"

#define FEW_SAMPLES 100

typedef struct Record {
        RecordTarget target;
        uint64_t frequency, period;
        const char *path;
        bool quiet;

        char *subject;
        Recorder recorder;
        bool shows_progress;
} Record;

static int take_frequency(void *field, const Option *option, const char *argument, Error *error) {
        return option_number(field, option, strcmp(argument, "max") == 0 ? "100000" : argument, error);
}

static const Option options[] = {
        { "freq", 'F', "HZ", "Samples a second on each CPU: 999 by default, or max", take_frequency,
          offsetof(Record, frequency), 1, INT32_MAX },
        { "count", 'c', "PERIOD", "One sample for this many events, in place of -F",
          OPTION_NUMBER(Record, period, 1, INT64_MAX) },
        { "output", 'o', "FILE", "Write to FILE, not " DEFAULT_RECORDING "; the previous one becomes FILE.old",
          OPTION_TEXT(Record, path) },
        { "quiet", 'q', NULL, "Print only what went wrong", OPTION_FLAG(Record, quiet) },
        { "callchains", 'g', NULL, "Accepted as in perf; stacks are always on" },
        { "call-graph", 0, "MODE", "Likewise, with any mode", .choices = "dwarf fp lbr" },
        { "frequency", 0, "HZ", NULL, take_frequency, offsetof(Record, frequency), 1, INT32_MAX },
        /* These tune what perf writes, and here have nothing to do. */
        { "mmap-pages", 'm', "N", NULL },
        { "timestamp", 'T', NULL, NULL },
        { "stat", 's', NULL, NULL },
        { "sample-cpu", 0, NULL, NULL },
        { "compression-level", 'z', NULL, NULL },
        {},
};

static const Usage usage = {
        .synopsis = "record [OPTION]... [[--] COMMAND [ARGUMENT]...]",
        .description =
                "Samples a command and its children, running processes, or the machine, into a file that opens\n"
                "anywhere. The event is cpu-clock unless -e names others. With -a or -p, a command only sets the\n"
                "duration. Run as root with no daemon, it starts one for itself.\n",
        .examples = "cpuprof record make -j8 && cpuprof report -i profile.cpuprof\n"
                    "cpuprof record -F 4999 -p 1234 --duration 30s -o server.cpuprof\n"
                    "cpuprof record -e page-faults ./leaky      which call paths make it grow\n"
                    "cpuprof record -a -e cpu-clock,sched:sched_switch sleep 10\n",
        .runs_command = true,
};

static void record_deinit(Record *record) {
        record_target_deinit(&record->target);
        recorder_deinit(&record->recorder);
        free(record->subject);
}

static uint64_t count_samples(const Profile *profile, EventId event) {
        ProfileTotals totals = profile_totals(profile, event);

        return totals.user + totals.kernel;
}

static int take_profile(void *userdata, const msgpack_object *body, bool is_update, Error *error) {
        Record *record = userdata;
        const Profile *sum = record->recorder.sum;
        char size[AMOUNT_TEXT_MAX_BYTES];
        int r = recorder_add(&record->recorder, body, error);

        if (r < 0)
                return r;
        if (!is_update && !record->quiet && !record_target_is_command(&record->target))
                log_info("recording %s; Ctrl-C ends it", record->subject);
        if (record->shows_progress)
                fprintf(stderr, "\r\033[K%.0f s, %" PRIu64 " samples, %s", ns_to_seconds(sum->end_ns - sum->start_ns),
                        count_samples(sum, 0), amount_format(record->recorder.size_bytes, "bytes", size));
        return record->recorder.is_full ? SESSION_STOP : 0;
}

static int record_run(Record *record, const Endpoint *endpoint, Workload *workload, Error *error) {
        _cleanup_(connection_freep) Connection *connection = NULL;
        _cleanup_(packer_deinit) Packer params = params_new();
        int r;

        query_encode(&(Query){ .detail = DETAIL_ALL }, &params);
        event_list_encode(&record->target.events, record->frequency, record->period, &params);
        if ((r = recorder_open(&record->recorder, record->path,
                               record_target_is_command(&record->target) ? record->subject : NULL, error)) < 0 ||
            (r = connection_open(endpoint, /* may_start_daemon= */ true, &connection, error)) < 0)
                return r;

        Session session = { connection, "record", &params, .take = take_profile, .userdata = record };
        r = record_target_run(&record->target, endpoint, workload, &session, error);
        if (record->shows_progress)
                fputs("\r\033[K", stderr);
        return r < 0 ? r : recorder_finish(&record->recorder, error);
}

static void print_event(const Profile *sum, EventId id) {
        const Event *event = profile_event(sum, id);
        const char *unit = profile_string(sum, event->unit);
        char amount[AMOUNT_TEXT_MAX_BYTES];
        _cleanup_free_ char *rate = event->frequency ? string_format(" at %" PRIu64 " Hz", event->frequency) : NULL;

        log_info("  %s: %" PRIu64 " samples%s, which stand for %s%s", profile_string(sum, event->name),
                 count_samples(sum, id), rate ?: "", amount_format(profile_totals(sum, id).value, unit, amount),
                 strcmp(unit, "events") == 0 ? " events" : "");
}

static void print_summary(const Record *record) {
        const Profile *sum = record->recorder.sum;
        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(sum, NULL);
        _cleanup_free_ char *path = shell_quote(record->path);
        uint64_t n_samples = count_samples(sum, 0);
        char size[AMOUNT_TEXT_MAX_BYTES];

        if (!record->quiet) {
                log_info("recorded %" PRIu64 " samples of %s in %.2f s, and wrote %s (%s)", n_samples, record->subject,
                         ns_to_seconds(sum->end_ns - sum->start_ns), record->path,
                         amount_format(record->recorder.size_bytes, "bytes", size));
                for (EventId id = 1; id < profile_end(sum, ROW_EVENT); id++)
                        print_event(sum, id);
        }
        ARRAY_FOREACH(notice, &warnings)
                if (notice->severity > SEVERITY_NAMES && strcmp(notice->code, "no-match") != 0)
                        log_warning("%s: %s; %s", notice->code, notice->message, notice->fix);
        if (record->recorder.is_full)
                log_warning("the recording ended early, as the file is near the most that can be opened; lower -F");
        if (record->quiet)
                return;
        if (n_samples < FEW_SAMPLES)
                log_warning("too few samples for shares to mean much: %s, or run longer",
                            record->period ? "lower -c" : "raise -F");
        log_info("to open it: cpuprof report -i %s", path);
}

int command_record(Endpoint *endpoint, char **argv) {
        _cleanup_(record_deinit) Record record = { .path = DEFAULT_RECORDING };
        _cleanup_(workload_deinit) Workload workload = {};
        const OptionGroup groups[] = { record_target_options(&record.target), { "Recording", options, &record }, {} };
        Error error;
        int r;

        if (record_target_finish(&record.target, options_parse(&usage, groups, endpoint, argv), endpoint, &error) < 0)
                return usage_error("record", "%s", error.message);
        if (record.frequency && record.period)
                return usage_error("record", "give either -F or -c");
        if (strcmp(record.path, "-") == 0 && (isatty(STDOUT_FILENO) || record.target.command))
                return usage_error("record",
                                   "-o - needs a stdout that is no terminal and is not shared with a command");
        if (!record.quiet)
                output_mention_extension(record.path, "a saved profile, which 'cpuprof dump -i' converts",
                                         ".cpuprof .data ");
        if (record.target.events.n == 0)
                event_list_add(&record.target.events, PROFILE_DEFAULT_EVENT, &error);
        record.frequency = record.frequency ?: RECORDING_FREQUENCY;
        record.subject = record_target_describe(&record.target);
        /* A command has the terminal to itself. */
        record.shows_progress = !record.quiet && !record_target_is_command(&record.target) && isatty(STDERR_FILENO);

        r = record_run(&record, endpoint, &workload, &error);
        if (r >= 0)
                print_summary(&record);
        else
                log_error("%s", error.message);
        if (r < 0 && record.recorder.has_begun)
                log_warning("%s is partial: it opens with what was recorded until then", record.path);
        return workload_status(&workload, r < 0);
}
