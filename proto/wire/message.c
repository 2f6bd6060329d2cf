#include "proto/wire/message.h"

#include <assert.h>
#include <endian.h>
#include <inttypes.h>

#include "proto/base/text.h"

static inline int bytes_write(void *bytes, const char *data, size_t size) {
        array_append((Bytes *) bytes, data, size);
        return 0;
}

#define MSGPACK(packer) (&(msgpack_packer){ .data = &(packer)->bytes, .callback = bytes_write })

void packer_deinit(Packer *packer) {
        array_deinit(&packer->bytes);
        packer->depth = 0;
}

void pack_nil(Packer *packer) {
        msgpack_pack_nil(MSGPACK(packer));
}

void pack_bool(Packer *packer, bool value) {
        (value ? msgpack_pack_true : msgpack_pack_false)(MSGPACK(packer));
}

/* Inlined, msgpack's callback and its copy of a few bytes become plain stores. Most of a profile is numbers. */
__attribute__((flatten)) void pack_uint(Packer *packer, uint64_t value) {
        msgpack_pack_uint64(MSGPACK(packer), value);
}

void pack_double(Packer *packer, double value) {
        msgpack_pack_double(MSGPACK(packer), value);
}

void pack_string(Packer *packer, const char *text) {
        size_t size = strlen(text);
        char *repaired = text_is_valid(text, size) ? NULL : text_repair(text, size);

        msgpack_pack_str_with_body(MSGPACK(packer), repaired ?: text, repaired ? strlen(repaired) : size);
        free(repaired);
}

void pack_value(Packer *packer, const msgpack_object *value) {
        msgpack_pack_object(MSGPACK(packer), *value);
}

__attribute__((flatten)) void pack_array(Packer *packer, size_t n) {
        msgpack_pack_array(MSGPACK(packer), n);
}

void pack_map_begin(Packer *packer) {
        assert(packer->depth < PACKER_DEPTH_MAX);
        array_append(&packer->bytes, "\xde\0\0", 3); /* map 16; pack_map_end() fills in the count */
        packer->maps[packer->depth].offset = packer->bytes.n - 2;
        packer->maps[packer->depth++].n = 0;
}

Packer *pack_key(Packer *packer, const char *key) {
        assert(packer->depth > 0 && packer->maps[packer->depth - 1].n < UINT16_MAX);
        packer->maps[packer->depth - 1].n++;
        pack_string(packer, key);
        return packer;
}

void pack_map_end(Packer *packer) {
        assert(packer->depth > 0);
        packer->depth--;

        uint16_t n = htobe16((uint16_t) packer->maps[packer->depth].n);
        memcpy(packer->bytes.items + packer->maps[packer->depth].offset, &n, sizeof(n));
}

const msgpack_object *value_get(const msgpack_object *map, const char *key) {
        if (!value_has_type(map, MSGPACK_OBJECT_MAP))
                return NULL;
        for (uint32_t i = 0; i < map->via.map.size; i++) {
                const msgpack_object_kv *pair = &map->via.map.ptr[i];

                if (value_is(&pair->key, key))
                        return pair->val.type == MSGPACK_OBJECT_NIL ? NULL : &pair->val;
        }
        return NULL;
}

double value_double(const msgpack_object *value, double fallback) {
        if (value_has_type(value, MSGPACK_OBJECT_FLOAT32) || value_has_type(value, MSGPACK_OBJECT_FLOAT64))
                return value->via.f64;
        return value_has_type(value, MSGPACK_OBJECT_POSITIVE_INTEGER) ? (double) value->via.u64 : fallback;
}

bool value_bool(const msgpack_object *value, bool fallback) {
        return value_has_type(value, MSGPACK_OBJECT_BOOLEAN) ? value->via.boolean : fallback;
}

bool value_is(const msgpack_object *value, const char *text) {
        return value_has_type(value, MSGPACK_OBJECT_STR) && value->via.str.size == strlen(text) &&
               memcmp(value->via.str.ptr, text, value->via.str.size) == 0;
}

char *value_string(const msgpack_object *value) {
        if (value_has_type(value, MSGPACK_OBJECT_STR))
                return text_repair(value->via.str.ptr, value->via.str.size);
        if (value_has_type(value, MSGPACK_OBJECT_BIN))
                return text_repair(value->via.bin.ptr, value->via.bin.size);
        return NULL;
}

int param_uint(const msgpack_object *params, const char *key, uint64_t min, uint64_t max, uint64_t *value,
               Error *error) {
        const msgpack_object *param = value_get(params, key);

        if (!param)
                return 0;
        if (param->type != MSGPACK_OBJECT_POSITIVE_INTEGER || param->via.u64 < min || param->via.u64 > max)
                return error_set(error, EINVAL, "bad-request", "\"%s\" must be an integer from %" PRIu64 " to %" PRIu64,
                                 key, min, max);
        *value = param->via.u64;
        return 0;
}

int param_bool(const msgpack_object *params, const char *key, bool *value, Error *error) {
        const msgpack_object *param = value_get(params, key);

        if (param && param->type != MSGPACK_OBJECT_BOOLEAN)
                return error_set(error, EINVAL, "bad-request", "\"%s\" must be true or false", key);
        *value = value_bool(param, *value);
        return 0;
}
