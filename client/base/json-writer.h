/* JSON as a stream. The outer two levels get a line for each member, so a table has a line for each row. Whatever bytes
 * a string holds, the output is valid UTF-8 that cannot steer a terminal. Write errors are left in the FILE. */
#pragma once

#include <msgpack.h>
#include <stdbool.h>
#include <stdint.h>

#include "proto/base/macro.h"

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
JsonWriter *json_begin(JsonWriter *json, char bracket);
void json_end(JsonWriter *json, char bracket);

/* These enclose what the next statement writes. It must not jump out. */
#define JSON_OBJECT(json) JSON_SCOPE(json, '{', '}', MACRO_PASTE(scope_, __COUNTER__))
#define JSON_ARRAY(json) JSON_SCOPE(json, '[', ']', MACRO_PASTE(scope_, __COUNTER__))
#define JSON_SCOPE(json, open, close, scope) \
        for (JsonWriter *scope = json_begin(json, open); scope; json_end(TAKE_PTR(scope), close))

/* json_uint(json_key(json, "pid"), pid) */
JsonWriter *json_key(JsonWriter *json, const char *key);

void json_boolean(JsonWriter *json, bool value);
void json_uint(JsonWriter *json, uint64_t value);
void json_int(JsonWriter *json, int64_t value);
void json_uint_or_null(JsonWriter *json, uint64_t value, bool is_known);
/* To six decimals; null if it is not finite. */
void json_double(JsonWriter *json, double value);
/* Nanoseconds as seconds, exactly. */
void json_seconds(JsonWriter *json, uint64_t ns);
/* NULL is null. */
void json_string(JsonWriter *json, const char *text);
void json_msgpack(JsonWriter *json, const msgpack_object *value);
