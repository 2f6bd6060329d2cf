/* `why` gathers the evidence, and prints what the checks make of it. */
#include <inttypes.h>

#include "client/analysis/findings/findings.h"
#include "client/analysis/warnings.h"
#include "client/base/shell.h"
#include "client/formats/json-parts.h"
#include "client/source/wait-source.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/model/memory-events.h"

#define TEXT_FINDINGS 5
#define STEPS_MAX 121 /* so that two whole minutes are read in seconds */
#define HOUR_NS (3600 * NS_PER_SEC)
#define PAST_NS (300 * NS_PER_SEC)
#define TRACE_NS NS_PER_SEC
#define SLIGHT_LOSS_PERCENT 1

typedef struct Why {
        Source source;
        const Endpoint *endpoint;
        bool json, no_trace;
        uint64_t limit;
        Profile *selected, *machine, *past, *memory, *growth, *waits;
} Why;

static const Option options[] = {
        { "json", 0, NULL, "Print JSON", OPTION_FLAG(Why, json) },
        { "limit", 'n', "N", "At most N findings (5; all in JSON)", OPTION_NUMBER(Why, limit, 1, UINT32_MAX) },
        { "no-trace", 0, NULL, "Do not trace waits for a second", OPTION_FLAG(Why, no_trace) },
        {},
};

static const Usage usage = {
        .synopsis = "why [OPTION]...",
        .description = "Says why the machine, a unit or a process is slow, now or at some time in the past: a few\n"
                       "findings, the gravest first, each with its evidence and the command that shows more.\n",
        .examples = "cpuprof why\n"
                    "cpuprof why --unit postgresql\n"
                    "cpuprof why --since 03:00 --until 03:10\n",
};

static void why_deinit(Why *why) {
        Profile *profiles[] = { why->selected, why->machine, why->past, why->memory, why->growth, why->waits };

        for (size_t i = 0; i < ELEMENTSOF(profiles); i++)
                profile_free(profiles[i]);
        source_deinit(&why->source);
}

/* The source may hold much less than was asked for, as a file or a new daemon does. That is read again, more finely. */
static int load_selected(Why *why, Error *error) {
        Query *query = &why->source.query;
        uint64_t until_ns = query->until_ns ?: clock_now_ns(CLOCK_REALTIME);

        query->step_ns = source_step_ns(query->last_ns
                                                ?: query->since_ns ? until_ns - MIN(query->since_ns, until_ns)
                                                                   : 0,
                                        STEPS_MAX);

        int r = source_load(&why->source, why->endpoint, &why->selected, error);
        if (r < 0)
                return r;

        uint64_t step_ns = source_step_ns(why->selected->end_ns - why->selected->start_ns, STEPS_MAX);
        if (step_ns >= query->step_ns)
                return 0;
        query->step_ns = step_ns;
        profile_free(TAKE_PTR(why->selected));
        return source_load(&why->source, why->endpoint, &why->selected, error);
}

/* Evidence that cannot be had is NULL, and the checks say that they did not see it. */
static Profile *load(const Why *why, const Source *source) {
        Profile *profile;
        Error error;

        return source_load(source, why->endpoint, &profile, &error) < 0 ? NULL : profile;
}

static Profile *load_machine(const Why *why) {
        Source source = why->source;

        memset(source.query.terms, 0, sizeof(source.query.terms));
        source.query.innermost_suffices = true;
        return load(why, &source);
}

/* An hour earlier; or, if that is not held, just before the range. */
static Profile *load_past(const Why *why) {
        uint64_t start_ns = why->selected->start_ns;
        Source source = why->source;
        Profile *past = NULL;

        source.since = source.until = NULL;
        source.query.last_ns = source.query.step_ns = 0;
        for (int hours = 1; hours >= 0 && start_ns > HOUR_NS + PAST_NS && (!past || past->spans.n == 0); hours--) {
                source.query.until_ns = start_ns - (uint64_t) hours * HOUR_NS;
                source.query.since_ns = source.query.until_ns - PAST_NS;
                profile_free(EXCHANGE(past, load(why, &source)));
        }
        return past;
}

static void load_memory(Why *why) {
        _cleanup_(query_deinit) Query query;
        Source source = why->source;

        query_copy(&query, &source.query);
        query_select_memory(&query);
        source.query = query;
        source.query.step_ns = 0;
        why->memory = load(why, &source);

        source.query.step_ns = query.step_ns;
        source.query.terms[FILTER_EVENT].items = &(Term){ .text = (char *) memory_event_name(MEMORY_GROWN) };
        source.query.terms[FILTER_EVENT].n = 1;
        why->growth = why->memory ? load(why, &source) : NULL;
}

/* Of the selection; or with none, of the programs that may have stalled. */
static Profile *trace_waits(const Why *why) {
        WaitSource waits = { .of_both = true, .source = why->source, .duration_ns = TRACE_NS };
        _cleanup_(query_deinit) Query query;
        Profile *profile;
        Error error;

        query_copy(&query, &why->source.query);
        query.since_ns = query.last_ns = query.step_ns = 0;
        if (!query_narrows(&query) && !why->selected->is_sum)
                findings_select_stalled(why->selected, why->past, &query);
        waits.source.query = query;
        waits.source.since = NULL;
        return !query_narrows(&query) || wait_source_run(&waits, why->endpoint, &profile, &error) < 0 ? NULL : profile;
}

static void add_option(char **text, const char *option, const char *argument) {
        _cleanup_free_ char *quoted = shell_quote(argument);

        free(EXCHANGE(*text, string_format("%s %s %s", *text, option, quoted)));
}

/* What makes another command read the same source; with `host`, only that one of several. */
static char *format_source_options(const Why *why, const char *host) {
        const HttpServer *fleet = &why->source.fleet.server;
        const Endpoint *endpoint = why->endpoint;
        char *text = string_copy("");

        ARRAY_FOREACH(input, &why->source.inputs)
                add_option(&text, "-i", *input);
        if (fleet->url)
                add_option(&text, "--fleet", fleet->url);
        if (fleet->password_file)
                add_option(&text, "--password-file", fleet->password_file);
        if (fleet->ca_file)
                add_option(&text, "--ca-file", fleet->ca_file);
        ARRAY_FOREACH(address, &endpoint->hosts)
                add_option(&text, "--host", *address);
        if (endpoint->socket_was_given && (endpoint->host || !source_is_stored(&why->source)))
                add_option(&text, "--socket", endpoint->socket);
        if (host)
                add_option(&text, "--hosts", host);
        return text;
}

/* `host` is NULL unless the source has several. */
static Findings explain(const Why *why, const Dictionary *dictionary, const char *host, bool is_now) {
        Profile *parts[] = { why->selected, why->machine, why->past, why->memory, why->growth, why->waits };
        _cleanup_free_ char *source_options = format_source_options(why, host);
        const Query *query = &why->source.query;

        for (size_t i = 0; host && i < ELEMENTSOF(parts); i++)
                parts[i] = profile_of_host(parts[i], host);

        Findings findings = findings_collect(&(Evidence){ parts[0], query_narrows(query) ? parts[1] : parts[0],
                                                          parts[2], parts[3], parts[4], parts[5], query, dictionary,
                                                          source_options, is_now, !source_is_stored(&why->source) });
        for (size_t i = 0; host && i < ELEMENTSOF(parts); i++)
                profile_free(parts[i]);
        return findings;
}

/* Load, limits and kills belong to one machine, so each is explained by itself. */
static Findings explain_hosts(const Why *why, const Dictionary *dictionary, bool is_now) {
        _cleanup_(array_cleanup) Hosts hosts = profile_hosts(why->selected);
        Findings all = {};

        if (hosts.n < 2)
                return explain(why, dictionary,
                               (host_filter_is_set(&why->source.hosts) || why->source.fleet.server.url) && hosts.n
                                       ? hosts.items->name
                                       : NULL,
                               is_now);
        ARRAY_FOREACH(host, &hosts) {
                _cleanup_(findings_deinit) Findings findings = explain(why, dictionary, host->name, is_now);

                findings_add_host(&all, &findings, host->name);
        }
        return all;
}

static void print_checked(const Findings *findings, FILE *file) {
        ARRAY_FOREACH(subject, &findings->checked)
                fprintf(file, "%s%s%s", subject == findings->checked.items ? "# Checked: " : ", ", *subject,
                        subject == array_last(&findings->checked) ? "\n" : "");
}

static bool selection_exists(const Why *why) {
        return why->selected->samples.n > 0 || (why->waits && why->waits->samples.n > 0) ||
               (why->memory && why->memory->samples.n > 0) ||
               (!query_narrows(&why->source.query) && why->selected->spans.n > 0);
}

/* The lost samples, if they are too few to change a finding. Text then counts them, in place of a warning. */
static uint64_t count_slight_loss(const Why *why) {
        ProfileTotals totals = profile_totals(why->machine ?: why->selected, 0);
        uint64_t all = totals.user + totals.kernel + totals.idle + totals.hidden;

        return !why->json && !why->source.strict && 100 * totals.lost <= SLIGHT_LOSS_PERCENT * all ? totals.lost : 0;
}

static void print_text(const Why *why, const Findings *findings, FILE *file) {
        _cleanup_free_ char *about = source_describe(&why->source, why->selected, 0);
        bool names_host = why->selected->is_sum && !why->source.input;
        size_t n = 0, limit = why->limit ?: TEXT_FINDINGS;

        ARRAY_FOREACH(finding, &findings->list)
                if (!finding->is_restated && n++ < limit) {
                        print_line(file, "%s", finding->summary);
                        print_line(file, "    %s", finding->next);
                }
        if (n == 0 && !selection_exists(why)) {
                print_line(file, "Nothing is known of that %s.", why->selected->spans.n > 0 ? "selection" : "time");
                return;
        }
        if (n == 0)
                print_line(file, "Nothing stands out.%s%s", findings->context ? " " : "", findings->context ?: "");
        fputc('\n', file);
        if (n > limit)
                fprintf(file, "# %zu more; see --limit\n", n - limit);
        print_line(file, "# %s%s%s", names_host ? "" : profile_host_name(why->selected, 0), names_host ? "" : ", ",
                   about);
        if (n == 0)
                print_checked(findings, file);
        ARRAY_FOREACH(unseen, &findings->unseen)
                print_line(file, "# Not seen: %s", *unseen);

        uint64_t lost = count_slight_loss(why);
        if (lost > 0)
                fprintf(file, "# Lost samples: %" PRIu64 "\n", lost);
}

static void write_finding(JsonWriter *json, const Finding *finding) {
        JSON_OBJECT(json) {
                json_string(json_key(json, "code"), finding->code);
                json_string(json_key(json, "summary"), finding->summary);
                if (finding->host)
                        json_string(json_key(json, "host"), finding->host);
                json_string(json_key(json, "process"), finding->process);
                json_uint_or_null(json_key(json, "pid"), finding->pid, finding->pid);
                json_string(json_key(json, "unit"), finding->unit);
                json_string(json_key(json, "function"), finding->function);
                json_string(json_key(json, "next"), finding->next);
                json_seconds(json_key(json, "start"), finding->start_ns);
                json_seconds(json_key(json, "end"), finding->end_ns);
        }
}

static void print_json(const Why *why, const Findings *findings, const Warnings *warnings, FILE *file) {
        JsonWriter *json = &(JsonWriter){ file };

        JSON_OBJECT(json) {
                json_profile_header(json, why->selected);
                JSON_ARRAY(json_key(json, "findings"))
                        for (size_t i = 0; i < findings->list.n && i < (why->limit ?: SIZE_MAX); i++)
                                write_finding(json, &findings->list.items[i]);
                json_string(json_key(json, "context"), findings->context);
                JSON_ARRAY(json_key(json, "checked"))
                        ARRAY_FOREACH(subject, &findings->checked)
                                json_string(json, *subject);
                JSON_ARRAY(json_key(json, "unseen"))
                        ARRAY_FOREACH(subject, &findings->unseen)
                                json_string(json, *subject);
                warnings_write_json(warnings, json_key(json, "warnings"));
        }
}

/* A process that only waits has no CPU samples, and is not missing for that. Names hardly bear on a finding. */
static Warnings collect_warnings(const Why *why) {
        Warnings warnings = warnings_collect(why->selected, &why->source.query), dropped = {};
        bool is_known = selection_exists(why), is_slight = count_slight_loss(why) > 0;

        for (size_t i = warnings.n; i-- > 0;)
                if (warnings.items[i].severity == SEVERITY_NAMES ||
                    (is_slight && strcmp(warnings.items[i].code, "lost") == 0) ||
                    (is_known && strcmp(warnings.items[i].code, "no-match") == 0)) {
                        array_push(&dropped, warnings.items[i]);
                        array_remove(&warnings, i, 1);
                }
        warnings_deinit(&dropped);
        return warnings;
}

static int print_findings(const Why *why, const Findings *findings) {
        _cleanup_(warnings_deinit) Warnings warnings = collect_warnings(why);
        _cleanup_(output_deinit) Output output = {};
        Error error;

        if (output_open(&output, NULL, &error) < 0)
                return command_fail(&error);
        if (why->json)
                print_json(why, findings, &warnings, output.file);
        else
                print_text(why, findings, output.file);
        return warnings_commit(&warnings, SEVERITY_MISSING, why->source.strict, &output);
}

/* The checks weigh whole programs against the whole machine. */
static int check_selection(const Query *query, Error *error) {
        if (query->kernel_only || query->user_only || query->terms[FILTER_CPU].n > 0 ||
            query->terms[FILTER_EVENT].n > 0 || query->terms[FILTER_SYM].n > 0 || query->terms[FILTER_DSO].n > 0)
                return error_usage(error,
                                   "why explains a machine, a unit or a process; for --cpu, --event, --sym, --dso, "
                                   "--kernel-only and --user-only, use 'cpuprof report'");
        return 0;
}

int command_why(Endpoint *endpoint, char **argv) {
        _cleanup_(why_deinit)
                Why why = { .source.by_host = true, .source.fleet.is_for_few_hosts = true, .endpoint = endpoint };
        const OptionGroup groups[] = { { "Findings", options, &why }, source_options(&why.source), {} };
        Query *query = &why.source.query;
        Error error;

        options_parse(&usage, groups, endpoint, argv);
        if (check_selection(query, &error) < 0 || load_selected(&why, &error) < 0)
                return command_fail(&error);

        bool narrows = query_narrows(query), is_now = !source_is_stored(&why.source) && !why.source.until;
        why.machine = narrows ? load_machine(&why) : NULL;
        why.past = load_past(&why);
        load_memory(&why);
        if (is_now && !why.no_trace)
                why.waits = trace_waits(&why);

        _cleanup_(dictionary_freep) Dictionary *dictionary = dictionary_load_and_warn(&error);
        _cleanup_(findings_deinit) Findings findings = explain_hosts(&why, dictionary, is_now);
        return print_findings(&why, &findings);
}
