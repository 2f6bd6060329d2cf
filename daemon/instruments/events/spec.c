#include "daemon/instruments/events/spec.h"

#include <ctype.h>

#include "daemon/instruments/events/generic.h"
#include "daemon/instruments/events/listing.h"
#include "daemon/instruments/events/terms.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

/* Of perf's modifiers, only u, k and h change what is counted. Precision, pinning and the rest are accepted. */
#define MODIFIERS "ukhpPGHIDSWe"

/* On Intel's cores, this bit of a raw code adds the work of the other hyperthread. */
#ifdef __x86_64__
#define RAW_ANY_THREAD (UINT64_C(1) << 21)
#else
#define RAW_ANY_THREAD 0
#endif

typedef struct Parser {
        Inventory *inventory;
        Names cores;
        EventSpec *spec;
} Parser;

/* Returns -ENOENT for the PMUs that only wrap a generic type, and for probes, whose terms are pointers. */
static int pmu_type(const Parser *parser, const char *pmu) {
        _cleanup_free_ char *text = inventory_read_pmu(parser->inventory, pmu, ".", "type");
        int type = text ? (int) (strtoul(text, NULL, 10) & INT32_MAX) : -ENOENT;

        if ((type < PERF_TYPE_MAX && type != PERF_TYPE_RAW) || strcmp(pmu, "kprobe") == 0 || strcmp(pmu, "uprobe") == 0)
                return -ENOENT;
        return type;
}

static EventCode *add_code(Parser *parser, const char *pmu, uint32_t type, uint64_t config) {
        EventSpec *spec = parser->spec;
        EventCode *code = &spec->codes[MIN(spec->n_codes++, (size_t) EVENT_CODES_MAX - 1)];

        *code = (EventCode){ type, { config } };
        snprintf(code->pmu, sizeof(code->pmu), "%s", pmu);
        return code;
}

/* The upper half of a generic hardware code says which kind of core is meant. */
static void add_generic(Parser *parser, const GenericEvent *event, const char *only_pmu) {
        if (event->type == PERF_TYPE_SOFTWARE || parser->cores.n < 2) {
                add_code(parser, "", event->type, event->config);
                return;
        }
        ARRAY_FOREACH(pmu, &parser->cores)
                if (!only_pmu || strcmp(*pmu, only_pmu) == 0)
                        add_code(parser, *pmu, event->type, event->config | (uint64_t) pmu_type(parser, *pmu) << 32);
}

static void add_raw(Parser *parser, uint64_t config) {
        if (parser->cores.n == 0)
                add_code(parser, "", PERF_TYPE_RAW, config);
        ARRAY_FOREACH(pmu, &parser->cores)
                add_code(parser, *pmu, (uint32_t) pmu_type(parser, *pmu), config);
}

static int add_terms(Parser *parser, const char *pmu, const char *terms, Error *error) {
        EventCode *code = add_code(parser, pmu, (uint32_t) pmu_type(parser, pmu), 0);

        return terms_apply(parser->inventory, terms, parser->spec, code, error);
}

static bool is_core(const Parser *parser, const char *name) {
        ARRAY_FOREACH(pmu, &parser->cores)
                if (strcmp(*pmu, name) == 0)
                        return true;
        return false;
}

/* "uncore_imc" stands for uncore_imc_0, uncore_imc_1, ...; and "cpu" for every kind of core. */
static bool pmu_matches(const Parser *parser, const char *pmu, const char *wanted) {
        size_t n = strlen(wanted);

        if (strncmp(pmu, wanted, n) == 0 && (!pmu[n] || (pmu[n] == '_' && isdigit((unsigned char) pmu[n + 1]))))
                return pmu_type(parser, pmu) >= 0;
        return strcmp(wanted, "cpu") == 0 && is_core(parser, pmu);
}

/* Returns 1 if there is such a PMU. */
static int parse_pmu(Parser *parser, const char *wanted, const char *terms, Error *error) {
        _cleanup_(names_deinit) Names pmus = inventory_pmus(parser->inventory);
        GenericEvent generic;
        int r;

        if (is_core(parser, wanted) && generic_event_find(terms, &generic) && generic.type != PERF_TYPE_SOFTWARE) {
                add_generic(parser, &generic, wanted);
                return 1;
        }
        ARRAY_FOREACH(pmu, &pmus)
                if (pmu_matches(parser, *pmu, wanted) && (r = add_terms(parser, *pmu, terms, error)) < 0)
                        return r;

        /* With no counters at all, this is an event that the machine lacks, and no mistake. */
        return parser->spec->n_codes > 0 || strcmp(wanted, "cpu") == 0;
}

static int parse_pmu_event(Parser *parser, const char *name, Error *error) {
        _cleanup_(names_deinit) Names pmus = inventory_pmus(parser->inventory);
        int r;

        ARRAY_FOREACH(pmu, &pmus) {
                _cleanup_free_ char *terms = inventory_read_pmu(parser->inventory, *pmu, "events", name);

                if (terms && !strchr(name, '.') && pmu_type(parser, *pmu) >= 0 &&
                    (r = add_terms(parser, *pmu, name, error)) < 0)
                        return r;
        }
        return parser->spec->n_codes > 0;
}

static int parse_tracepoint(Parser *parser, const char *name) {
        _cleanup_free_ char *copy = string_copy(name);
        char *rest = copy, *system = strsep(&rest, ":");
        int id = rest ? inventory_find_tracepoint(parser->inventory, system, rest) : -ENOENT;

        if (id >= 0)
                add_code(parser, "", PERF_TYPE_TRACEPOINT, (uint64_t) id);
        return id;
}

static bool parse_processor_event(Parser *parser, const char *name) {
        _cleanup_(names_deinit) Names pmus = inventory_pmus(parser->inventory);
        const char *owner = "";
        struct perf_event_attr code;

        if (!pfm_encode(&parser->inventory->pfm, name, &code))
                return false;
        ARRAY_FOREACH(pmu, &pmus)
                if (pmu_type(parser, *pmu) == (int) code.type)
                        owner = *pmu;
        memcpy(add_code(parser, owner, code.type, 0)->config, (uint64_t[]){ code.config, code.config1, code.config2 },
               3 * sizeof(uint64_t));
        return true;
}

/* Returns 1 if the name is known. */
static int parse_name(Parser *parser, const char *name, Error *error) {
        GenericEvent generic;
        uint64_t config;
        int r;

        if (generic_event_find(name, &generic)) {
                add_generic(parser, &generic, NULL);
                return 1;
        }
        if (terms_parse_raw(name, &config)) {
                add_raw(parser, config);
                return 1;
        }
        r = parse_pmu_event(parser, name, error);
        if (r != 0)
                return r;

        r = parse_tracepoint(parser, name);
        if (r >= 0 || parse_processor_event(parser, name))
                return 1;
        if (r == -ENODEV)
                return error_set(error, r, "unsupported",
                                 "the daemon cannot read tracefs, which names the tracepoints; "
                                 "run 'sudo mount -t tracefs nodev /sys/kernel/tracing'");
        return 0;
}

static bool are_modifiers(const char *text) {
        return *text && !text[strspn(text, MODIFIERS)];
}

static void apply_modifiers(EventSpec *spec, const char *modifiers) {
        if (strpbrk(modifiers, "ukh")) {
                spec->exclude_user = !strchr(modifiers, 'u');
                spec->exclude_kernel = !strchr(modifiers, 'k');
        }
}

/* Cuts `text` down to its first word, and returns 1 if that is known. */
static int parse_text(Parser *parser, char *text, Error *error) {
        char *rest = text, *name = strsep(&rest, "/"), *terms = strsep(&rest, "/"), *colon = strrchr(name, ':');
        int r;

        if (!terms) {
                if (colon && are_modifiers(colon + 1)) {
                        apply_modifiers(parser->spec, colon + 1);
                        *colon = 0;
                }
                return parse_name(parser, name, error);
        }

        if (!rest)
                return error_set(error, EINVAL, "bad-request", "a slash is missing, as in cpu/event=0xd1,umask=0x20/");
        rest += *rest == ':';
        if (*rest && !are_modifiers(rest))
                return error_set(error, EINVAL, "bad-request", "'%s' are not modifiers such as u or k", rest);
        apply_modifiers(parser->spec, rest);

        r = parse_pmu(parser, name, terms, error);
        if (r != 0)
                return r;
        r = parse_name(parser, name, error);
        return r <= 0 ? r : terms_apply(parser->inventory, terms, parser->spec, NULL, error) ?: 1;
}

static bool code_is_shared(const Parser *parser, const EventCode *code) {
        if (code->type < PERF_TYPE_MAX && code->type != PERF_TYPE_RAW)
                return false;
        return (code->type != PERF_TYPE_RAW && !is_core(parser, code->pmu)) || code->config[0] & RAW_ANY_THREAD;
}

static int refuse_unknown(Inventory *inventory, const char *text, const char *word, Error *error) {
        _cleanup_free_ char *nearest = listing_suggest(inventory, word);

        if (nearest)
                return error_set(error, ENOENT, "not-found",
                                 "unknown event '%s'; did you mean '%s'? 'cpuprof list' shows them all", text, nearest);
        return error_set(error, ENOENT, "not-found", "unknown event '%s'; 'cpuprof list' shows those of this machine",
                         text);
}

static bool is_spelling(const char *text) {
        for (const char *c = text; *c; c++)
                if (!isalnum((unsigned char) *c) && !strchr("_-.:/,=", *c))
                        return false;
        return *text;
}

int event_spec_parse(Inventory *inventory, const char *text, EventSpec *ret, Error *error) {
        _cleanup_(names_deinit) Names cores = inventory_core_pmus(inventory);
        Parser parser = { inventory, cores, ret };
        _cleanup_free_ char *word = string_copy(text);
        Error cause;
        int r;

        if (strlen(text) >= sizeof(ret->name))
                return error_set(error, E2BIG, "bad-request", "an event's name has at most %zu bytes",
                                 sizeof(ret->name) - 1);
        *ret = (EventSpec){};
        strcpy(ret->name, text);

        r = is_spelling(text) ? parse_text(&parser, word, &cause) : 0;
        if (r < 0)
                return error_set(error, r, cause.code, "event '%s': %s", text, cause.message);
        if (r == 0)
                return refuse_unknown(inventory, text, word, error);
        if (ret->n_codes > EVENT_CODES_MAX)
                return error_set(error, E2BIG, "limit", "event '%s' is in more than %d PMUs; name one of them", text,
                                 EVENT_CODES_MAX);
        for (size_t i = 0; i < ret->n_codes; i++)
                ret->is_shared |= code_is_shared(&parser, &ret->codes[i]);
        return 0;
}
