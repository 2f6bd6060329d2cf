#include "daemon/instruments/events/terms.h"

#include <ctype.h>

#include "proto/base/macro.h"
#include "proto/base/memory.h"

static const char *const config_names[] = { "config", "config1", "config2" };

static bool parse_value(const char *text, int base, uint64_t *ret) {
        char *end;

        errno = 0;
        *ret = strtoull(text, &end, base);
        return isxdigit((unsigned char) *text) && !*end && errno == 0;
}

bool terms_parse_raw(const char *text, uint64_t *ret_config) {
        return *text == 'r' && parse_value(text + 1, 16, ret_config);
}

static uint64_t *config_named(EventCode *code, const char *name) {
        for (size_t i = 0; i < ELEMENTSOF(config_names); i++)
                if (strcmp(name, config_names[i]) == 0)
                        return &code->config[i];
        return NULL;
}

/* A format such as "config:0-7,32-35" takes the value's bits from the lowest up. Returns whether they all fit. */
static bool format_set(char *format, uint64_t value, EventCode *code) {
        uint64_t *config = config_named(code, strsep(&format, ":"));

        for (char *range; config && (range = strsep(&format, ","));) {
                unsigned long bit = strtoul(range, &range, 10), last = *range ? strtoul(range + 1, NULL, 10) : bit;

                for (; bit <= last && bit < 64; bit++, value >>= 1)
                        *config = (*config & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
        }
        return config && value == 0;
}

static void read_unit(const Inventory *inventory, const char *pmu, const char *event, EventSpec *spec) {
        _cleanup_free_ char *scale_file = string_format("%s.scale", event),
                            *unit_file = string_format("%s.unit", event);
        _cleanup_free_ char *scale = inventory_read_pmu(inventory, pmu, "events", scale_file);
        _cleanup_free_ char *unit = inventory_read_pmu(inventory, pmu, "events", unit_file);

        spec->scale = scale ? strtod(scale, NULL) : 0;
        snprintf(spec->unit, sizeof(spec->unit), "%s", unit ?: "");
}

static int apply_field(const Inventory *inventory, const char *key, uint64_t value, EventCode *code, Error *error) {
        _cleanup_free_ char *format = code ? inventory_read_pmu(inventory, code->pmu, "format", key) : NULL;

        if (code && config_named(code, key))
                *config_named(code, key) = value;
        else if (!code)
                return error_set(error, ENOENT, "not-found", "there is no term '%s'; give period, freq or name", key);
        else if (!format)
                return error_set(error, ENOENT, "not-found",
                                 "the PMU %s has no term or event '%s'; 'cpuprof list pmu' shows its events", code->pmu,
                                 key);
        else if (!format_set(format, value, code))
                return error_set(error, ERANGE, "bad-request", "the value of '%s' has too many bits", key);
        return 0;
}

static int apply_term(const Inventory *inventory, char *term, EventSpec *spec, EventCode *code, Error *error) {
        const char *key = strsep(&term, "=");
        uint64_t value = 1;

        if (term && strcmp(key, "name") == 0 && name_is_plain(term)) {
                snprintf(spec->name, sizeof(spec->name), "%s", term);
                return 0;
        }
        if (term && !parse_value(term, 0, &value))
                return error_set(error, EINVAL, "bad-request", "'%s' is not a value for '%s'", term, key);

        spec->is_precise |= strcmp(key, "ldlat") == 0;
        if (strcmp(key, "period") == 0)
                spec->period = value;
        else if (strcmp(key, "freq") == 0)
                spec->frequency = value;
        else if (code && !term && terms_parse_raw(key, &value))
                code->config[0] = value;
        else
                return apply_field(inventory, key, value, code, error);
        return 0;
}

static int apply_list(const Inventory *inventory, const char *terms, bool with_events, EventSpec *spec, EventCode *code,
                      Error *error) {
        _cleanup_free_ char *copy = string_copy(terms);
        int r = 0;

        for (char *rest = *copy ? copy : NULL, *term; r == 0 && (term = strsep(&rest, ","));) {
                _cleanup_free_ char *event = with_events && !strchr(term, '.')
                                                     ? inventory_read_pmu(inventory, code->pmu, "events", term)
                                                     : NULL;

                if (event)
                        read_unit(inventory, code->pmu, term, spec);
                r = event ? apply_list(inventory, event, false, spec, code, error)
                          : apply_term(inventory, term, spec, code, error);
        }
        return r;
}

int terms_apply(const Inventory *inventory, const char *terms, EventSpec *spec, EventCode *code, Error *error) {
        return apply_list(inventory, terms, code, spec, code, error);
}
