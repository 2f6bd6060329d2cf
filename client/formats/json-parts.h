/* The members that several commands' JSON has in common. */
#pragma once

#include "client/base/json-writer.h"
#include "proto/model/profile.h"

#define JSON_VERSION 1

/* "version", "host" and "window". */
void json_profile_header(JsonWriter *json, const Profile *profile);
/* "pid", "tid" and "comm". */
void json_thread_members(JsonWriter *json, const Profile *profile, ThreadId thread);
/* "kernel_syms" and "user_syms"; in a profile with lines, "user_lines" too. */
void json_stack_members(JsonWriter *json, const Profile *profile, const Sample *sample);
/* A stack's names, innermost first, as a value. */
void json_stack(JsonWriter *json, const Profile *profile, StackId id);
