#include <sys/socket.h>
#include <sys/statvfs.h>

#include "client/analysis/fold.h"
#include "client/base/csv.h"
#include "client/commands/heap/print.h"
#include "client/formats/format.h"
#include "client/source/record-target.h"
#include "client/source/recorder.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/model/heap-events.h"
#include "proto/model/profile-select.h"
#include "proto/wire/profile-codec.h"
#include "proto/wire/query-codec.h"

#define NOT_GIVEN UINT64_MAX
#define TEXT_STACKS 10
#define TEXT_FRAMES 8

typedef struct Heap {
        RecordTarget target;
        FormatChoice choice; /* no format is text */
        const char *path, *saved_path;
        uint64_t max_stacks, max_frames;
        bool by_allocated, no_preload, unfold;

        char *subject;
        Recorder recorder; /* for a saved profile, which keeps each second's reading */
        Output output;
        Profile *sum;
        uint32_t n_warnings_seen;
} Heap;

static const Option options[] = {
        { "pid", 'p', "PID", "A running process of yours, and what it starts from now on", option_ids,
          offsetof(Heap, target.pids), 1, .repeats = true },
        { "duration", 0, "DURATION", "End after 10s, 5m, ...; otherwise with the process, or on Ctrl-C",
          OPTION_DURATION(Heap, target.duration_ns, NS_PER_MSEC) },
        { "no-preload", 0, NULL, "Leave the command's environment alone, and probe its allocator: far slower",
          OPTION_FLAG(Heap, no_preload) },
        { "output", 'o', "FILE", "Replace FILE; its extension picks the format, by default a saved profile",
          OPTION_TEXT(Heap, path) },
        { "allocated", 0, NULL, "Rank or draw by bytes allocated, not by bytes live", OPTION_FLAG(Heap, by_allocated) },
        { "limit", 'n', "N", "Show N stacks, or 0 for all (10; all in JSON)",
          OPTION_NUMBER(Heap, max_stacks, 0, INT32_MAX) },
        { "depth", 0, "N", "Show N frames of each stack in text (8)", OPTION_NUMBER(Heap, max_frames, 1, INT32_MAX) },
        { "unfold", 0, NULL, FOLD_OPTION_HELP, OPTION_FLAG(Heap, unfold) },
        {},
};

static const Usage usage = {
        .synopsis = "heap [OPTION]... [-p PID] [--duration DURATION | [--] COMMAND [ARGUMENT]...]",
        .description =
                "Shows which code allocates memory and which does not free it: in a command and its children, or\n"
                "in a running process, which is slowed far more. It sees malloc, new and mmap, but nothing from\n"
                "before its start, and not into a runtime's own heap; for those there is 'cpuprof memory'.\n",
        .examples = "cpuprof heap ./server --self-test\n"
                    "cpuprof heap -p 1234 --duration 1m       what it took in that minute, and kept\n"
                    "cpuprof heap -o run.cpuprof make && cpuprof report -i run.cpuprof -e heap-allocated\n"
                    "cpuprof heap -p 1234 -o heap.pb.gz       for pprof\n",
        .runs_command = true,
};

static void heap_deinit(Heap *heap) {
        record_target_deinit(&heap->target);
        recorder_deinit(&heap->recorder);
        output_deinit(&heap->output);
        profile_free(heap->sum);
        free(heap->subject);
}

static bool path_is_of_saved(const char *path, const Format *chosen) {
        const Format *format = chosen ?: format_for_path(path);
        _cleanup_free_ char *extension = string_format("%s ", strrchr(path, '.') ?: "none");

        return strcmp(path, "-") != 0 &&
               (format ? format->write == format_write_saved : !strstr(TEXT_EXTENSIONS, extension));
}

static bool format_lists_stacks(const Format *format) {
        return format && (format->write == format_write_json || format->write == format_write_csv);
}

/* What is wrong with the options together, or NULL. */
static const char *heap_find_conflict(const Heap *heap) {
        const Format *format = heap->choice.format;

        if (heap->no_preload && !record_target_is_command(&heap->target))
                return "--no-preload is for a command, not for -p";
        if (format && (heap->max_frames || (heap->unfold && format->write != format_write_html)))
                return "--depth is for text, and --unfold for that and --html; other formats have every frame";
        if (format && !format_lists_stacks(format) && heap->max_stacks != NOT_GIVEN)
                return "--limit is for text, --json and --csv; other formats have every stack";
        if (format && format->has_all_events && heap->by_allocated)
                return "--allocated is not for this format, which has both the live and the allocated bytes";
        return NULL;
}

static bool warning_is_of_cost(const char *code) {
        return strcmp(code, "probes") == 0 || strcmp(code, "heavy") == 0;
}

/* What it costs is told at once, while the user can still end it. */
static int take_profile(void *userdata, const msgpack_object *body, bool is_update, Error *error) {
        _cleanup_(profile_freep) Profile *profile = NULL;
        Heap *heap = userdata;
        Profile *sum = heap->sum;
        int r = profile_decode(body, &profile, error);

        if (r < 0 || (heap->saved_path && (r = recorder_add(&heap->recorder, body, error)) < 0))
                return r;
        profile->start_ns = sum->start_ns ?: profile->start_ns;
        profile_add(sum, profile, &(Query){});
        if (!is_update && !heap->target.command)
                log_info("watching the heap of %s; Ctrl-C ends it", heap->subject);
        while (heap->n_warnings_seen + 1 < profile_end(sum, ROW_WARNING)) {
                const Warning *warning = profile_warning(sum, ++heap->n_warnings_seen);

                if (warning_is_of_cost(profile_string(sum, warning->code)))
                        log_warning("%s%s%s", profile_string(sum, warning->message), warning->fix ? "; " : "",
                                    profile_string(sum, warning->fix));
        }
        return heap->recorder.is_full ? SESSION_STOP : 0;
}

/* Its library runs as the user. Under systemd the socket is root's, whoever the daemon runs as. */
static bool daemon_is_trusted(const Connection *connection) {
        struct ucred peer;

        return getsockopt(connection_fd(connection), SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ==
                       0 &&
               (peer.uid == 0 || peer.uid == getuid());
}

/* Returns whether the command will have the daemon's library. The loader parts its list at spaces and colons. */
static bool preload_set(Connection *connection) {
        const char *before = getenv("LD_PRELOAD");
        const msgpack_object *result;
        struct statvfs mount;
        Error error;

        if (!daemon_is_trusted(connection)) {
                log_warning("the daemon's socket is neither root's nor yours, so its library is not preloaded");
                return false;
        }
        if (connection_call(connection, "heap-library", NULL, &result, &error) < 0) {
                if (strcmp(error.code, "unknown-method") != 0)
                        log_warning("no library to preload: %s", error.message);
                return false;
        }

        _cleanup_free_ char *path = value_string(value_get(result, "path"));
        if (!path || strpbrk(path, " :") || access(path, R_OK) < 0 || statvfs(path, &mount) < 0 ||
            mount.f_flag & ST_NOEXEC) {
                log_warning("the daemon's library %s cannot be preloaded from here", path ?: "");
                return false;
        }

        _cleanup_free_ char *list = string_format("%s%s%s", path, before ? ":" : "", before ?: "");
        return setenv("LD_PRELOAD", list, true) == 0;
}

static int heap_run(Heap *heap, const Endpoint *endpoint, Workload *workload, Error *error) {
        _cleanup_(connection_freep) Connection *connection = NULL;
        _cleanup_(packer_deinit) Packer params = params_new();
        bool is_command = record_target_is_command(&heap->target);
        int r = output_open(&heap->output, heap->path, error);

        if (r >= 0 && heap->saved_path)
                r = recorder_open(&heap->recorder, heap->saved_path, is_command ? heap->subject : NULL, error);
        if (r < 0 || (r = connection_open(endpoint, /* may_start_daemon= */ true, &connection, error)) < 0)
                return r;
        query_encode(&(Query){ .detail = heap->saved_path ? DETAIL_ALL : heap->sum->detail }, &params);

        bool is_traceable = is_command && !heap->target.gains_privileges;
        bool is_preloaded = is_traceable && !heap->no_preload && preload_set(connection);
        heap->target.hold = is_preloaded ? HOLD_AFTER_EXEC : is_traceable ? HOLD_AFTER_LOADING : HOLD_BEFORE_EXEC;
        pack_bool(pack_key(&params, "preloaded"), is_preloaded);

        Session session = { connection, "heap", &params, .take = take_profile, .userdata = heap };
        r = record_target_run(&heap->target, endpoint, workload, &session, error);
        return r < 0 || !heap->saved_path ? r : recorder_finish(&heap->recorder, error);
}

/* The usual texts of some are about sampling the CPU. */
static Warnings collect_warnings(Profile *profile) {
        for (ModuleId id = 1; id < profile_end(profile, ROW_MODULE); id++)
                if (profile_module(profile, id)->kind == MODULE_INTERPRETED ||
                    profile_module(profile, id)->kind == MODULE_JIT)
                        profile_warn(profile, HEAP_OWN_HEAP_WARNING);

        Warnings warnings = warnings_collect(profile, NULL);
        ARRAY_FOREACH(notice, &warnings)
                if (strcmp(notice->code, "no-match") == 0) {
                        free(EXCHANGE(notice->message, string_copy("no allocation was sampled")));
                        free(EXCHANGE(
                                notice->fix,
                                string_copy("little or nothing came from malloc, new or mmap where they are seen")));
                } else if (strcmp(notice->code, "lost") == 0)
                        free(EXCHANGE(notice->fix,
                                      string_copy("figures may be too low, or freed memory count as live")));
        return warnings;
}

static int heap_write(Heap *heap, Error *error) {
        _cleanup_(warnings_deinit) Warnings warnings = collect_warnings(heap->sum);
        _cleanup_(array_cleanup) Warnings untold = {};
        const Format *format = heap->choice.format;
        bool is_json = format_lists_stacks(format);
        uint64_t max_stacks = heap->max_stacks == NOT_GIVEN && !is_json ? TEXT_STACKS : heap->max_stacks;
        HeapPrint print = {
                heap->sum,         &warnings, heap->subject, max_stacks ?: SIZE_MAX, heap->max_frames ?: TEXT_FRAMES,
                heap->by_allocated
        };
        Dump dump = { heap->sum, heap->by_allocated ? 2 : 1, &(Source){},
                      &warnings, heap->choice.qualified,     .unfold = heap->unfold };
        int r = 0;

        if (!format && !heap->unfold)
                profile_fold(heap->sum, NULL);
        if (!format || is_json) {
                _cleanup_(csv_closep) FILE *csv = format && format->write == format_write_csv
                                                          ? csv_open(heap->output.file, "stacks",
                                                                     "pid,process,live_bytes,allocated_bytes,user_syms")
                                                          : NULL;

                (is_json ? heap_print_json : heap_print_text)(&print, csv ?: heap->output.file);
        } else
                r = format->write(&dump, heap->output.file, error);
        if (r < 0 || (r = output_commit(&heap->output, error)) < 0)
                return r;

        ARRAY_FOREACH(notice, &warnings)
                if (!warning_is_of_cost(notice->code))
                        array_push(&untold, *notice);
        warnings_print(&untold, format ? SEVERITY_NOTE : SEVERITY_NAMES);
        if (heap->saved_path)
                log_info("wrote %s; 'cpuprof report -i' and 'cpuprof diff' read it", heap->saved_path);
        return 0;
}

int command_heap(Endpoint *endpoint, char **argv) {
        _cleanup_(heap_deinit) Heap heap = { .choice.is_of_bytes = true, .max_stacks = NOT_GIVEN };
        _cleanup_(workload_deinit) Workload workload = {};
        const OptionGroup groups[] = {
                { "Heap", options, &heap },
                format_options(&heap.choice, "Stacks, with their bytes live and allocated"),
                {},
        };
        char **words = options_parse(&usage, groups, endpoint, argv);
        Source source = {};
        Error error;

        if (!*words && heap.target.pids.n == 0)
                return usage_error("heap", "give a command to run, or -p PID");
        if (heap.path && path_is_of_saved(heap.path, heap.choice.format)) {
                if (!heap.choice.format)
                        output_mention_extension(heap.path, "a saved profile, which 'cpuprof dump -i' converts",
                                                 ".cpuprof ");
                heap.saved_path = TAKE_PTR(heap.path);
                heap.choice.format = NULL;
        }
        if (record_target_finish(&heap.target, words, endpoint, &error) < 0 ||
            format_choose(&heap.choice, heap.path, NULL, &source, &error) < 0)
                return usage_error("heap", "%s", error.message);
        if (heap_find_conflict(&heap))
                return usage_error("heap", "%s", heap_find_conflict(&heap));
        heap.subject = record_target_describe(&heap.target);
        heap.sum = profile_new(DETAIL_LINES | (heap.saved_path || source.optional_detail ? DETAIL_ADDRESSES : 0));

        int r = heap_run(&heap, endpoint, &workload, &error) ?: heap_write(&heap, &error);
        if (r < 0)
                log_error("%s", error.message);
        return workload_status(&workload, r < 0);
}
