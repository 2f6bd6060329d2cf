#include "client/source/event-list.h"

#include <ctype.h>
#include <math.h>

#include "proto/base/macro.h"
#include "proto/base/memory.h"

#define SCALE_MIN 1e-6
#define SCALE_MAX 1e9

void event_list_deinit(EventList *list) {
        ARRAY_FOREACH(choice, list)
                free(choice->name);
        array_deinit(list);
}

static size_t word_length(const char *text) {
        bool in_slashes = false;
        size_t n = 0;

        for (; text[n] && (in_slashes || text[n] != ','); n++)
                in_slashes ^= text[n] == '/';
        return n;
}

static int take_rate(EventChoice *choice, const char *word, Error *error) {
        char *end;

        if (!choice || choice->period || choice->scale > 0)
                return error_usage(error, "'%s' must follow an event's name", word);
        if (*word == '=')
                return parse_number(word + 1, 1, INT64_MAX, &choice->period) < 0
                               ? error_usage(error, "'%s' is not a period, such as =1000", word)
                               : 0;

        choice->scale = strtod(word, &end);
        if (*end || !(choice->scale >= SCALE_MIN && choice->scale <= SCALE_MAX))
                return error_usage(error, "'%s' is not a scale, such as 2 or 0.5", word);
        return 0;
}

int event_list_add(EventList *list, const char *text, Error *error) {
        size_t n_before = list->n, group = list->n;

        for (const char *rest = text;; rest++) {
                if (*rest == '{')
                        group = list->n, rest++;

                _cleanup_free_ char *word = memory_copy(rest, word_length(rest));
                rest += strlen(word);

                char *modifiers = word;
                strsep(&modifiers, "}");
                if (!*word)
                        return error_usage(error, "an event's name is missing in '%s'", text);
                if (list->n >= QUERY_TERMS_MAX)
                        return error_usage(error, "too many events");

                /* A tracepoint's subsystem may start with a digit too. */
                if (*word != '=' && (!isdigit((unsigned char) *word) || strchr(word, ':')))
                        array_push(list, (EventChoice){ string_copy(word) });
                else if (take_rate(list->n > n_before ? array_last(list) : NULL, word, error) < 0)
                        return -EINVAL;
                for (size_t i = group; modifiers && i < list->n; i++)
                        free(EXCHANGE(list->items[i].name, string_format("%s%s", list->items[i].name, modifiers)));
                if (!*rest)
                        return 0;
        }
}

int option_events(void *field, const Option *option, const char *argument, Error *error) {
        return event_list_add(field, argument, error);
}

static uint64_t scaled(uint64_t number, double factor) {
        return (uint64_t) CLAMP(round((double) number * factor), 1.0, 1e18);
}

void event_list_encode(const EventList *list, uint64_t frequency, uint64_t period, Packer *params) {
        if (frequency || period)
                pack_uint(pack_key(params, period ? "period" : "frequency"), period ?: frequency);
        pack_array(pack_key(params, "events"), list->n);
        ARRAY_FOREACH(choice, list) {
                pack_map_begin(params);
                pack_string(pack_key(params, "name"), choice->name);
                if (choice->period)
                        pack_uint(pack_key(params, "period"), choice->period);
                else if (choice->scale > 0 && period)
                        pack_uint(pack_key(params, "period"), scaled(period, 1 / choice->scale));
                else if (choice->scale > 0)
                        pack_uint(pack_key(params, "frequency"),
                                  scaled(frequency ?: RECORDING_FREQUENCY, choice->scale));
                pack_map_end(params);
        }
}

int event_list_select(const EventList *list, Query *query, Error *error) {
        ARRAY_FOREACH(choice, list)
                if (query_add(query, FILTER_EVENT, 0, choice->name, error) < 0)
                        return -EINVAL;
        return 0;
}
