#include "proto/wire/profile-codec.h"

#include "proto/base/text.h"
#include "proto/model/profile-schema.h"
#include "proto/wire/query-codec.h"

#define COLUMNS_MAX 64

/* A table's rows are those of a pool, or else of an array. */
typedef struct Rows {
        const Schema *schema;
        size_t n;
        const Pool *pool;
        const char *entries;
} Rows;

static const void *rows_get(const Rows *rows, size_t i) {
        return rows->pool ? pool_get(rows->pool, (uint32_t) i) : rows->entries + i * rows->schema->size;
}

static bool column_is_blank(const Rows *rows, const Column *column) {
        for (size_t i = 0; i < rows->n; i++)
                if (column_get(column, rows_get(rows, i)))
                        return false;
        return true;
}

static void encode_table(Packer *packer, const Rows *rows, bool compact) {
        const Column *columns[COLUMNS_MAX];
        size_t n_columns = 0;

        for (const Column *column = rows->schema->columns; column->name; column++)
                if (!compact || !column_is_blank(rows, column))
                        columns[n_columns++] = column;

        pack_map_begin(pack_key(packer, rows->schema->name));
        pack_array(pack_key(packer, "columns"), n_columns);
        for (size_t i = 0; i < n_columns; i++)
                pack_string(packer, columns[i]->name);
        pack_array(pack_key(packer, "rows"), rows->n);
        for (size_t position = 0; position < rows->n; position++) {
                const void *row = rows_get(rows, position);

                pack_array(packer, n_columns);
                for (size_t i = 0; i < n_columns; i++)
                        pack_uint(packer, column_get(columns[i], row));
        }
        pack_map_end(packer);
}

static void encode_stack(Packer *packer, Stack stack) {
        pack_array(packer, stack.n);
        for (size_t i = 0; i < stack.n; i++)
                pack_uint(packer, stack.frames[i]);
}

static void encode_pool(Packer *packer, const Profile *profile, RowKind kind, bool compact) {
        const Schema *schema = &row_schemas[kind];
        uint32_t end = profile_end(profile, kind);

        if (schema->columns) {
                encode_table(packer, &(Rows){ schema, end, .pool = &profile->rows[kind] }, compact);
                return;
        }
        pack_array(pack_key(packer, schema->name), end);
        for (uint32_t id = 0; id < end; id++)
                if (kind == ROW_STRING)
                        pack_string(packer, profile_string(profile, id));
                else
                        encode_stack(packer, profile_stack(profile, id));
}

#define ROWS_OF(schema, array) (&(Rows){ schema, (array).n, .entries = (const char *) (array).items })

void profile_encode(const Profile *profile, bool compact, Packer *packer) {
        pack_map_begin(packer);
        pack_string(pack_key(packer, "host"), profile_string(profile, profile->host));
        pack_uint(pack_key(packer, "start_ns"), profile->start_ns);
        pack_uint(pack_key(packer, "end_ns"), profile->end_ns);
        pack_uint(pack_key(packer, "resolution_ns"), profile->resolution_ns);
        detail_encode(profile->detail, pack_key(packer, "detail"));
        for (RowKind kind = 0; kind < ROW_KINDS; kind++)
                encode_pool(packer, profile, kind, compact);
        encode_table(packer, ROWS_OF(&sample_schema, profile->samples), compact);
        encode_table(packer, ROWS_OF(&cpu_schema, profile->cpus), compact);
        encode_table(packer, ROWS_OF(&span_schema, profile->spans), compact);
        if (profile->process_totals.n > 0)
                encode_table(packer, ROWS_OF(&process_total_schema, profile->process_totals), compact);
        pack_map_end(packer);
}

typedef struct Decoder {
        Profile *profile;
        Profile *rows; /* where the rows go: the same profile, or a store that outlives it */
        bool for_copying;
        /* Position in the message → id. They differ when the message repeats a row. As a row can only name positions
         * that came before it, there are no cycles. */
        ARRAY(uint32_t) ids[ROW_KINDS];
} Decoder;

static bool decode_id(const Decoder *decoder, RowKind kind, const msgpack_object *value, uint64_t *ret_id) {
        uint64_t position = value_uint(value, UINT64_MAX);

        if (position > 0 && position >= decoder->ids[kind].n)
                return false;
        *ret_id = position ? decoder->ids[kind].items[position] : 0;
        return true;
}

static void decoder_expect(Decoder *decoder, RowKind kind, const msgpack_object *list) {
        array_reserve(&decoder->ids[kind], value_length(list));
        if (!decoder->for_copying && decoder->rows == decoder->profile)
                index_reserve(&decoder->rows->rows[kind].index, value_length(list));
}

/* Only a message's stacks, and what they refer to, are many enough for interning to count. */
static uint32_t decoder_keep(Decoder *decoder, RowKind kind, const void *bytes, size_t size) {
        Pool *pool = &decoder->rows->rows[kind];
        uint32_t id = (decoder->for_copying && kind <= ROW_STACK ? pool_append : pool_add)(pool, bytes, size);

        array_push(&decoder->ids[kind], id);
        return id;
}

static bool decode_strings(Decoder *decoder, const msgpack_object *strings) {
        VALUE_FOREACH(value, strings) {
                const msgpack_object_str *bytes = &value->via.str;

                if (value->type == MSGPACK_OBJECT_STR && text_is_valid(bytes->ptr, bytes->size)) {
                        decoder_keep(decoder, ROW_STRING, bytes->ptr, bytes->size);
                        continue;
                }

                char *text = value_string(value);
                if (!text)
                        return false;
                decoder_keep(decoder, ROW_STRING, text, strlen(text));
                free(text);
        }
        return true;
}

static bool decode_stacks(Decoder *decoder, const msgpack_object *stacks) {
        FrameId frames[PROFILE_STACK_MAX_FRAMES];

        VALUE_FOREACH(stack, stacks) {
                size_t n = 0;

                if (stack->type != MSGPACK_OBJECT_ARRAY || value_length(stack) > PROFILE_STACK_MAX_FRAMES)
                        return false;
                VALUE_FOREACH(frame, stack) {
                        uint64_t id;

                        if (!decode_id(decoder, ROW_FRAME, frame, &id))
                                return false;
                        frames[n++] = (FrameId) id;
                }
                decoder_keep(decoder, ROW_STACK, frames, n * sizeof(FrameId));
        }
        return true;
}

static bool decode_cell(const Decoder *decoder, const Column *column, const msgpack_object *cell, AnyRow *row) {
        uint64_t value = value_uint(cell, 0);

        if (cell->type != MSGPACK_OBJECT_POSITIVE_INTEGER || (column->size < sizeof(value) && value > UINT32_MAX))
                return false;
        if (column->refers != COLUMN_NUMBER && !decode_id(decoder, column->refers, cell, &value))
                return false;
        column_set(column, row, value);
        return true;
}

static bool ancestry_is_bounded(const Profile *profile, ProcessId id) {
        for (unsigned n = 0; id; id = profile_process(profile, id)->parent)
                if (n++ > PROFILE_ANCESTORS_MAX)
                        return false;
        return true;
}

static bool store_row(Decoder *decoder, const Schema *schema, const AnyRow *row) {
        if (schema == &sample_schema && decoder->for_copying)
                array_push(&decoder->profile->samples, row->sample);
        else if (schema == &sample_schema)
                profile_add_sample(decoder->profile, &row->sample);
        else if (schema == &cpu_schema)
                profile_add_cpu(decoder->profile, &row->cpu);
        else if (schema == &process_total_schema)
                profile_add_process_total(decoder->profile, &row->process_total);
        else if (schema == &span_schema) {
                profile_add_span(decoder->profile, &row->span);
                return row->span.start_ns <= row->span.end_ns;
        } else {
                RowKind kind = (RowKind) (schema - row_schemas);
                uint32_t id =
                        decoder_keep(decoder, kind, row, memcmp(row, pool_blank, schema->size) ? schema->size : 0);

                return kind != ROW_PROCESS || ancestry_is_bounded(decoder->rows, id);
        }
        return true;
}

static bool decode_table(Decoder *decoder, const Schema *schema, const msgpack_object *table) {
        const msgpack_object *names = value_get(table, "columns"), *rows = value_get(table, "rows");
        const Column *columns[COLUMNS_MAX] = {};
        size_t n_columns = value_length(names);
        AnyRow row = { .words = {} }; /* every row sets the same columns */

        if (table && (!names || !rows || rows->type != MSGPACK_OBJECT_ARRAY || n_columns > COLUMNS_MAX))
                return false;
        for (size_t i = 0; names && i < n_columns; i++)
                for (const Column *column = schema->columns; column->name; column++)
                        if (value_is(&names->via.array.ptr[i], column->name))
                                columns[i] = column;

        VALUE_FOREACH(cells, rows) {
                if (value_length(cells) != n_columns)
                        return false;
                for (size_t i = 0; i < n_columns; i++)
                        if (columns[i] && !decode_cell(decoder, columns[i], &cells->via.array.ptr[i], &row))
                                return false;
                if (!store_row(decoder, schema, &row))
                        return false;
        }
        return true;
}

/* Returns the table that is damaged, or NULL. */
static const Schema *decode_tables(Decoder *decoder, const msgpack_object *value) {
        const Schema *const entries[] = { &sample_schema, &cpu_schema, &span_schema, &process_total_schema };

        for (size_t i = 0; i < ROW_KINDS + ELEMENTSOF(entries); i++) {
                const Schema *schema = i < ROW_KINDS ? &row_schemas[i] : entries[i - ROW_KINDS];
                const msgpack_object *table = value_get(value, schema->name);

                if (i < ROW_KINDS)
                        decoder_expect(decoder, i, schema->columns ? value_get(table, "rows") : table);

                bool sound = i == ROW_STRING  ? decode_strings(decoder, table)
                             : i == ROW_STACK ? decode_stacks(decoder, table)
                                              : decode_table(decoder, schema, table);

                if (!sound)
                        return schema;
        }
        return NULL;
}

static void decoder_deinit(Decoder *decoder) {
        profile_free(decoder->profile);
        for (RowKind kind = 0; kind < ROW_KINDS; kind++)
                array_deinit(&decoder->ids[kind]);
}

static int decoder_run(Decoder *decoder, const msgpack_object *value, Error *error) {
        if (!value_get(value, "strings") || !value_get(value, "samples"))
                return error_set(error, EBADMSG, "bad-profile", "the data is not a profile");

        Profile *profile = decoder->profile = profile_new(detail_decode(value_get(value, "detail"), NULL));
        decoder->rows = decoder->rows ?: profile;

        const Schema *damaged = decode_tables(decoder, value);
        if (damaged)
                return error_set(error, EBADMSG, "bad-profile", "the profile's table of %s is damaged", damaged->name);

        char *host = value_string(value_get(value, "host"));
        profile->host = profile_add_string(decoder->rows, host);
        free(host);
        profile->start_ns = value_uint(value_get(value, "start_ns"), 0);
        profile->end_ns = MAX(profile->start_ns, value_uint(value_get(value, "end_ns"), 0));
        profile->resolution_ns = value_uint(value_get(value, "resolution_ns"), 0);
        return 0;
}

static int decode(const msgpack_object *value, bool for_copying, Profile **ret_profile, Error *error) {
        _cleanup_(decoder_deinit) Decoder decoder = { .for_copying = for_copying };
        int r = decoder_run(&decoder, value, error);

        if (r >= 0)
                *ret_profile = TAKE_PTR(decoder.profile);
        return r;
}

int profile_decode(const msgpack_object *value, Profile **ret_profile, Error *error) {
        return decode(value, false, ret_profile, error);
}

int profile_decode_for_copying(const msgpack_object *value, Profile **ret_profile, Error *error) {
        return decode(value, true, ret_profile, error);
}

void profile_update_deinit(ProfileUpdate *update) {
        array_deinit(&update->samples);
        array_deinit(&update->cpus);
        array_deinit(&update->spans);
        array_deinit(&update->process_totals);
        array_deinit(&update->events);
        array_deinit(&update->warnings);
}

int profile_decode_onto(const msgpack_object *value, Profile *store, ProfileUpdate *ret, Error *error) {
        _cleanup_(decoder_deinit) Decoder decoder = { .rows = store };
        int r = decoder_run(&decoder, value, error);

        if (r < 0)
                return r;

        Profile *from = decoder.profile;
        *ret = (ProfileUpdate){ from->host, from->start_ns, from->end_ns };
        ret->samples = EXCHANGE(from->samples, ret->samples);
        ret->cpus = EXCHANGE(from->cpus, ret->cpus);
        ret->spans = EXCHANGE(from->spans, ret->spans);
        ret->process_totals = EXCHANGE(from->process_totals, ret->process_totals);
        ARRAY_FOREACH(id, &decoder.ids[ROW_EVENT])
                if (*id)
                        array_push(&ret->events, *id);
        ARRAY_FOREACH(id, &decoder.ids[ROW_WARNING])
                if (*id)
                        array_push(&ret->warnings, *id);
        return 0;
}
