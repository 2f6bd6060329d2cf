#include "proto/model/profile-copy.h"

#include "proto/base/memory.h"
#include "proto/model/profile-schema.h"

void profile_copy_init(ProfileCopy *copy, Profile *to, const Profile *from) {
        *copy = (ProfileCopy){ .to = to, .from = from };
        for (RowKind kind = 0; kind < ROW_KINDS; kind++)
                copy->ids[kind] = memory_new(uint32_t, profile_end(from, kind));
}

void profile_copy_deinit(ProfileCopy *copy) {
        for (RowKind kind = 0; kind < ROW_KINDS; kind++)
                free(TAKE_PTR(copy->ids[kind]));
        array_deinit(&copy->frames);
}

static void translate_columns(ProfileCopy *copy, const Schema *schema, void *row) {
        for (const Column *column = schema->columns; column->name; column++)
                if (column->detail & ~copy->to->detail)
                        column_set(column, row, 0);
                else if (column->is_host) {
                        StringId host =
                                profile_copy_row(copy, ROW_STRING, (uint32_t) column_get(column, row)) ?: copy->host;

                        column_set(column, row, host == copy->to->host ? 0 : host);
                } else if (column->refers != COLUMN_NUMBER && column_get(column, row))
                        column_set(column, row,
                                   profile_copy_row(copy, column->refers, (uint32_t) column_get(column, row)));
}

static StackId copy_stack(ProfileCopy *copy, StackId id) {
        Stack stack = profile_stack(copy->from, id);

        array_reserve(&copy->frames, stack.n);
        for (size_t i = 0; i < stack.n; i++)
                copy->frames.items[i] =
                        copy->ids[ROW_FRAME][stack.frames[i]] ?: profile_copy_row(copy, ROW_FRAME, stack.frames[i]);
        return profile_add_stack(copy->to, copy->frames.items, stack.n);
}

uint32_t profile_copy_row(ProfileCopy *copy, RowKind kind, uint32_t id) {
        const Pool *pool = &copy->from->rows[kind];
        uint32_t *copied = &copy->ids[kind][id];
        AnyRow row;

        if (id == 0 || *copied)
                return *copied;
        if (kind == ROW_STRING)
                return *copied = pool_add(&copy->to->rows[kind], pool_get(pool, id), pool_size(pool, id));
        if (kind == ROW_STACK)
                return *copied = copy_stack(copy, id);

        memcpy(&row, pool_get(pool, id), row_schemas[kind].size);
        if (copy->edit)
                copy->edit(kind, &row, copy->from, copy->userdata);
        translate_columns(copy, &row_schemas[kind], &row);
        return *copied = profile_add_row(copy->to, kind, &row);
}

Sample profile_copy_sample(ProfileCopy *copy, const Sample *sample) {
        Sample copied = *sample;

        translate_columns(copy, &sample_schema, &copied);
        if (!(copy->to->detail & DETAIL_CPU))
                copied.cpu = PROFILE_CPU_ANY;
        return copied;
}

CpuTotal profile_copy_cpu(ProfileCopy *copy, CpuTotal total) {
        translate_columns(copy, &cpu_schema, &total);
        return total;
}

Span profile_copy_span(ProfileCopy *copy, Span span) {
        translate_columns(copy, &span_schema, &span);
        return span;
}

ProcessTotal profile_copy_process_total(ProfileCopy *copy, ProcessTotal total) {
        translate_columns(copy, &process_total_schema, &total);
        return total;
}

void profile_copy_process_totals(ProfileCopy *copy) {
        ARRAY_FOREACH(total, &copy->from->process_totals) {
                ProcessTotal copied = profile_copy_process_total(copy, *total);

                profile_add_process_total(copy->to, &copied);
        }
}

void profile_copy_samples(ProfileCopy *copy, const Sample *samples, size_t n) {
        for (size_t i = 0; i < n; i++) {
                Sample copied = profile_copy_sample(copy, &samples[i]);

                profile_add_sample(copy->to, &copied);
        }
}

void profile_copy_header(ProfileCopy *copy) {
        copy->to->host = copy->to->host ?: profile_copy_row(copy, ROW_STRING, copy->from->host);
        for (RowKind kind = ROW_EVENT; kind <= ROW_WARNING; kind++)
                for (uint32_t id = 1; id < profile_end(copy->from, kind); id++)
                        profile_copy_row(copy, kind, id);
}

void profile_copy_outline(ProfileCopy *copy) {
        const Profile *from = copy->from;
        Profile *to = copy->to;

        profile_copy_header(copy);
        to->start_ns = from->start_ns;
        to->end_ns = from->end_ns;
        to->resolution_ns = from->resolution_ns;
        ARRAY_FOREACH(span, &from->spans) {
                Span copied = profile_copy_span(copy, *span);

                profile_add_span(to, &copied);
        }
        ARRAY_FOREACH(total, &from->cpus) {
                CpuTotal copied = profile_copy_cpu(copy, *total);

                profile_add_cpu(to, &copied);
        }
}
