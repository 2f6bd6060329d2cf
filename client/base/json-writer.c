#include "client/base/json-writer.h"

#include <inttypes.h>
#include <math.h>

#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/wire/message.h"

static void flush(JsonWriter *json) {
        fwrite(json->buffer, 1, EXCHANGE(json->n_buffered, 0), json->file);
}

static inline void put_bytes(JsonWriter *json, const char *bytes, size_t size) {
        if (size > sizeof(json->buffer) - json->n_buffered)
                flush(json);
        if (size > sizeof(json->buffer))
                fwrite(bytes, 1, size, json->file);
        else {
                memcpy(json->buffer + json->n_buffered, bytes, size);
                json->n_buffered += size;
        }
}

static inline void put(JsonWriter *json, const char *text) {
        put_bytes(json, text, strlen(text));
}

static inline void put_char(JsonWriter *json, char c) {
        put_bytes(json, &c, 1);
}

static void end_value(JsonWriter *json) {
        if (json->depth == 0)
                flush(json);
}

static bool members_have_lines(const JsonWriter *json) {
        return json->depth < (json->inline_depth ?: 3);
}

static void start_line(JsonWriter *json, unsigned depth) {
        put_char(json, '\n');
        while (depth-- > 0)
                put(json, "  ");
}

static void start_value(JsonWriter *json) {
        if (EXCHANGE(json->after_key, false) || json->depth == 0)
                return;
        if (json->has_members)
                put_char(json, ',');
        if (members_have_lines(json))
                start_line(json, json->depth);
        else if (json->has_members)
                put_char(json, ' ');
        json->has_members = true;
}

JsonWriter *json_begin(JsonWriter *json, char bracket) {
        start_value(json);
        put_char(json, bracket);
        json->depth++;
        json->has_members = false;
        return json;
}

void json_end(JsonWriter *json, char bracket) {
        if (json->has_members && members_have_lines(json))
                start_line(json, json->depth - 1);
        put_char(json, bracket);
        json->has_members = true;
        if (--json->depth == 0)
                put_char(json, '\n');
        end_value(json);
}

JsonWriter *json_key(JsonWriter *json, const char *key) {
        json_string(json, key);
        put(json, ": ");
        json->after_key = true;
        return json;
}

static void put_value(JsonWriter *json, const char *text) {
        start_value(json);
        put(json, text);
        end_value(json);
}

void json_boolean(JsonWriter *json, bool value) {
        put_value(json, value ? "true" : "false");
}

void json_uint(JsonWriter *json, uint64_t value) {
        char text[24], *digit = text + sizeof(text) - 1;

        *digit = 0;
        do
                *--digit = (char) ('0' + value % 10);
        while ((value /= 10) > 0);
        put_value(json, digit);
}

void json_int(JsonWriter *json, int64_t value) {
        char text[24];

        snprintf(text, sizeof(text), "%" PRId64, value);
        put_value(json, text);
}

void json_uint_or_null(JsonWriter *json, uint64_t value, bool is_known) {
        if (is_known)
                json_uint(json, value);
        else
                put_value(json, "null");
}

/* Drops the zeroes at the end, but keeps one decimal. */
static void put_decimal(JsonWriter *json, char *text) {
        for (size_t n = strlen(text); text[n - 1] == '0' && text[n - 2] != '.'; n--)
                text[n - 1] = 0;
        put_value(json, text);
}

void json_double(JsonWriter *json, double value) {
        char text[320];

        if (!isfinite(value))
                return put_value(json, "null");
        snprintf(text, sizeof(text), "%.6f", value);
        /* A locale may have chosen another decimal point. */
        char *point = text + strspn(text, "-0123456789");
        *point = '.';
        memmove(point + 1, text + strlen(text) - 6, 7);
        put_decimal(json, text);
}

void json_seconds(JsonWriter *json, uint64_t ns) {
        char text[32];

        snprintf(text, sizeof(text), "%" PRIu64 ".%09" PRIu64, ns / NS_PER_SEC, ns % NS_PER_SEC);
        put_decimal(json, text);
}

/* Returns the number of bytes that it stood for. */
static size_t put_special(JsonWriter *json, const char *text) {
        uint32_t c;
        size_t length = text_decode(text, strnlen(text, 4), &c);
        char escape[8];

        if (length == 0)
                put(json, "\\ufffd");
        else if (c == '"' || c == '\\')
                put_bytes(json, (char[]){ '\\', (char) c }, 2);
        else if (c < 0xa0 || c == 0x061c || (c >= 0x2000 && c < 0x2070)) {
                /* Controls, and the marks that reorder or break lines. */
                snprintf(escape, sizeof(escape), "\\u%04x", c);
                put(json, escape);
        } else
                put_bytes(json, text, length);
        return length ?: 1;
}

void json_string(JsonWriter *json, const char *text) {
        if (!text)
                return put_value(json, "null");

        start_value(json);
        put_char(json, '"');
        for (const char *end = text + strlen(text); text < end;) {
                size_t n = text_unquoted_length(text, (size_t) (end - text));

                put_bytes(json, text, n);
                text += n;
                if (text < end)
                        text += put_special(json, text);
        }
        put_char(json, '"');
        end_value(json);
}

void json_msgpack(JsonWriter *json, const msgpack_object *value) {
        _cleanup_free_ char *text = value_string(value);

        switch (value->type) {
        case MSGPACK_OBJECT_BOOLEAN:
                json_boolean(json, value->via.boolean);
                break;
        case MSGPACK_OBJECT_POSITIVE_INTEGER:
                json_uint(json, value->via.u64);
                break;
        case MSGPACK_OBJECT_NEGATIVE_INTEGER:
                json_double(json, (double) value->via.i64);
                break;
        case MSGPACK_OBJECT_FLOAT32:
        case MSGPACK_OBJECT_FLOAT64:
                json_double(json, value->via.f64);
                break;
        case MSGPACK_OBJECT_ARRAY:
                JSON_ARRAY(json)
                        VALUE_FOREACH(item, value)
                                json_msgpack(json, item);
                break;
        case MSGPACK_OBJECT_MAP:
                JSON_OBJECT(json)
                        for (size_t i = 0; i < value->via.map.size; i++) {
                                _cleanup_free_ char *key = value_string(&value->via.map.ptr[i].key);

                                json_msgpack(json_key(json, key ?: ""), &value->via.map.ptr[i].val);
                        }
                break;
        default:
                json_string(json, text);
        }
}
