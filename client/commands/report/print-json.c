#include <math.h>

#include "client/commands/report/print.h"
#include "client/formats/json-parts.h"

static void write_cost(JsonWriter *json, const char *prefix, const Scale *scale, Cost cost) {
        char key[32];

        snprintf(key, sizeof(key), "%ssamples", prefix);
        json_uint(json_key(json, key), cost.samples);
        snprintf(key, sizeof(key), "%scores", prefix);
        json_double(json_key(json, key), scale->covered_ns ? scale_cores(scale, cost) : NAN);
        snprintf(key, sizeof(key), "%spercent", prefix);
        json_double(json_key(json, key), scale_percent(scale, cost));
        if (!scale->is_time) {
                snprintf(key, sizeof(key), "%s%s", prefix, strcmp(scale->unit, "bytes") == 0 ? "bytes" : "value");
                json_uint(json_key(json, key), cost.value);
        }
}

static void write_time(JsonWriter *json, const Report *report, const Section *section) {
        if (!report->layout->every_ns)
                return;
        json_seconds(json_key(json, "time"), section->span.start_ns);
        json_seconds(json_key(json, "seconds"), section->span.end_ns - section->span.start_ns);
        json_seconds(json_key(json, "covered_seconds"), section->span.covered_ns);
}

static void write_row(JsonWriter *json, const Report *report, const Section *section, const Row *row) {
        const SortKeys *keys = &report->layout->keys;

        write_time(json, report, section);
        for (size_t i = 0; i < keys->n; i++)
                if (keys->items[i]->is_number)
                        json_uint(json_key(json, keys->items[i]->name), report_values(report, row)[i]);
                else
                        json_string(json_key(json, keys->items[i]->name),
                                    profile_string(report->profile, report_values(report, row)[i]));
        write_cost(json, "", &section->scale, row->rank);

        if (section->relation != RELATION_NONE)
                json_string(json_key(json, "relation"), section->relation == RELATION_CALLERS ? "caller" : "callee");
        else if (report->layout->children != CHILDREN_HIDDEN && keys->have_frames) {
                write_cost(json, "self_", &section->scale, row->cost.self);
                write_cost(json, "children_", &section->scale, row->cost.total);
        }
        json_string(json_key(json, "event"), section->scale.event);
}

static void write_interval(JsonWriter *json, const Report *report, const Section *section) {
        write_time(json, report, section);
        write_cost(json, "", &section->scale, section->scale.busy);
        json_uint(json_key(json, "kernel_samples"), section->kernel_samples);
        json_string(json_key(json, "hottest"),
                    section->rows.n > 0 ? profile_string(report->profile, report_values(report, section->rows.items)[0])
                                        : NULL);
        json_string(json_key(json, "event"), section->scale.event);
}

void report_print_json(const Report *report, const Warnings *warnings, FILE *file) {
        JsonWriter json = { file };

        JSON_OBJECT(&json) {
                json_profile_header(&json, report->profile);
                JSON_ARRAY(json_key(&json, "rows"))
                        ARRAY_FOREACH(section, &report->sections)
                                if (report->layout->totals_only)
                                        JSON_OBJECT(&json)
                                                write_interval(&json, report, section);
                                else
                                        ARRAY_FOREACH(row, &section->rows)
                                                JSON_OBJECT(&json)
                                                        write_row(&json, report, section, row);
                warnings_write_json(warnings, json_key(&json, "warnings"));
        }
}
