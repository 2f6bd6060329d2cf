#include "proto/model/query.h"

#include "proto/base/memory.h"
#include "proto/base/parse.h"
#include "proto/base/text.h"

static const struct {
        const char *name;
        bool text;
        size_t max_terms;
} filters[FILTER_MAX] = {
        [FILTER_PID] = { "pid", false, QUERY_TERMS_MAX },
        [FILTER_TID] = { "tid", false, QUERY_TERMS_MAX },
        [FILTER_TREE] = { "tree", false, QUERY_TERMS_MAX },
        [FILTER_UID] = { "uid", false, QUERY_TERMS_MAX },
        [FILTER_PROCESS] = { "process", true, QUERY_TERMS_MAX },
        [FILTER_COMM] = { "comm", true, QUERY_TERMS_MAX },
        [FILTER_UNIT] = { "unit", true, QUERY_GLOBS_MAX },
        [FILTER_CGROUP] = { "cgroup", true, QUERY_TERMS_MAX },
        [FILTER_DSO] = { "dso", true, QUERY_TERMS_MAX },
        [FILTER_SYM] = { "sym", true, QUERY_GLOBS_MAX },
        [FILTER_CPU] = { "cpu", false, CPUS_MAX },
        [FILTER_EVENT] = { "event", true, QUERY_TERMS_MAX },
};

const char *filter_name(Filter filter) {
        return filters[filter].name;
}

bool filter_is_text(Filter filter) {
        return filters[filter].text;
}

void query_deinit(Query *query) {
        for (Filter filter = 0; filter < FILTER_MAX; filter++) {
                ARRAY_FOREACH(term, &query->terms[filter])
                        free(term->text);
                array_deinit(&query->terms[filter]);
        }
}

void query_copy(Query *to, const Query *from) {
        *to = *from;
        memset(to->terms, 0, sizeof(to->terms));
        for (Filter filter = 0; filter < FILTER_MAX; filter++)
                ARRAY_FOREACH(term, &from->terms[filter])
                        array_push(&to->terms[filter],
                                   (Term){ term->number, term->text ? string_copy(term->text) : NULL });
}

int query_add(Query *query, Filter filter, uint32_t number, const char *text, Error *error) {
        if (query->terms[filter].n >= filters[filter].max_terms)
                return error_set(error, E2BIG, "bad-request", "\"%s\" takes at most %zu values", filter_name(filter),
                                 filters[filter].max_terms);
        if (text && strlen(text) > QUERY_TEXT_MAX_BYTES)
                return error_set(error, E2BIG, "bad-request", "a value of \"%s\" is longer than %d bytes",
                                 filter_name(filter), QUERY_TEXT_MAX_BYTES);

        /* Repaired like the profile's strings, so that a name that is not UTF-8 still finds itself. */
        array_push(&query->terms[filter], (Term){ number, text ? text_repair(text, strlen(text)) : NULL });
        return 0;
}

bool query_narrows(const Query *query) {
        for (Filter filter = 0; filter < FILTER_CPU; filter++)
                if (query->terms[filter].n > 0)
                        return true;
        return query->kernel_only || query->user_only;
}
