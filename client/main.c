
#include "client/base/completion.h"
#include "client/base/options.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/wire.h"

#define DEFAULT_TIMEOUT_NS (10 * NS_PER_SEC)

/* In the order of the help; those that it hides come last. */
static const Command commands[] = {
        { "why", "Say why the machine, a unit or a process is slow", command_why },
        { "top", "Watch the machine live: threads, functions, the kernel, stacks", command_top },
        { "dump", "Write a profile as JSON, folded stacks or another format", command_dump },
        { "report", "List the hottest functions, their callers, or a time series", command_report },
        { "locks", "Show who waits for a lock, beside who held it", command_waits },
        { "offcpu", "Show where threads sleep, for how long, and what woke them", command_waits },
        { "memory", "Show who holds memory, who grew, and whom the OOM killer killed", command_memory },
        { "heap", "Show which code allocates memory, and which does not free it", command_heap },
        { "record", "Sample a command, processes or the machine into a file", command_record },
        { "stat", "Count events in a command, in processes or on the machine", command_stat },
        { "script", "Print every sample, as perf script does", command_script },
        { "annotate", "Show a function's instructions and source, with their samples", command_annotate },
        { "list", "List the events that can be counted and recorded", command_list },
        { "diff", "Compare two saved profiles, or two ranges of time", command_diff },
        { "push", "Send this host's history to ClickHouse or another server", command_push },
        { "dict", "Look up what a kernel function does", command_dict },
        { "status", "Show what the daemon is doing and what it holds", command_status },
        { "doctor", "Check the kernel and the daemon, and say how to fix what is wrong", command_doctor },
        { "bridge", NULL, command_bridge },
        {},
};

static char *describe_commands(void) {
        char *text = string_copy("Shows where this machine's CPU time goes, from the samples that cpuprofd takes.\n\n"
                                 "Commands, each with its own --help:\n");

        for (const Command *command = commands; command->summary; command++)
                free(EXCHANGE(text, string_format("%s  %-10s%s\n", text, command->name, command->summary)));
        return text;
}

typedef ARRAY(char *) Arguments;

static int pass_on(void *field, const Option *option, const char *argument, Error *error) {
        array_push((Arguments *) field, string_format("--%s=%s", option->name, argument));
        return 0;
}

/* Like --host, these may come before the command. It gets them as its own, and refuses them if it has no use for them.
 */
static const Option fleet_options[] = {
        { "fleet", 0, "URL", "Read what hosts have pushed to this ClickHouse", pass_on, .repeats = true },
        { "password-file", 0, "FILE", "Holds the password of --fleet's user", pass_on, .repeats = true },
        { "ca-file", 0, "FILE", "Check --fleet's certificate against this", pass_on, .repeats = true },
        {},
};

static void arguments_deinit(Arguments *arguments) {
        ARRAY_FOREACH(argument, arguments)
                free(*argument);
        array_deinit(arguments);
}

static int run_with(const Command *command, Endpoint *endpoint, const Arguments *passed, char **argv) {
        _cleanup_(array_cleanup) Arguments all = {};

        array_push(&all, argv[0]);
        ARRAY_FOREACH(argument, passed)
                array_push(&all, *argument);
        while (*argv++)
                array_push(&all, *argv);
        return command->run(endpoint, all.items);
}

static int run_command(Endpoint *endpoint, char **argv) {
        _cleanup_(arguments_deinit) Arguments passed = {};
        _cleanup_free_ char *description = describe_commands();
        const Usage usage = {
                .synopsis = "[OPTION]... COMMAND [ARGUMENT]...",
                .description = description,
                .examples = "cpuprof why                          what stands out, in plain words\n"
                            "cpuprof top                          watch the whole machine\n"
                            "cpuprof report --last 10s -p 1234    what a process has just been doing\n"
                            "cpuprof dump --since 03:00 --until 03:10 -o night.html\n"
                            "cpuprof record make && cpuprof report -i profile.cpuprof\n",
                .runs_command = true,
        };

        argv[0] = NULL;
        argv = options_parse(&usage, (OptionGroup[]){ { "A fleet", fleet_options, &passed }, {} }, endpoint, argv);
        if (endpoint->completing && !argv[1]) {
                for (const Command *command = commands; command->summary; command++)
                        completion_offer(argv[0], command->name, command->summary);
                return EXIT_SUCCESS;
        }
        if (!argv[0])
                return usage_error(NULL, "give a command, such as top");
        if (strcmp(argv[0], "help") == 0)
                return run_command(endpoint, (char *[]){ NULL, argv[1] ?: "--help", argv[1] ? "--help" : NULL, NULL });

        for (const Command *command = commands; command->name; command++)
                if (strcmp(command->name, argv[0]) == 0)
                        return run_with(command, endpoint, &passed, argv);
        return endpoint->completing ? EXIT_SUCCESS : usage_error(NULL, "unknown command '%s'", argv[0]);
}

int main(int argc, char **argv) {
        const char *socket = getenv("CPUPROF_SOCKET");
        bool named = socket && *socket;
        Endpoint endpoint = {
                .socket = named ? socket : WIRE_DEFAULT_SOCKET,
                .socket_is_default = !named,
                .timeout_ns = DEFAULT_TIMEOUT_NS,
                .completing = argc > 2 && strcmp(argv[1], "complete") == 0,
        };

        command_exit(run_command(&endpoint, argv + endpoint.completing));
}
