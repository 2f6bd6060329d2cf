#include "client/analysis/timeline.h"
#include "client/formats/format.h"
#include "client/formats/json-parts.h"

static void write_event(JsonWriter *json, const Profile *profile, const Sample *sample) {
        JSON_OBJECT(json) {
                json_seconds(json_key(json, "time"), sample->time_ns);
                json_uint(json_key(json, "cpu"), sample->cpu);
                json_thread_members(json, profile, sample->thread);
                json_string(json_key(json, "event"),
                            profile_string(profile, profile_event(profile, sample->event)->name));
                if (sample->wait)
                        json_uint(json_key(json, "wait_ns"), sample->value / sample->count);
                json_boolean(json_key(json, "complete"), !sample->cut);
                json_stack_members(json, profile, sample->kernel_stack, sample->user_stack);
        }
}

int format_write_events(const Dump *dump, FILE *file, Error *error) {
        _cleanup_(array_cleanup) Timeline timeline = timeline_of(dump->profile);
        JsonWriter json = { file, .inline_depth = 2 };

        if (timeline_check(dump->profile, error) < 0)
                return -EBADMSG;
        JSON_ARRAY(&json)
                ARRAY_FOREACH(sample, &timeline)
                        for (uint64_t i = 0; i < (*sample)->count && !ferror(file); i++)
                                write_event(&json, dump->profile, *sample);
        return 0;
}
