/* The layout is that of `perf script` for samples with call graphs, which many tools parse:
 *
 *     xz    4242 [001] 1772359200.010101:   10101010 cpu-clock:
 *                         7a43 lzma_code+0x12 (/usr/lib/liblzma.so.5)
 */
#include <inttypes.h>

#include "client/analysis/timeline.h"
#include "client/analysis/warnings.h"
#include "client/base/output.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

typedef struct Settings {
        const char *output;
        bool with_pid, nanoseconds, qualified;
} Settings;

static int take_fields(void *field, const Option *option, const char *argument, Error *error) {
        if (strcmp(argument, "+pid") != 0)
                return error_usage(error, "only +pid is known; for other fields, use jq on 'cpuprof dump --events'");
        return option_flag(field, option, argument, error);
}

static const Option options[] = {
        { "fields", 'F', "+pid", "Print PID/TID, not the TID alone", take_fields, offsetof(Settings, with_pid),
          .repeats = true, .choices = "+pid" },
        { "ns", 0, NULL, "Print times to the nanosecond", OPTION_FLAG(Settings, nanoseconds) },
        { "qualified", 0, NULL, "Tell functions of one name apart", OPTION_FLAG(Settings, qualified) },
        { "output", 'o', "FILE", "Write to FILE", OPTION_TEXT(Settings, output) },
        {},
};

static const Usage usage = {
        .synopsis = "script [OPTION]...",
        .description = "Prints every sample with its stack, oldest first, as 'perf script' does.\n",
        .examples = "cpuprof script --last 10s | stackcollapse-perf.pl | flamegraph.pl > cpu.svg\n"
                    "cpuprof script -i profile.cpuprof -F +pid > for-firefox-profiler.txt\n",
};

static const char *frame_module(const Profile *profile, const Frame *frame) {
        const Module *module = profile_module(profile, profile_symbol(profile, frame->symbol)->module);

        if (frame->inlined)
                return "inlined";
        /* By this name, tools tell the kernel's frames, those of its modules too. */
        if (module->kind == MODULE_KERNEL)
                return "[kernel.kallsyms]";
        return module->name ? profile_string(profile, module->path ?: module->name) : "[unknown]";
}

static void print_stack(const Settings *settings, const Profile *profile, StackId id, FILE *file) {
        Stack stack = profile_stack(profile, id);

        for (size_t i = 0; i < stack.n; i++) {
                const Frame *frame = profile_frame(profile, stack.frames[i]);
                const Symbol *symbol = profile_symbol(profile, frame->symbol);
                uint64_t distance = frame->offset - MIN(symbol->offset, frame->offset);

                fprintf(file, "\t%16" PRIx64 " ", symbol->address + distance);
                text_print(symbol->name ? profile_string(profile, symbol_name(symbol, settings->qualified))
                                        : "[unknown]",
                           file);
                fprintf(file, "+0x%" PRIx64 " (", distance);
                text_print(frame_module(profile, frame), file);
                fputs(")\n", file);
                if (frame->file) {
                        fputs("  ", file);
                        text_print(profile_string(profile, frame->file), file);
                        fprintf(file, ":%u\n", frame->line);
                }
        }
}

static void print_sample(const Settings *settings, const Profile *profile, const Sample *sample, FILE *file) {
        const Thread *thread = profile_thread(profile, sample->thread);
        const char *comm = profile_string(profile, thread->comm);
        uint64_t fraction_ns = sample->time_ns % NS_PER_SEC;

        /* A line that starts with a space would be read as a frame, and one with # as a comment. */
        if (strchr(" #", *comm))
                fputc('_', file);
        text_print(comm, file);
        if (settings->with_pid)
                fprintf(file, " %7u/%-7u", profile_process(profile, thread->process)->pid, thread->tid);
        else
                fprintf(file, " %7u", thread->tid);
        fprintf(file, " [%03u] %" PRIu64 ".%0*" PRIu64 ": %10" PRIu64 " ", sample->cpu, sample->time_ns / NS_PER_SEC,
                settings->nanoseconds ? 9 : 6, settings->nanoseconds ? fraction_ns : fraction_ns / NS_PER_USEC,
                sample->value / sample->count);
        text_print(profile_string(profile, profile_event(profile, sample->event)->name), file);
        fputs(": \n", file);

        print_stack(settings, profile, sample->kernel_stack, file);
        print_stack(settings, profile, sample->user_stack, file);
        fputc('\n', file);
}

int command_script(Endpoint *endpoint, char **argv) {
        _cleanup_(source_deinit) Source source = { .query.detail = DETAIL_TIME | DETAIL_CPU | DETAIL_ADDRESSES };
        _cleanup_(profile_freep) Profile *profile = NULL;
        _cleanup_(output_deinit) Output output = {};
        Settings settings = {};
        const OptionGroup groups[] = { { "Output", options, &settings }, source_options(&source), {} };
        Error error;

        options_parse(&usage, groups, endpoint, argv);
        output_mention_extension(settings.output, "text", TEXT_EXTENSIONS ".perf .script ");
        source_mention_recording(&source);
        if (source_load(&source, endpoint, &profile, &error) < 0 || timeline_check(profile, &error) < 0 ||
            output_open(&output, settings.output, &error) < 0)
                return command_fail(&error);

        _cleanup_(array_cleanup) Timeline timeline = timeline_of(profile);
        ARRAY_FOREACH(sample, &timeline)
                for (uint64_t i = 0; i < (*sample)->count && !ferror(output.file); i++)
                        print_sample(&settings, profile, *sample, output.file);

        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(profile, &source.query);
        return warnings_commit(&warnings, SEVERITY_NOTE, source.strict, &output);
}
