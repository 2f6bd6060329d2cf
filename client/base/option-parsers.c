/* The half of options.h that reads the common kinds of argument. */
#include <inttypes.h>

#include "client/base/options.h"
#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/parse.h"

int option_flag(void *field, const Option *option, const char *argument, Error *error) {
        *(bool *) field = true;
        return 0;
}

int option_text(void *field, const Option *option, const char *argument, Error *error) {
        *(const char **) field = argument;
        return 0;
}

int option_words(void *field, const Option *option, const char *argument, Error *error) {
        array_push((Words *) field, argument);
        return 0;
}

int option_number(void *field, const Option *option, const char *argument, Error *error) {
        if (parse_number(argument, option->min, option->max, field) < 0)
                return error_usage(error, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, argument,
                                   option->min, option->max);
        return 0;
}

int option_duration(void *field, const Option *option, const char *argument, Error *error) {
        if (parse_duration(argument, field) < 0)
                return error_usage(error, "'%s' is not a duration such as 10s, 0.5 or 2m", argument);
        if (*(uint64_t *) field < option->min)
                return error_usage(error, "'%s' is too short: the least is %gs", argument, ns_to_seconds(option->min));
        return 0;
}

int option_choice(void *field, const Option *option, const char *argument, Error *error) {
        _cleanup_free_ char *choices = string_copy(option->choices);
        unsigned *position = field;

        *position = 0;
        for (char *rest = choices, *word; (word = strsep(&rest, " ")); ++*position)
                if (strcasecmp(word, argument) == 0)
                        return 0;
        return error_usage(error, "'%s' is not one of: %s", argument, option->choices);
}

/* Appends "12,34" to an IdList. */
int option_ids(void *field, const Option *option, const char *argument, Error *error) {
        _cleanup_free_ char *list = string_copy(argument);
        uint64_t id;

        for (char *rest = list, *word; (word = strsep(&rest, ","));) {
                if (option_number(&id, &(Option){ .min = option->min, .max = INT32_MAX }, word, error) < 0)
                        return -EINVAL;
                array_push((IdList *) field, (uint32_t) id);
        }
        return 0;
}

int option_cpus(void *field, const Option *option, const char *argument, Error *error) {
        if (parse_cpu_list(argument, field) < 0 || ((CpuList *) field)->n == 0)
                return error_usage(error, "'%s' is not a list of CPUs such as 0-3,8", argument);
        return 0;
}
