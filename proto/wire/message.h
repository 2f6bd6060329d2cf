/* Writing and reading the msgpack maps that requests, replies and files are made of. */
#pragma once

#include <msgpack.h>
#include <stdbool.h>

#include "proto/base/array.h"
#include "proto/base/error.h"

#define PACKER_DEPTH_MAX 6

/* All zeroes is an empty packer. */
typedef struct Packer {
        Bytes bytes;
        unsigned depth;
        struct {
                size_t offset;
                uint32_t n;
        } maps[PACKER_DEPTH_MAX]; /* those still open */
} Packer;

void packer_deinit(Packer *packer);

void pack_nil(Packer *packer);
void pack_bool(Packer *packer, bool value);
void pack_uint(Packer *packer, uint64_t value);
void pack_double(Packer *packer, double value);
/* What is not UTF-8 is repaired. */
void pack_string(Packer *packer, const char *text);
void pack_value(Packer *packer, const msgpack_object *value);
/* To be followed by `n` values. */
void pack_array(Packer *packer, size_t n);

/* A map counts its own keys: pack_uint(pack_key(packer, "pid"), pid). */
void pack_map_begin(Packer *packer);
Packer *pack_key(Packer *packer, const char *key);
void pack_map_end(Packer *packer);

/* The readers take NULL, or a value of another type, as absent. Nil is absent too. */
const msgpack_object *value_get(const msgpack_object *map, const char *key);
double value_double(const msgpack_object *value, double fallback);
bool value_bool(const msgpack_object *value, bool fallback);
bool value_is(const msgpack_object *value, const char *text);
/* An allocated, valid UTF-8 copy of a string or of binary; NULL if absent. */
char *value_string(const msgpack_object *value);

static inline bool value_has_type(const msgpack_object *value, msgpack_object_type type) {
        return value && value->type == type;
}

static inline uint64_t value_uint(const msgpack_object *value, uint64_t fallback) {
        return value_has_type(value, MSGPACK_OBJECT_POSITIVE_INTEGER) ? value->via.u64 : fallback;
}

/* The length of an array; 0 if absent. */
static inline size_t value_length(const msgpack_object *value) {
        return value && value->type == MSGPACK_OBJECT_ARRAY ? value->via.array.size : 0;
}

#define VALUE_FOREACH(item, list)                                                            \
        for (const msgpack_object *item = value_length(list) ? (list)->via.array.ptr : NULL; \
             item && item < (list)->via.array.ptr + (list)->via.array.size; item++)

/* Parameters are strict: an absent one leaves `*value` alone, and one of the wrong type or range is a "bad-request". */
int param_uint(const msgpack_object *params, const char *key, uint64_t min, uint64_t max, uint64_t *value,
               Error *error);
int param_bool(const msgpack_object *params, const char *key, bool *value, Error *error);
