#include "client/base/options.h"
#include "client/commands/dict/collect.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/text.h"

#define SUGGESTIONS_MAX 5

static const Option options[] = {
        { "duration", 0, "DURATION", "How long to collect; 2m by default", option_duration, .min = NS_PER_MSEC },
        {},
};

static const Usage usage = {
        .synopsis = "dict show SYMBOL... | search WORD... | collect [--duration DURATION] | path",
        .description = "The dictionary says what kernel functions do. Your own file is laid over the one built in.\n\n"
                       "  show     Describe these functions\n"
                       "  search   List the entries whose name, category or description holds all these words\n"
                       "  collect  Sample this machine, and add the functions that lack an entry to your file,\n"
                       "           hottest first, for you to describe. Ctrl-C ends it early, and keeps them\n"
                       "  path     Print where your file is; $CPUPROF_DICTIONARY names another\n",
        .examples = "cpuprof dict show __schedule\n"
                    "cpuprof dict search page fault\n"
                    "cpuprof dict collect && $EDITOR \"$(cpuprof dict path)\"\n",
        .max_arguments = SIZE_MAX,
        .choices = "show search collect path",
};

typedef struct Call {
        const Endpoint *endpoint;
        const Dictionary *dictionary;
        const Error *problem; /* with the user's file */
        uint64_t duration_ns;
        char **words; /* up to NULL */
} Call;

static void print_entry(const Dictionary *dictionary, const DictionaryEntry *entry) {
        char name[DICTIONARY_KEY_MAX_BYTES], description[4096];

        printf("%s [%s%s]\n    %s\n", text_printable(entry->name, name, sizeof(name)),
               category_name(dictionary_category(dictionary, entry->name)), entry->is_users ? ", yours" : "",
               text_printable(*entry->description ? entry->description : "(no description yet)", description,
                              sizeof(description)));
}

static void report_unknown(const Dictionary *dictionary, const char *symbol) {
        Category guess = category_guess(symbol);
        int n = 0;

        log_error("'%s' has no entry%s%s; 'cpuprof dict search WORD' looks further", symbol,
                  guess ? ", but by its name its category is " : "", guess ? category_name(guess) : "");
        ARRAY_FOREACH(entry, &dictionary->entries)
                if (strcasestr(entry->name, symbol) && n++ < SUGGESTIONS_MAX)
                        log_info("did you mean %s?", entry->name);
}

static int dict_show(const Call *call) {
        int status = EXIT_SUCCESS;

        for (char **symbol = call->words; *symbol; symbol++) {
                const DictionaryEntry *entry = dictionary_find(call->dictionary, *symbol);

                if (entry)
                        print_entry(call->dictionary, entry);
                else {
                        report_unknown(call->dictionary, *symbol);
                        status = EXIT_FAILURE;
                }
        }
        return status;
}

static bool entry_holds(const DictionaryEntry *entry, char **words) {
        for (; *words; words++)
                if (!strcasestr(entry->name, *words) && !strcasestr(entry->description, *words) &&
                    strcasecmp(category_name(entry->category), *words) != 0)
                        return false;
        return true;
}

static int dict_search(const Call *call) {
        size_t n = 0;

        ARRAY_FOREACH(entry, &call->dictionary->entries)
                if (entry_holds(entry, call->words)) {
                        print_entry(call->dictionary, entry);
                        n++;
                }
        if (n == 0)
                log_error("no entry matches; try fewer or shorter words");
        return n > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static char *user_path_or_log(void) {
        char *path = dictionary_user_path();

        if (!path)
                log_error("there is no place for your dictionary: set $HOME or $CPUPROF_DICTIONARY");
        return path;
}

static int dict_path(const Call *call) {
        _cleanup_free_ char *path = user_path_or_log();

        return path && puts(path) >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int dict_collect(const Call *call) {
        _cleanup_(parsed_dictionary_deinit) ParsedDictionary missing = {};
        _cleanup_(connection_freep) Connection *connection = NULL;
        _cleanup_(profile_freep) Profile *profile = NULL;
        _cleanup_free_ char *path = user_path_or_log();
        Error error;

        if (!path)
                return EXIT_FAILURE;
        if (strcmp(call->problem->code, "bad-dictionary") == 0) {
                log_error("mend that first, as nothing can be added to it");
                return EXIT_FAILURE;
        }
        if (connection_open(call->endpoint, /* may_start_daemon= */ true, &connection, &error) < 0 ||
            collect_samples(connection, call->duration_ns, &profile, &error) < 0)
                return command_fail(&error);

        /* The user may have edited the file meanwhile. */
        _cleanup_(dictionary_freep) Dictionary *dictionary = dictionary_load(&error);
        collect_missing(dictionary, profile, &missing);
        if (missing.entries.n > 0 && collect_save(path, &missing, &error) < 0)
                return command_fail(&error);

        if (missing.entries.n > 0)
                log_info("added %zu functions to %s, for you to describe", missing.entries.n, path);
        else if (profile->samples.n > 0)
                log_info("every kernel function that was sampled has an entry");
        else
                log_warning("no kernel sample was taken that is yours to see; run some work meanwhile");
        return EXIT_SUCCESS;
}

static const struct {
        const char *name;
        const char *needs; /* its arguments, or NULL if it takes none */
        int (*run)(const Call *call);
} verbs[] = {
        { "show", "a function's name", dict_show },
        { "search", "a word", dict_search },
        { "collect", NULL, dict_collect },
        { "path", NULL, dict_path },
};

int command_dict(Endpoint *endpoint, char **argv) {
        Error problem;
        Call call = { endpoint, .problem = &problem, .duration_ns = 120 * NS_PER_SEC };
        OptionGroup groups[] = { { "Collecting", options, &call.duration_ns }, {} };
        char **words = options_parse(&usage, groups, endpoint, argv);

        for (size_t i = 0; *words && i < ELEMENTSOF(verbs); i++) {
                if (strcmp(*words, verbs[i].name) != 0)
                        continue;
                call.words = words + 1;
                if (verbs[i].needs && !*call.words)
                        return usage_error("dict", "%s needs %s", verbs[i].name, verbs[i].needs);
                if (!verbs[i].needs && *call.words)
                        return usage_error("dict", "%s takes no argument", verbs[i].name);

                _cleanup_(dictionary_freep) Dictionary *dictionary = dictionary_load_and_warn(&problem);
                call.dictionary = dictionary;
                return verbs[i].run(&call);
        }
        return usage_error("dict", "give one of: %s", usage.choices);
}
