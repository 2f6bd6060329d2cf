#include "daemon/base/config.h"

#include <ctype.h>
#include <fcntl.h>
#include <getopt.h>
#include <stddef.h>

#include "proto/base/file.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/parse.h"
#include "proto/base/text.h"
#include "proto/wire/wire.h"

#define CONFIG_MAX_BYTES (64 * KIB)
#define FIRST_OPTION_ID 256
#define BLANKS " \t\r"

typedef enum SettingType {
        SETTING_TEXT,
        SETTING_PATH,
        SETTING_NUMBER,
        SETTING_DURATION,
        SETTING_SIZE,
        SETTING_BOOLEAN,
        SETTING_ACTION, /* an option with no value, which the file cannot hold */
} SettingType;

typedef struct Setting {
        const char *name;
        SettingType type;
        size_t offset;
        const char *argument, *initial;
        const char *min, *max;
        const char *help;
} Setting;

#define FIELD(name) offsetof(Config, name)

static const Setting settings[] = {
        { "config", SETTING_PATH, FIELD(path), "FILE", .help = "read settings from FILE, not " CONFIG_DEFAULT_PATH },
        { "socket", SETTING_PATH, FIELD(socket), "PATH", WIRE_DEFAULT_SOCKET, .help = "listen here" },
        { "state-dir", SETTING_PATH, FIELD(state_dir), "DIR", "/var/lib/cpuprof", .help = "keep history here" },
        { "frequency", SETTING_NUMBER, FIELD(frequency), "HZ", "99", "1", "50000", "samples a second on each CPU" },
        { "window", SETTING_DURATION, FIELD(window_ns), "DURATION", "60s", "1s", "1h", "keep each sample this long" },
        { "window-size", SETTING_SIZE, FIELD(window_bytes), "SIZE", "96M", "64K", "16G",
          "past this, drop the oldest samples of the user who holds the most" },
        { "on-demand", SETTING_BOOLEAN, FIELD(on_demand), NULL, "no",
          .help = "sample only while a client is attached" },
        { "keep-tracing", SETTING_BOOLEAN, FIELD(keep_tracing), NULL, "no",
          .help = "trace waits all the time, and keep them as long as the window" },
        { "memory-stacks", SETTING_BOOLEAN, FIELD(memory_stacks), NULL, "yes",
          .help = "take the stacks that first touch anonymous memory" },
        { "group", SETTING_TEXT, FIELD(group), "NAME", CONFIG_DEFAULT_GROUP,
          .help = "its members see every user's work" },
        { "show-kernel", SETTING_BOOLEAN, FIELD(show_kernel), NULL, "no",
          .help = "show everyone the function totals of kernel threads and interrupts" },
        { "debug-dirs", SETTING_TEXT, FIELD(debug_dirs), "DIR[:DIR]...", "/usr/lib/debug",
          .help = "look for debug files here" },
        { "debuginfod-urls", SETTING_TEXT, FIELD(debuginfod_urls), "URLS", "",
          .help = "download debug files from these servers, separated by spaces" },
        { "history", SETTING_BOOLEAN, FIELD(history), NULL, "yes", .help = "keep aggregates on disk" },
        { "history-age", SETTING_DURATION, FIELD(history_age_ns), "DURATION", "7d", "10s", "3650d",
          "drop history that is older" },
        { "history-size", SETTING_SIZE, FIELD(history_bytes), "SIZE", "512M", "64K", "1024G",
          "drop the oldest history past this" },
        { "history-cmdlines", SETTING_BOOLEAN, FIELD(history_cmdlines), NULL, "no",
          .help = "write command lines and titles to history" },
        { "allow-unsafe-kernel", SETTING_BOOLEAN, FIELD(allow_unsafe_kernel), NULL, "no",
          .help = "start even on a kernel that sampling can freeze" },
        { "check", SETTING_ACTION, FIELD(check), .help = "check the settings, and exit" },
        { "exit-with-parent", SETTING_ACTION, FIELD(exit_with_parent), .help = "end when the parent process does" },
        { "help", SETTING_ACTION, FIELD(help), .help = "print this help" },
        { "version", SETTING_ACTION, FIELD(version), .help = "print the version" },
};

static void *setting_field(const Setting *setting, Config *config) {
        return (char *) config + setting->offset;
}

static int parse_amount(SettingType type, const char *text, uint64_t *ret) {
        if (type == SETTING_DURATION)
                return parse_duration(text, ret);
        return type == SETTING_SIZE ? parse_size(text, ret) : parse_number(text, 0, UINT64_MAX, ret);
}

/* `place` starts the message: "--" or "FILE:LINE: ". */
static int setting_take(const Setting *setting, Config *config, const char *value, const char *code, const char *place,
                        Error *error) {
        static const char *const nouns[] = {
                [SETTING_NUMBER] = "a whole number",
                [SETTING_DURATION] = "a duration",
                [SETTING_SIZE] = "a size",
        };
        void *field = setting_field(setting, config);
        uint64_t amount, min = 0, max = 0;

        if (setting->type == SETTING_PATH && !*value)
                return error_set(error, EINVAL, code, "%s%s needs a path", place, setting->name);
        if (setting->type == SETTING_TEXT || setting->type == SETTING_PATH) {
                free(*(char **) field);
                *(char **) field = string_copy(value);
                return 0;
        }
        if (setting->type == SETTING_BOOLEAN || setting->type == SETTING_ACTION) {
                if (parse_boolean(value, field) < 0)
                        return error_set(error, EINVAL, code, "%s%s must be yes or no, not \"%s\"", place,
                                         setting->name, value);
                return 0;
        }

        parse_amount(setting->type, setting->min, &min);
        parse_amount(setting->type, setting->max, &max);

        int r = parse_amount(setting->type, value, &amount);
        if (r < 0 || amount < min || amount > max)
                return error_set(error, EINVAL, code, "%s%s must be %s from %s to %s, not \"%s\"%s%s", place,
                                 setting->name, nouns[setting->type], setting->min, setting->max, value,
                                 r == -EINVAL ? "; write it like " : "", r == -EINVAL ? setting->initial : "");
        /* Read as minutes, what was meant as months would erase history. */
        if (setting->offset == FIELD(history_age_ns) && text_ends_with(value, "M"))
                return error_set(error, EINVAL, code, "%s%s: \"%s\" could be minutes or months; write it in min or d",
                                 place, setting->name, value);
        *(uint64_t *) field = amount;
        return 0;
}

static char *trim(char *text) {
        size_t n;

        text += strspn(text, BLANKS);
        for (n = strlen(text); n > 0 && strchr(BLANKS, text[n - 1]);)
                n--;
        text[n] = 0;
        return text;
}

/* A comment starts at a # or a ; that begins the line or follows a blank, outside quotes. A ; may also end the line. */
static void cut_comment(char *line) {
        for (char *at = line, *closing; *at; at++) {
                bool starts_word = at == line || strchr(BLANKS "=", at[-1]);

                if (starts_word && strchr("\"'", *at) && (closing = strchr(at + 1, *at)))
                        at = closing;
                else if ((strchr("#;", *at) && (at == line || strchr(BLANKS, at[-1]))) ||
                         (*at == ';' && strchr(BLANKS, at[1])))
                        return (void) (*at = 0);
        }
}

/* In any case, with "_" or a space for "-", and with the dashes of an option. */
static bool setting_is_named(const Setting *setting, const char *typed) {
        const char *name = setting->name;

        for (typed += strspn(typed, "-"); *name; name++, typed++)
                if (*name != tolower((unsigned char) *typed) && !(*name == '-' && (*typed == '_' || *typed == ' ')))
                        return false;
        return !*typed;
}

static char *unquote(char *value) {
        size_t n = strlen(value);

        if (n < 2 || !strchr("\"'", value[0]) || value[n - 1] != value[0])
                return value;
        value[n - 1] = 0;
        return value + 1;
}

static int take_line(Config *config, char *line, const char *place, Error *error) {
        cut_comment(line);

        const char *name = trim(strsep(&line, "=:"));
        if (!line && (!*name || (*name == '[' && text_ends_with(name, "]")))) /* a section's heading means nothing */
                return 0;
        if (!line)
                return error_set(error, EINVAL, "config", "%sexpected NAME = VALUE, not \"%s\"", place, name);
        for (const Setting *setting = settings; setting < settings + ELEMENTSOF(settings); setting++)
                if (setting_is_named(setting, name) && setting->type != SETTING_ACTION && setting->initial)
                        return setting_take(setting, config, unquote(trim(line)), "config", place, error);
        return error_set(error, EINVAL, "config", "%sthere is no setting \"%s\"; see cpuprofd --help", place, name);
}

static int take_file(Config *config, Error *error) {
        const char *path = config->path ?: CONFIG_DEFAULT_PATH;
        _cleanup_free_ char *text = NULL;
        size_t size;
        int r;

        r = file_read(AT_FDCWD, path, CONFIG_MAX_BYTES, &text, &size);
        if (r == -ENOENT && !config->path)
                return 0;
        if (r < 0)
                return error_set(error, r, "config", "cannot read %s: %m", path);
        if (strlen(text) != size)
                return error_set(error, EINVAL, "config", "%s is not plain text; save it as UTF-8", path);

        char *rest = (char *) text_after(text, "\xef\xbb\xbf") ?: text;
        /* No-break spaces come with text that is copied from a web page. */
        for (char *space = rest; (space = strstr(space, "\u00a0"));)
                memset(space, ' ', strlen("\u00a0"));

        const char *newline = strchr(rest, '\n') ? "\n" : "\r";
        for (unsigned number = 1; rest && r >= 0; number++) {
                _cleanup_free_ char *place = string_format("%s:%u: ", path, number);

                r = take_line(config, strsep(&rest, newline), place, error);
        }
        return r;
}

static int take_options(Config *config, int argc, char **argv, Error *error) {
        struct option options[ELEMENTSOF(settings) + 1] = {};
        int id;

        for (size_t i = 0; i < ELEMENTSOF(settings); i++) {
                int takes = settings[i].type == SETTING_BOOLEAN ? optional_argument : settings[i].argument != NULL;

                options[i] = (struct option){ settings[i].name, takes, NULL, FIRST_OPTION_ID + (int) i };
        }

        optind = opterr = 0;
        while ((id = getopt_long(argc, argv, "+:h", options, NULL)) >= 0) {
                bool unused;

                config->help |= id == 'h';
                if (id == 'h')
                        continue;
                if (id == ':')
                        return error_set(error, EINVAL, "usage", "%s needs a value", argv[optind - 1]);
                if (id < FIRST_OPTION_ID && optopt > 0 && optopt < FIRST_OPTION_ID)
                        return error_set(error, EINVAL, "usage", "unknown option -%c", optopt);
                if (id < FIRST_OPTION_ID)
                        return error_set(error, EINVAL, "usage", "unknown option %s", argv[optind - 1]);

                const Setting *setting = &settings[id - FIRST_OPTION_ID];
                const char *value = optarg;
                if (!value && setting->type == SETTING_BOOLEAN && argv[optind] &&
                    parse_boolean(argv[optind], &unused) == 0)
                        value = argv[optind++];
                if (setting_take(setting, config, value ?: "yes", "usage", "--", error) < 0)
                        return -EINVAL;
        }
        return optind < argc ? error_set(error, EINVAL, "usage", "unexpected argument \"%s\"", argv[optind]) : 0;
}

int config_load(Config *config, int argc, char **argv, Error *error) {
        int r;

        *config = (Config){};
        for (const Setting *setting = settings; setting < settings + ELEMENTSOF(settings); setting++)
                if (setting->initial)
                        setting_take(setting, config, setting->initial, "config", "", error);

        /* The options name the file, and then overrule it. */
        r = take_options(config, argc, argv, error);
        if (r < 0 || config->help || config->version)
                return r;
        r = take_file(config, error);
        return r < 0 ? r : take_options(config, argc, argv, error);
}

void config_deinit(Config *config) {
        for (const Setting *setting = settings; setting < settings + ELEMENTSOF(settings); setting++)
                if (setting->type == SETTING_TEXT || setting->type == SETTING_PATH)
                        free(*(char **) setting_field(setting, config));
        *config = (Config){};
}

void config_print_help(FILE *out) {
        fputs("usage: cpuprofd [OPTION]...\n\n"
              "Samples every CPU, keeps the last minute of named stacks, and answers cpuprof on a Unix socket.\n"
              "It runs in the foreground. Each setting can also be a line NAME = VALUE in the configuration file,\n"
              "which SIGHUP reads again.\n\n",
              out);
        for (const Setting *setting = settings; setting < settings + ELEMENTSOF(settings); setting++) {
                _cleanup_free_ char *form = string_format("--%s %s", setting->name,
                                                          setting->type == SETTING_BOOLEAN ? "[yes|no]"
                                                                                           : setting->argument ?: "");

                fprintf(out, "  %-31s %s", form, setting->help);
                if (setting->initial && *setting->initial)
                        fprintf(out, " (%s)", setting->initial);
                fputc('\n', out);
        }
        fputs("\nExamples:\n"
              "  sudo cpuprofd\n"
              "  sudo cpuprofd --socket /tmp/fast.sock --frequency 999 --window 10s --history no\n",
              out);
}
