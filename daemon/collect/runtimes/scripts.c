#include "daemon/collect/runtimes/scripts.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "proto/base/macro.h"

typedef enum OptionKind {
        OPTION_UNKNOWN,
        OPTION_FLAG,
        OPTION_CODE,     /* the program is on the command line or on stdin */
        OPTION_SCRIPT,   /* its value is what runs */
        OPTION_VALUE,    /* it has one, attached or in the next argument */
        OPTION_ATTACHED, /* the rest of its argument is a value */
        OPTION_KINDS,
} OptionKind;

/* Lists of words have a space on both sides of each. */
typedef struct Interpreter {
        const char *names;                 /* without a version */
        const char *letters[OPTION_KINDS]; /* of options that can share a dash; the others are flags */
        const char *words[OPTION_KINDS];   /* of whole options */
} Interpreter;

static const Interpreter interpreters[] = {
        { " python pypy ",
          { [OPTION_CODE] = "c", [OPTION_SCRIPT] = "m", [OPTION_VALUE] = "QWX" },
          { [OPTION_VALUE] = " --check-hash-based-pycs --jit " } },
        { " perl ", { [OPTION_CODE] = "eE", [OPTION_VALUE] = "I", [OPTION_ATTACHED] = "CDFMimx:=" } },
        { " ruby ",
          { [OPTION_CODE] = "e", [OPTION_VALUE] = "CEIXr", [OPTION_ATTACHED] = "Fix:" },
          { [OPTION_FLAG] = " --yjit --jit --disable-gems ",
            [OPTION_VALUE] = " --enable --disable --encoding --external-encoding --internal-encoding " } },
        { " php ",
          { [OPTION_CODE] = "BERar", [OPTION_SCRIPT] = "Ff", [OPTION_VALUE] = "Sbcdtz" },
          { [OPTION_CODE] = " --run --process-begin --process-code --process-end --interactive ",
            [OPTION_SCRIPT] = " --file --process-file ",
            [OPTION_VALUE] = " --define --php-ini --server --docroot --zend-extension " } },
        { " node nodejs ",
          { [OPTION_CODE] = "ep", [OPTION_VALUE] = "Cr" },
          { [OPTION_CODE] = " --eval --print --run ",
            [OPTION_VALUE] = " --require --import --loader --experimental-loader --conditions --title --env-file "
                             "--env-file-if-exists --inspect-port --icu-data-dir --openssl-config --redirect-warnings "
                             "--watch-path --cpu-prof-dir --cpu-prof-name --heap-prof-dir --heap-prof-name "
                             "--diagnostic-dir --report-dir --report-directory --report-filename --tls-keylog "
                             "--tls-cipher-list --allow-fs-read --allow-fs-write --snapshot-blob --localstorage-file "
                             "--test-name-pattern --test-reporter --test-reporter-destination --disable-warning "
                             "--experimental-config-file --experimental-policy --trace-event-categories " } },
        { " java ",
          { [OPTION_ATTACHED] = "DXadejmsv" },
          { [OPTION_FLAG] = " --enable-preview ",
            [OPTION_SCRIPT] = " -m --module ",
            [OPTION_VALUE] = (" -cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules "
                              "--limit-modules --add-opens --add-exports --add-reads --patch-module --source "
                              "--enable-native-access ") } },
        { " sh ash bash dash ksh mksh zsh ",
          { [OPTION_CODE] = "cs", [OPTION_VALUE] = "Oo" },
          { [OPTION_FLAG] = " --login --noprofile --norc --posix ", [OPTION_VALUE] = " --init-file --rcfile " } },
        { " lua luajit ", { [OPTION_CODE] = "e", [OPTION_VALUE] = "jl", [OPTION_ATTACHED] = "O" } },
};

static bool list_has(const char *list, const char *word, size_t length) {
        for (const char *space = list; space && space[1]; space = strchr(space + 1, ' '))
                if (strncmp(space + 1, word, length) == 0 && space[1 + length] == ' ')
                        return true;
        return false;
}

/* "python3.13t" is one, and "python3-config" is not. */
static const Interpreter *interpreter_find(const char *program) {
        size_t length = strcspn(program, "0123456789");
        const char *suffix = program + length + strspn(program + length, "0123456789.");

        for (size_t i = 0; i < ELEMENTSOF(interpreters) && strlen(suffix) <= 2; i++)
                if (list_has(interpreters[i].names, program, length))
                        return &interpreters[i];
        return NULL;
}

/* `ret_value` is what is attached to the option, or NULL. */
static OptionKind option_read(const Interpreter *interpreter, const char *option, const char **ret_value) {
        size_t length = strcspn(option, "=");

        *ret_value = option[length] ? option + length + 1 : NULL;
        for (OptionKind kind = 0; kind < OPTION_KINDS; kind++)
                if (list_has(interpreter->words[kind], option, length))
                        return kind;
        if (option[1] == '-')
                return *ret_value ? OPTION_FLAG : OPTION_UNKNOWN;

        for (const char *letter = option + 1; *letter; letter++)
                for (OptionKind kind = 0; kind < OPTION_KINDS; kind++)
                        if (strchr(interpreter->letters[kind] ?: "", *letter)) {
                                *ret_value = letter[1] ? letter + 1 : NULL;
                                return kind;
                        }
        return option[1] ? OPTION_FLAG : OPTION_CODE;
}

/* After an unknown option, which may have a value, only a name with an extension is believed. */
static bool has_extension(const char *argument) {
        const char *dot = strrchr(argument, '.');

        return dot && isalpha((unsigned char) dot[1]) && strlen(dot) <= strlen(".mjs") && !strpbrk(argument, " =");
}

const char *script_find(const char *program, const char *const *arguments, size_t n) {
        const Interpreter *interpreter = interpreter_find(program);
        OptionKind kind = OPTION_FLAG;

        for (size_t i = 0; interpreter && i < n; i++) {
                const char *argument = arguments[i], *next = i + 1 < n ? arguments[i + 1] : NULL, *value;

                if (strcmp(argument, "--") == 0)
                        return next;
                if (*argument == '@') /* more arguments, in a file */
                        return NULL;
                if (*argument != '-' && *argument != '+')
                        return kind != OPTION_UNKNOWN || has_extension(argument) ? argument : NULL;

                kind = option_read(interpreter, argument, &value);
                if (kind == OPTION_CODE)
                        return NULL;
                if (kind == OPTION_SCRIPT)
                        return value ?: next;
                i += kind == OPTION_VALUE && !value;
        }
        return NULL;
}
