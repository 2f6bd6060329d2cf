/* JSON as a stream. The outer two levels get a line for each member, so a table has a line for each row. Whatever bytes
 * a string holds, the output is valid UTF-8 that cannot steer a terminal. Write errors are left in the FILE. */
#pragma once

#include <msgpack.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Start with (JsonWriter){ file }. */
typedef struct JsonWriter {
        FILE *file;
        unsigned depth;
        unsigned inline_depth; /* members this deep or deeper share a line; 0 means 3 */
        bool has_members, after_key;
        /* A call to stdio for each name and comma would double the time. It is empty once the outermost value ends. */
        size_t n_buffered;
        char buffer[32 * 1024];
} JsonWriter;

/* Closing the outermost one ends the line. */
void json_begin_object(JsonWriter *json);
void json_end_object(JsonWriter *json);
void json_begin_array(JsonWriter *json);
void json_end_array(JsonWriter *json);

/* json_uint(json_key(json, "pid"), pid) */
JsonWriter *json_key(JsonWriter *json, const char *key);

void json_boolean(JsonWriter *json, bool value);
void json_uint(JsonWriter *json, uint64_t value);
void json_uint_or_null(JsonWriter *json, uint64_t value, bool is_known);
/* To six decimals; null if it is not finite. */
void json_double(JsonWriter *json, double value);
/* Nanoseconds as seconds, exactly. */
void json_seconds(JsonWriter *json, uint64_t ns);
/* NULL is null. */
void json_string(JsonWriter *json, const char *text);
void json_msgpack(JsonWriter *json, const msgpack_object *value);
