#include "client/formats/json-parts.h"

#include "client/source/hosts.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

void json_profile_header(JsonWriter *json, const Profile *profile) {
        _cleanup_(array_cleanup) Hosts hosts = profile_hosts(profile);
        uint64_t covered_ns = 0;

        ARRAY_FOREACH(host, &hosts)
                covered_ns = MAX(covered_ns, host->covered_ns);

        json_uint(json_key(json, "version"), JSON_VERSION);
        json_string(json_key(json, "host"), profile_string(profile, profile->host));
        if (hosts.n > 1)
                JSON_ARRAY(json_key(json, "hosts"))
                        ARRAY_FOREACH(host, &hosts)
                                JSON_OBJECT(json) {
                                        json_string(json_key(json, "host"), host->name);
                                        json_seconds(json_key(json, "covered_seconds"), host->covered_ns);
                                }
        JSON_OBJECT(json_key(json, "window")) {
                json_seconds(json_key(json, "start"), profile->start_ns);
                json_seconds(json_key(json, "end"), profile->end_ns);
                json_seconds(json_key(json, "seconds"), profile->end_ns - profile->start_ns);
                json_seconds(json_key(json, "covered_seconds"), covered_ns);
                json_seconds(json_key(json, "resolution_seconds"), profile->resolution_ns);
        }
}

void json_host_member(JsonWriter *json, const Profile *profile, StringId host) {
        if (host)
                json_string(json_key(json, "host"), profile_string(profile, host));
}

void json_thread_members(JsonWriter *json, const Profile *profile, ThreadId thread) {
        json_host_member(json, profile, profile_thread_process(profile, thread)->host);
        json_uint(json_key(json, "pid"), profile_thread_process(profile, thread)->pid);
        json_uint(json_key(json, "tid"), profile_thread(profile, thread)->tid);
        json_string(json_key(json, "comm"), profile_string(profile, profile_thread(profile, thread)->comm));
}

static void json_names(JsonWriter *json, const Profile *profile, Stack stack,
                       const char *(*name_of)(const Profile *, FrameId)) {
        JSON_ARRAY(json)
                for (size_t i = 0; i < stack.n; i++)
                        json_string(json, name_of(profile, stack.frames[i]));
}

static void json_lines(JsonWriter *json, const Profile *profile, Stack stack) {
        JSON_ARRAY(json)
                for (size_t i = 0; i < stack.n; i++) {
                        const Frame *frame = profile_frame(profile, stack.frames[i]);
                        _cleanup_free_ char *place =
                                frame->file ? string_format("%s:%u", profile_string(profile, frame->file), frame->line)
                                            : NULL;

                        json_string(json, place);
                }
}

void json_stack_members(JsonWriter *json, const Profile *profile, StackId kernel_stack, StackId user_stack) {
        Stack user = profile_stack(profile, user_stack);

        json_names(json_key(json, "kernel_syms"), profile, profile_stack(profile, kernel_stack), profile_frame_name);
        json_names(json_key(json, "user_syms"), profile, user, profile_frame_name);
        json_names(json_key(json, "user_qualified"), profile, user, profile_frame_qualified);
        if (profile->detail & DETAIL_LINES)
                json_lines(json_key(json, "user_lines"), profile, user);
        if (profile_stack_is_inferred(profile, user_stack))
                JSON_ARRAY(json_key(json, "user_inferred"))
                        for (size_t i = 0; i < user.n; i++)
                                json_boolean(json, profile_frame(profile, user.frames[i])->inferred);
}

void json_printable(JsonWriter *json, const char *text) {
        size_t size = 4 * strlen(text) + 1;
        _cleanup_free_ char *printable = memory_new(char, size);

        json_string(json, text_printable(text, printable, size));
}
