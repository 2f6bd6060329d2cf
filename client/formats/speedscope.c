/* `dump --speedscope`: one sampled profile, in which each stack starts with its program. */
#include "client/analysis/cost.h"
#include "client/analysis/flat-stacks.h"
#include "client/base/times.h"
#include "client/formats/format.h"
#include "proto/base/memory.h"

static void write_frames(JsonWriter *json, const FlatStacks *flat) {
        JSON_ARRAY(json_key(json, "frames"))
                ARRAY_FOREACH(function, &flat->functions)
                        JSON_OBJECT(json) {
                                json_string(json_key(json, "name"), function->name);
                                /* speedscope takes frames for one function by name and file. */
                                if (*function->module)
                                        json_string(json_key(json, "file"), function->module);
                        }
}

static void write_profile(JsonWriter *json, const FlatStacks *flat, const Scale *scale, const char *name) {
        JSON_OBJECT(json) {
                json_string(json_key(json, "type"), "sampled");
                json_string(json_key(json, "name"), name);
                json_string(json_key(json, "unit"),
                            scale->is_time || strcmp(scale->unit, "bytes") == 0 ? scale->unit : "none");
                json_uint(json_key(json, "startValue"), 0);
                json_uint(json_key(json, "endValue"), scale->busy.value);

                JSON_ARRAY(json_key(json, "samples"))
                        ARRAY_FOREACH(stack, &flat->stacks)
                                JSON_ARRAY(json)
                                        for (size_t i = 0; i < stack->n; i++)
                                                json_uint(json, flat->frames.items[stack->frames[i]].function);

                JSON_ARRAY(json_key(json, "weights"))
                        ARRAY_FOREACH(stack, &flat->stacks)
                                json_uint(json, stack->value);
        }
}

int format_write_speedscope(const Dump *dump, FILE *file, Error *error) {
        const Profile *profile = dump->profile;
        _cleanup_(flat_stacks_deinit) FlatStacks flat = flat_stacks_of_profile(profile, dump->event);
        Scale scale = scale_of(profile, dump->event);
        char start[TIME_TEXT_MAX_BYTES], end[TIME_TEXT_MAX_BYTES];
        _cleanup_free_ char *name =
                string_format("%s on %s, %s to %s", scale.event, profile_string(profile, profile->host),
                              time_format(profile->start_ns, start), time_format(profile->end_ns, end));
        JsonWriter *json = &(JsonWriter){ file };

        JSON_OBJECT(json) {
                json_string(json_key(json, "$schema"), "https://www.speedscope.app/file-format-schema.json");
                json_string(json_key(json, "exporter"), "cpuprof@" CPUPROF_VERSION);
                json_string(json_key(json, "name"), name);
                JSON_OBJECT(json_key(json, "shared"))
                        write_frames(json, &flat);
                JSON_ARRAY(json_key(json, "profiles"))
                        write_profile(json, &flat, &scale, name);
        }
        return 0;
}
