/* The members that several commands' JSON has in common. */
#pragma once

#include "client/base/json-writer.h"
#include "proto/model/profile.h"

#define JSON_VERSION 1

/* "version", "host" and "window". */
void json_profile_header(JsonWriter *json, const Profile *profile);
/* "pid", "tid" and "comm". */
void json_thread_members(JsonWriter *json, const Profile *profile, ThreadId thread);
/* "kernel_syms", "user_syms" and "user_qualified"; "user_lines" and "user_inferred" where there are any. */
void json_stack_members(JsonWriter *json, const Profile *profile, StackId kernel_stack, StackId user_stack);
/* "host", in a sum of several. */
void json_host_member(JsonWriter *json, const Profile *profile, StringId host);

/* For a browser, which would obey the marks that reorder text as a terminal does. */
void json_printable(JsonWriter *json, const char *text);
