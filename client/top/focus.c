#include "client/top/focus.h"

#include <inttypes.h>

#include "proto/base/memory.h"

static const char *const nouns[FILTER_MAX] = {
        [FILTER_PID] = "process",  [FILTER_TID] = "thread",      [FILTER_TREE] = "tree of",
        [FILTER_UID] = "user",     [FILTER_PROCESS] = "program", [FILTER_COMM] = "threads named",
        [FILTER_UNIT] = "unit",    [FILTER_CGROUP] = "cgroup",   [FILTER_DSO] = "module",
        [FILTER_SYM] = "function", [FILTER_CPU] = "CPU",         [FILTER_EVENT] = "event",
};

void focus_deinit(Focus *focus) {
        while (focus->n > 0)
                focus_widen(focus);
}

/* So that "operator*" matches only itself. */
static char *glob_quote(const char *name) {
        Bytes glob = {};

        for (; *name; name++) {
                if (strchr("*?[\\", *name))
                        array_push(&glob, '\\');
                array_push(&glob, *name);
        }
        array_push(&glob, '\0');
        return glob.items;
}

int focus_narrow(Focus *focus, const FocusTarget *target, Error *error) {
        const char *noun = nouns[target->filter];
        bool is_text = filter_is_text(target->filter), is_glob = target->filter == FILTER_SYM;
        _cleanup_free_ char *label = is_text ? string_format("%s %s", noun, target->name)
                                             : string_format("%s %s (%" PRIu32 ")", noun, target->name, target->number);

        for (size_t i = 0; i < focus->n; i++)
                if (strcmp(focus->steps[i].label, label) == 0)
                        return 0;
        if (is_text && !*target->name)
                return error_set(error, EINVAL, "no-target", "this row has no %s to narrow to", noun);
        if (focus->n == FOCUS_STEPS_MAX)
                return error_set(error, E2BIG, "limit", "a selection has at most %d steps; Esc widens it",
                                 FOCUS_STEPS_MAX);

        /* Not query_add(): a C++ name can be longer than the daemon takes, and this query stays here. */
        FocusStep *step = &focus->steps[focus->n++];
        Term term = { .number = target->number };
        if (is_text)
                term.text = is_glob ? glob_quote(target->name) : string_copy(target->name);
        *step = (FocusStep){ .host = target->host, .label = TAKE_PTR(label) };
        array_push(&step->query.terms[target->filter], term);
        return 1;
}

void focus_widen(Focus *focus) {
        focus->n--;
        query_deinit(&focus->steps[focus->n].query);
        free(focus->steps[focus->n].label);
}

static void add_separator(Line *line) {
        if (line->width > 0)
                line_add(line, ROLE_FAINT, " › ");
}

void focus_describe(const Focus *focus, const Query *query, Line *line) {
        for (Filter filter = 0; filter < FILTER_MAX; filter++)
                ARRAY_FOREACH(term, &query->terms[filter]) {
                        if (term == query->terms[filter].items) {
                                add_separator(line);
                                line_format(line, ROLE_PLAIN, "%s ", nouns[filter]);
                        } else
                                line_add(line, ROLE_PLAIN, ", ");
                        if (term->text)
                                line_add(line, ROLE_PLAIN, term->text);
                        else
                                line_format(line, ROLE_PLAIN, "%" PRIu32, term->number);
                }
        for (size_t i = 0; i < focus->n; i++) {
                add_separator(line);
                line_add(line, ROLE_STRONG, focus->steps[i].label);
        }
}

void focus_matcher_init(FocusMatcher *matcher, const Focus *focus, const Profile *profile) {
        matcher->n = focus->n;
        matcher->profile = profile;
        matcher->host = 0;
        for (size_t i = 0; i < focus->n; i++) {
                matcher_init(&matcher->steps[i], profile, &focus->steps[i].query);
                matcher->host = focus->steps[i].host ?: matcher->host;
        }
}

void focus_matcher_deinit(FocusMatcher *matcher) {
        while (matcher->n > 0)
                matcher_deinit(&matcher->steps[--matcher->n]);
}

bool focus_matcher_takes(FocusMatcher *matcher, const Sample *sample) {
        if (matcher->host && profile_thread_process(matcher->profile, sample->thread)->host != matcher->host)
                return false;
        for (size_t i = 0; i < matcher->n; i++)
                if (!matcher_takes_sample(&matcher->steps[i], sample))
                        return false;
        return true;
}
