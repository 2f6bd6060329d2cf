#include "proto/wire/query-codec.h"

#include "proto/model/profile.h"

/* In the order of their bits. */
static const char *const detail_names[] = { "cpu", "time", "lines", "addresses" };

void detail_encode(unsigned detail, Packer *packer) {
        pack_array(packer, (size_t) __builtin_popcount(detail & DETAIL_ALL));
        for (size_t i = 0; i < ELEMENTSOF(detail_names); i++)
                if (detail & 1u << i)
                        pack_string(packer, detail_names[i]);
}

unsigned detail_decode(const msgpack_object *names, bool *ret_unknown) {
        bool unknown = names && names->type != MSGPACK_OBJECT_ARRAY;
        unsigned detail = 0;

        VALUE_FOREACH(name, names) {
                unsigned bit = 0;

                for (size_t i = 0; i < ELEMENTSOF(detail_names); i++)
                        if (value_is(name, detail_names[i]))
                                bit = 1u << i;
                detail |= bit;
                unknown |= !bit;
        }
        if (ret_unknown)
                *ret_unknown = unknown;
        return detail;
}

void query_encode(const Query *query, Packer *packer) {
        pack_uint(pack_key(packer, "since_ns"), query->since_ns);
        pack_uint(pack_key(packer, "until_ns"), query->until_ns);
        pack_uint(pack_key(packer, "last_ns"), query->last_ns);
        pack_uint(pack_key(packer, "step_ns"), query->step_ns);
        pack_bool(pack_key(packer, "kernel_only"), query->kernel_only);
        pack_bool(pack_key(packer, "user_only"), query->user_only);
        pack_bool(pack_key(packer, "innermost_suffices"), query->innermost_suffices);
        pack_bool(pack_key(packer, "from_history"), query->from_history);
        pack_bool(pack_key(packer, "compact"), true); /* profile_decode() takes either form */
        pack_bool(pack_key(packer, "with_exits"), query->with_exits);
        detail_encode(query->detail, pack_key(packer, "detail"));

        for (Filter filter = 0; filter < FILTER_MAX; filter++) {
                if (query->terms[filter].n == 0)
                        continue;
                pack_array(pack_key(packer, filter_name(filter)), query->terms[filter].n);
                ARRAY_FOREACH(term, &query->terms[filter])
                        if (term->text)
                                pack_string(packer, term->text);
                        else
                                pack_uint(packer, term->number);
        }
}

static int decode_term(Query *query, Filter filter, const msgpack_object *value, Error *error) {
        char *text = filter_is_text(filter) ? value_string(value) : NULL;
        uint64_t number = filter_is_text(filter) ? 0 : value_uint(value, UINT64_MAX);
        int r;

        if (filter_is_text(filter) ? !text : number > UINT32_MAX)
                return error_set(error, EINVAL, "bad-request", "\"%s\" must be %s, or a list of them",
                                 filter_name(filter),
                                 filter_is_text(filter) ? "a string" : "a 32-bit unsigned integer");
        r = query_add(query, filter, (uint32_t) number, text, error);
        free(text);
        return r;
}

static int decode_terms(Query *query, Filter filter, const msgpack_object *values, Error *error) {
        if (values && values->type != MSGPACK_OBJECT_ARRAY)
                return decode_term(query, filter, values, error);
        VALUE_FOREACH(value, values) {
                int r = decode_term(query, filter, value, error);

                if (r < 0)
                        return r;
        }
        return 0;
}

int query_decode(const msgpack_object *params, Query *query, Error *error) {
        bool unknown;

        *query = (Query){ .detail = detail_decode(value_get(params, "detail"), &unknown) };
        if (unknown)
                return error_set(error, EINVAL, "bad-request",
                                 "\"detail\" must be a list of \"cpu\", \"time\", \"lines\" and \"addresses\"");
        if (param_uint(params, "since_ns", 0, INT64_MAX, &query->since_ns, error) < 0 ||
            param_uint(params, "until_ns", 0, INT64_MAX, &query->until_ns, error) < 0 ||
            param_uint(params, "last_ns", 0, INT64_MAX, &query->last_ns, error) < 0 ||
            param_uint(params, "step_ns", 0, INT64_MAX, &query->step_ns, error) < 0 ||
            param_bool(params, "kernel_only", &query->kernel_only, error) < 0 ||
            param_bool(params, "user_only", &query->user_only, error) < 0 ||
            param_bool(params, "from_history", &query->from_history, error) < 0 ||
            param_bool(params, "compact", &query->compact, error) < 0 ||
            param_bool(params, "with_exits", &query->with_exits, error) < 0 ||
            param_bool(params, "innermost_suffices", &query->innermost_suffices, error) < 0)
                return -EINVAL;
        if (query->until_ns && query->since_ns >= query->until_ns)
                return error_set(error, EINVAL, "bad-request", "\"since_ns\" must come before \"until_ns\"");

        for (Filter filter = 0; filter < FILTER_MAX; filter++) {
                int r = decode_terms(query, filter, value_get(params, filter_name(filter)), error);

                if (r < 0)
                        return r;
        }
        return 0;
}
