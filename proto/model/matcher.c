#include "proto/model/matcher.h"

#include <fnmatch.h>

enum {
        UNJUDGED,
        REFUSED,
        TAKEN
};

typedef struct NumberKey {
        uint32_t filter, number;
} NumberKey;

void matcher_init(Matcher *matcher, const Profile *profile, const Query *query) {
        *matcher = (Matcher){ .profile = profile, .query = query, .numbers = TABLE_INIT(NumberKey, bool) };
        for (Filter filter = 0; filter < FILTER_MAX; filter++)
                ARRAY_FOREACH(term, &query->terms[filter])
                        if (!term->text)
                                table_put(&matcher->numbers, &(NumberKey){ filter, term->number });
}

void matcher_deinit(Matcher *matcher) {
        for (RowKind kind = 0; kind < ROW_KINDS; kind++)
                array_deinit(&matcher->verdicts[kind]);
        table_deinit(&matcher->numbers);
}

static bool is_open(const Matcher *matcher, Filter filter) {
        return matcher->query->terms[filter].n == 0;
}

static bool takes_number(const Matcher *matcher, Filter filter, uint32_t number) {
        return is_open(matcher, filter) || table_get(&matcher->numbers, &(NumberKey){ filter, number });
}

static bool takes_text(const Matcher *matcher, Filter filter, StringId id,
                       bool (*fits)(const char *term, const char *text)) {
        ARRAY_FOREACH(term, &matcher->query->terms[filter])
                if (fits(term->text, profile_string(matcher->profile, id)))
                        return true;
        return is_open(matcher, filter);
}

static bool fits_whole(const char *term, const char *text) {
        return strcmp(term, text) == 0;
}

/* Names such as "operator[]" and "a\x2db.service" are no globs for themselves. */
static bool fits_glob(const char *term, const char *text) {
        return fits_whole(term, text) || fnmatch(term, text, 0) == 0;
}

static bool fits_unit(const char *term, const char *unit) {
        char service[3 * QUERY_TEXT_MAX_BYTES + 16];

        snprintf(service, sizeof(service), "%s.service", term);
        return *unit && (fits_glob(term, unit) || fits_glob(service, unit));
}

static bool fits_cgroup(const char *term, const char *path) {
        size_t n;

        term += strspn(term, "/");
        path += strspn(path, "/");
        for (n = strlen(term); n > 0 && term[n - 1] == '/';)
                n--;
        return n == 0 || (strncmp(term, path, n) == 0 && (path[n] == '/' || path[n] == 0));
}

static bool descends(const Matcher *matcher, ProcessId id) {
        for (; id; id = profile_process(matcher->profile, id)->parent) {
                const Process *process = profile_process(matcher->profile, id);

                if (takes_number(matcher, FILTER_TREE, process->pid) ||
                    (process->ppid && takes_number(matcher, FILTER_TREE, process->ppid)))
                        return true;
        }
        return is_open(matcher, FILTER_TREE);
}

static bool judge(Matcher *matcher, RowKind kind, uint32_t id, bool (*rule)(Matcher *matcher, uint32_t id)) {
        uint8_t *verdict = array_reach(&matcher->verdicts[kind], id);

        if (*verdict == UNJUDGED)
                *verdict = rule(matcher, id) ? TAKEN : REFUSED;
        return *verdict == TAKEN;
}

static bool takes_program(const Matcher *matcher, const Process *process) {
        const StringId names[] = { process->started, process->script, process->label };

        for (size_t i = 0; i < ELEMENTSOF(names); i++)
                if (names[i] && takes_text(matcher, FILTER_PROCESS, names[i], fits_whole))
                        return true;
        return takes_text(matcher, FILTER_PROCESS, process->name, fits_whole);
}

static bool process_rule(Matcher *matcher, ProcessId id) {
        const Process *process = profile_process(matcher->profile, id);

        return takes_number(matcher, FILTER_PID, process->pid) && takes_number(matcher, FILTER_UID, process->uid) &&
               takes_program(matcher, process) && takes_text(matcher, FILTER_UNIT, process->unit, fits_unit) &&
               takes_text(matcher, FILTER_CGROUP, process->cgroup, fits_cgroup) && descends(matcher, id);
}

static bool thread_rule(Matcher *matcher, ThreadId id) {
        const Thread *thread = profile_thread(matcher->profile, id);

        return takes_number(matcher, FILTER_TID, thread->tid) &&
               takes_text(matcher, FILTER_COMM, thread->comm, fits_whole) &&
               judge(matcher, ROW_PROCESS, thread->process, process_rule);
}

static bool module_rule(Matcher *matcher, ModuleId id) {
        const Module *module = profile_module(matcher->profile, id);

        return takes_text(matcher, FILTER_DSO, module->name, fits_whole) ||
               takes_text(matcher, FILTER_DSO, module->path, fits_whole);
}

static bool symbol_rule(Matcher *matcher, SymbolId id) {
        const Symbol *symbol = profile_symbol(matcher->profile, id);

        return takes_text(matcher, FILTER_SYM, symbol->name, fits_glob) ||
               (symbol->qualified && takes_text(matcher, FILTER_SYM, symbol->qualified, fits_glob));
}

static bool frame_rule(Matcher *matcher, FrameId id) {
        return judge(matcher, ROW_SYMBOL, profile_frame(matcher->profile, id)->symbol, symbol_rule);
}

static bool stack_rule(Matcher *matcher, StackId id) {
        Stack stack = profile_stack(matcher->profile, id);

        for (size_t i = 0; i < stack.n; i++)
                if (judge(matcher, ROW_FRAME, stack.frames[i], frame_rule))
                        return true;
        return false;
}

static bool event_rule(Matcher *matcher, EventId id) {
        return takes_text(matcher, FILTER_EVENT, profile_event(matcher->profile, id)->name, fits_whole);
}

bool matcher_takes_thread(Matcher *matcher, ThreadId thread) {
        return judge(matcher, ROW_THREAD, thread, thread_rule);
}

bool matcher_takes_process(Matcher *matcher, ProcessId process) {
        return is_open(matcher, FILTER_TID) && is_open(matcher, FILTER_COMM) && is_open(matcher, FILTER_DSO) &&
               is_open(matcher, FILTER_SYM) && judge(matcher, ROW_PROCESS, process, process_rule);
}

bool matcher_takes_event(Matcher *matcher, EventId event) {
        return judge(matcher, ROW_EVENT, event, event_rule);
}

bool matcher_takes_cpu(const Matcher *matcher, uint32_t cpu) {
        return takes_number(matcher, FILTER_CPU, cpu);
}

static bool takes_code(Matcher *matcher, const Sample *sample) {
        const Profile *profile = matcher->profile;

        if (!is_open(matcher, FILTER_DSO) &&
            !judge(matcher, ROW_MODULE, profile_frame_symbol(profile, profile_leaf(profile, sample))->module,
                   module_rule))
                return false;
        return is_open(matcher, FILTER_SYM) || judge(matcher, ROW_STACK, sample->kernel_stack, stack_rule) ||
               judge(matcher, ROW_STACK, sample->user_stack, stack_rule);
}

bool matcher_takes_sample(Matcher *matcher, const Sample *sample) {
        if (sample->kernel_stack ? matcher->query->user_only : matcher->query->kernel_only)
                return false;
        return matcher_takes_event(matcher, sample->event) && matcher_takes_cpu(matcher, sample->cpu) &&
               matcher_takes_thread(matcher, sample->thread) && takes_code(matcher, sample);
}
