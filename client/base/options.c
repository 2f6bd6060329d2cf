#include "client/base/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdarg.h>

#include "client/base/completion.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

#define HELP_COLUMN 28
#define FIRST_LONG_CODE 256 /* getopt_long() returns a letter, or this plus the position in Parser.entries */

typedef struct Entry {
        Option option; /* without its letter, if an earlier option has that */
        const OptionGroup *group;
        const char *argument; /* the latest that it was given */
} Entry;

typedef struct Parser {
        const Usage *usage;
        const char *command;
        Endpoint endpoint;
        OptionGroup common;
        ARRAY(Entry) entries;
        ARRAY(struct option) names;
        Bytes letters;
        ARRAY(char *) arguments;
        bool options_ended;
} Parser;

int usage_error(const char *command, const char *format, ...) {
        char message[1024];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);
        log_error("%s (see 'cpuprof %s%s--help')", message, command ?: "", command ? " " : "");
        return EXIT_USAGE;
}

static Entry *parser_find(const Parser *parser, int code) {
        if (code >= FIRST_LONG_CODE)
                return &parser->entries.items[code - FIRST_LONG_CODE];
        ARRAY_FOREACH(entry, &parser->entries)
                if (code && entry->option.letter == code)
                        return entry;
        return NULL;
}

static void parser_add(Parser *parser, const OptionGroup *group, Option option) {
        int has_argument = !option.argument          ? no_argument
                           : *option.argument == '[' ? optional_argument
                                                     : required_argument;

        ARRAY_FOREACH(entry, &parser->entries)
                if (strcmp(entry->option.name, option.name) == 0)
                        return;
        if (parser_find(parser, option.letter))
                option.letter = 0;

        array_push(&parser->names,
                   (struct option){ option.name, has_argument, NULL, FIRST_LONG_CODE + (int) parser->entries.n });
        array_push(&parser->entries, (Entry){ option, group });
        if (option.letter) {
                array_push(&parser->letters, option.letter);
                array_append(&parser->letters, "::", (size_t) has_argument);
        }
}

static void parser_deinit(Parser *parser) {
        array_deinit(&parser->entries);
        array_deinit(&parser->names);
        array_deinit(&parser->letters);
        array_deinit(&parser->arguments);
}

static void print_option(const Option *option) {
        int n = option->letter ? printf("  -%c, --%s", option->letter, option->name)
                               : printf("      --%s", option->name);

        if (option->argument)
                n += *option->argument == '[' ? printf("[=%s", option->argument + 1) : printf(" %s", option->argument);
        if (n + 2 > HELP_COLUMN) {
                putchar('\n');
                n = 0;
        }
        printf("%*s%s\n", HELP_COLUMN - n, "", option->help);
}

static void print_help(const Parser *parser) {
        const OptionGroup *group = NULL;

        printf("Usage: cpuprof %s\n\n%s", parser->usage->synopsis, parser->usage->description);
        ARRAY_FOREACH(entry, &parser->entries) {
                if (!entry->option.help)
                        continue;
                if (entry->group != group)
                        printf("\n%s:\n", (group = entry->group)->title);
                print_option(&entry->option);
        }

        puts("\nExamples:");
        for (const char *line = parser->usage->examples, *end; (end = strchr(line, '\n')); line = end + 1)
                printf("  %.*s\n", (int) (end - line), line);
}

static int take_help(void *parser, const Option *option, const char *argument, Error *error) {
        print_help(parser);
        command_exit(EXIT_SUCCESS);
}

static int take_version(void *parser, const Option *option, const char *argument, Error *error) {
        puts("cpuprof " CPUPROF_VERSION);
        command_exit(EXIT_SUCCESS);
}

static void warn_replaced(const Option *option, const char *earlier, const char *later) {
        log_warning("--%s takes one value, so '%s' replaces '%s'", option->name, later, earlier);
}

static int take_socket(void *field, const Option *option, const char *argument, Error *error) {
        Endpoint *endpoint = field;

        if (EXCHANGE(endpoint->socket_was_given, true) && strcmp(endpoint->socket, argument) != 0)
                warn_replaced(option, endpoint->socket, argument);
        endpoint->socket = argument;
        endpoint->socket_is_default = false;
        return *argument ? 0 : error_usage(error, "'' is not a path");
}

static int take_host(void *field, const Option *option, const char *argument, Error *error) {
        Endpoint *endpoint = field;

        ARRAY_FOREACH(host, &endpoint->hosts)
                if (strcmp(*host, argument) == 0)
                        return 0;
        if (strchr(argument, ','))
                return error_usage(error, "repeat it for each host, with no commas");
        if (endpoint->hosts.n == HOSTS_MAX)
                return error_usage(error, "at most %d hosts; for more, see 'cpuprof push --help'", HOSTS_MAX);
        array_push(&endpoint->hosts, argument);
        endpoint->host = endpoint->hosts.items[0];
        return *argument && *argument != '-' ? 0 : error_usage(error, "'%s' is not a host", argument);
}

static const Option common_options[] = {
        { "socket", 0, "PATH", "The daemon's socket, instead of $CPUPROF_SOCKET", take_socket,
          offsetof(Parser, endpoint), .repeats = true /* it warns by itself */ },
        { "host", 0, "HOST", "Reach [USER@]HOST[:PORT]'s daemon by ssh; several are summed", take_host,
          offsetof(Parser, endpoint), .repeats = true },
        { "timeout", 0, "DURATION", "How long to wait for the daemon (10s)",
          OPTION_DURATION(Parser, endpoint.timeout_ns, NS_PER_MSEC) },
        { "help", 'h', NULL, "Show this help", take_help },
        { "version", 0, NULL, "Show the version", take_version },
        {},
};

static void parser_init(Parser *parser, const OptionGroup *groups) {
        array_append(&parser->letters, "+:", 2);
        for (const OptionGroup *group = groups; group->title; group++)
                for (const Option *option = group->options; option->name; option++)
                        parser_add(parser, group, *option);
        for (const Option *option = common_options; option->name; option++)
                parser_add(parser, &parser->common, *option);
        array_push(&parser->names, (struct option){});
        array_push(&parser->letters, '\0');

        /* Only a call with optind at 0 makes getopt_long() forget the previous command line. */
        optind = 0;
        getopt_long(1, (char *[]){ "", NULL }, parser->letters.items, parser->names.items, NULL);
}

/* Sets arguments aside up to the next option, and returns what getopt_long() makes of that; -1 at the end. */
static int parser_next(Parser *parser, int argc, char **argv) {
        for (; optind < argc; optind++) {
                char *word = argv[optind];

                if (!parser->options_ended && strcmp(word, "--") == 0)
                        parser->options_ended = true;
                else if (!parser->options_ended && word[0] == '-' && word[1] && !isdigit((unsigned char) word[1]))
                        return getopt_long(argc, argv, parser->letters.items, parser->names.items, NULL);
                else {
                        array_push(&parser->arguments, word);
                        parser->options_ended |= parser->usage->runs_command;
                }
        }
        return -1;
}

static int parser_refuse(const Parser *parser, int code, const char *word) {
        const Entry *entry = parser_find(parser, optopt);

        if (entry && code == ':')
                return usage_error(parser->command, "--%s needs an argument, %s", entry->option.name,
                                   entry->option.argument);
        if (entry)
                return usage_error(parser->command, "--%s takes no argument", entry->option.name);
        if (optopt)
                return usage_error(parser->command, "unknown option '-%c'", optopt);
        return usage_error(parser->command, "unknown option '%s'", word);
}

/* Options that are spelled in two ways have the same parser and field. */
static void parser_note_argument(Parser *parser, Entry *entry, const char *argument) {
        const Option *option = &entry->option;

        if (!argument || option->repeats || !option->parse)
                return;
        ARRAY_FOREACH(other, &parser->entries) {
                if (other->group != entry->group || other->option.parse != option->parse ||
                    other->option.offset != option->offset || other->option.value != option->value)
                        continue;
                if (other->argument && strcmp(other->argument, argument) != 0)
                        warn_replaced(option, other->argument, argument);
                other->argument = other == entry ? argument : NULL;
        }
}

static void parser_run(Parser *parser, int argc, char **argv) {
        for (int code; (code = parser_next(parser, argc, argv)) != -1;) {
                Entry *entry = parser_find(parser, code);
                Error error = {};

                if (!entry)
                        command_exit(parser_refuse(parser, code, argv[optind - 1]));

                const Option *option = &entry->option;
                if (option->parse &&
                    option->parse((char *) entry->group->values + option->offset, option, optarg, &error) < 0)
                        command_exit(usage_error(parser->command, "--%s: %s", option->name, error.message));
                parser_note_argument(parser, entry, optarg);
        }

        if (!parser->usage->runs_command && parser->arguments.n > parser->usage->max_arguments)
                command_exit(usage_error(parser->command, "unexpected argument '%s'",
                                         parser->arguments.items[parser->usage->max_arguments]));
}

/* Acts on no option. Returns false if the arguments are left to the caller, as they are before the command's name. */
static bool parser_complete(Parser *parser, int argc, char **argv) {
        const Usage *usage = parser->usage;
        char *partial = argv[argc - 1];

        for (int code; (code = parser_next(parser, argc - 1, argv)) != -1;)
                if (code == ':') {
                        completion_offer_argument(partial, &parser_find(parser, optopt)->option);
                        return true;
                }

        if (*partial == '-' && !parser->options_ended) {
                ARRAY_FOREACH(entry, &parser->entries) {
                        _cleanup_free_ char *candidate = string_format("--%s", entry->option.name);

                        if (entry->option.help)
                                completion_offer(partial, candidate, entry->option.help);
                }
                return true;
        }

        array_push(&parser->arguments, partial);
        if (!parser->command)
                return false;
        if (usage->runs_command)
                printf(":command %zu\n", parser->arguments.n);
        else if (usage->choices && parser->arguments.n == 1)
                completion_offer_choices(partial, usage->choices);
        else if (!usage->choices && parser->arguments.n <= usage->max_arguments)
                puts(":files");
        return true;
}

char **options_parse(const Usage *usage, const OptionGroup *groups, Endpoint *endpoint, char **argv) {
        _cleanup_(parser_deinit) Parser parser = { usage, argv[0], *endpoint };
        int argc = 1;

        while (argv[argc])
                argc++;
        parser.common = (OptionGroup){ "General", common_options, &parser };
        parser_init(&parser, groups);
        if (!endpoint->completing)
                parser_run(&parser, argc, argv);
        else if (parser_complete(&parser, argc, argv))
                command_exit(EXIT_SUCCESS);
        *endpoint = parser.endpoint;

        /* The arguments move to the end of argv, which has the NULL. */
        char **arguments = argv + argc - parser.arguments.n;
        for (size_t i = 0; i < parser.arguments.n; i++)
                arguments[i] = parser.arguments.items[i];
        return arguments;
}
