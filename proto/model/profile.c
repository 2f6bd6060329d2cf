#include "proto/model/profile.h"

#include <stdarg.h>
#include <stdio.h>

#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/model/profile-schema.h"

Profile *profile_new(unsigned detail) {
        Profile *profile = memory_new(Profile, 1);

        profile->detail = detail;
        for (RowKind kind = 0; kind < ROW_KINDS; kind++)
                profile->rows[kind].only_grows = true;
        profile->cpu_index = TABLE_INIT(uint64_t[3], uint32_t);
        profile->span_index = TABLE_INIT(uint64_t[2], uint32_t);
        profile->process_total_index = TABLE_INIT(char[offsetof(ProcessTotal, throttled_ns)], uint32_t);
        return profile;
}

void profile_free(Profile *profile) {
        if (!profile)
                return;
        for (RowKind kind = 0; kind < ROW_KINDS; kind++)
                pool_deinit(&profile->rows[kind]);
        array_deinit(&profile->samples);
        array_deinit(&profile->cpus);
        array_deinit(&profile->spans);
        array_deinit(&profile->process_totals);
        table_deinit(&profile->process_total_index);
        index_deinit(&profile->sample_index);
        table_deinit(&profile->cpu_index);
        table_deinit(&profile->span_index);
        free(profile);
}

StringId profile_add_string(Profile *profile, const char *text) {
        size_t size = text ? strlen(text) : 0;

        if (text_is_valid(text, size))
                return pool_add(&profile->rows[ROW_STRING], text, size);

        char *repaired = text_repair(text, size);
        StringId id = pool_add(&profile->rows[ROW_STRING], repaired, strlen(repaired));
        free(repaired);
        return id;
}

StackId profile_add_stack(Profile *profile, const FrameId *frames, size_t n) {
        return pool_add(&profile->rows[ROW_STACK], frames, n * sizeof(FrameId));
}

uint32_t profile_add_row(Profile *profile, RowKind kind, const void *row) {
        Pool *pool = &profile->rows[kind];
        size_t size = row_schemas[kind].size;

        return memcmp(row, pool_get(pool, 0), size) == 0 ? 0 : pool_add(pool, row, size);
}

void profile_warn(Profile *profile, const char *code, const char *message, const char *fix) {
        Warning warning = { .code = profile_add_string(profile, code) };

        warning.message = profile_add_string(profile, message);
        warning.fix = profile_add_string(profile, fix);
        profile_add_row(profile, ROW_WARNING, &warning);
}

void profile_warn_format(Profile *profile, const char *code, const char *fix, const char *format, ...) {
        char message[512];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);
        profile_warn(profile, code, message, fix);
}

void profile_add_sample(Profile *profile, const Sample *sample) {
        const size_t key_bytes = offsetof(Sample, count);
        uint32_t hash = (uint32_t) hash_bytes(sample, key_bytes);
        uint32_t known = index_find(&profile->sample_index, hash, id,
                                    memcmp(&profile->samples.items[id - 1], sample, key_bytes) == 0);

        if (!known) {
                array_push(&profile->samples, *sample);
                return index_add(&profile->sample_index, hash, (uint32_t) profile->samples.n);
        }

        Sample *sum = &profile->samples.items[known - 1];
        sum->count += sample->count;
        sum->value += sample->value;
        sum->max_value = MAX(sum->max_value, sample->max_value);
}

void profile_add_cpu(Profile *profile, const CpuTotal *total) {
        uint64_t key[] = { total->time_ns, (uint64_t) total->event << 32 | total->cpu, total->host };
        CpuTotal blank = { .time_ns = total->time_ns, .event = total->event, .cpu = total->cpu, .host = total->host };
        CpuTotal *sum = array_find_or_push(&profile->cpus, &profile->cpu_index, key, blank);

        sum->user += total->user;
        sum->kernel += total->kernel;
        sum->idle += total->idle;
        sum->hidden += total->hidden;
}

void profile_add_process_total(Profile *profile, const ProcessTotal *total) {
        ProcessTotal blank = { total->time_ns, total->process, total->cgroup, total->limit_millicores };
        ProcessTotal *sum = array_find_or_push(&profile->process_totals, &profile->process_total_index, total, blank);

        sum->throttled_ns += total->throttled_ns;
        sum->forks += total->forks;
}

static void span_accumulate(Span *sum, const Span *span) {
        sum->end_ns = MAX(sum->end_ns, span->end_ns);
        for (const Column *column = span_schema.columns; column->name; column++)
                if (column->offset >= offsetof(Span, covered_ns) && !column->is_host)
                        column_set(column, sum, column_get(column, sum) + column_get(column, span));
}

void profile_add_span(Profile *profile, const Span *span) {
        uint64_t key[] = { span->start_ns, span->host };
        Span blank = { .start_ns = span->start_ns, .host = span->host };

        span_accumulate(array_find_or_push(&profile->spans, &profile->span_index, key, blank), span);
}

ProfileTotals profile_totals(const Profile *profile, EventId event) {
        ProfileTotals totals = { .span = { .start_ns = profile->start_ns, .end_ns = profile->end_ns } };

        ARRAY_FOREACH(sample, &profile->samples) {
                if (event && sample->event != event)
                        continue;
                *(sample->kernel_stack ? &totals.kernel : &totals.user) += sample->count;
                totals.incomplete += sample->cut ? sample->count : 0;
                totals.value += sample->value;
        }
        ARRAY_FOREACH(cpu, &profile->cpus) {
                if (event && cpu->event != event)
                        continue;
                totals.idle += cpu->idle;
                totals.hidden += cpu->hidden;
        }

        _cleanup_(table_deinit) Table covered = TABLE_INIT(StringId, uint64_t);
        uint64_t longest_ns = 0;
        ARRAY_FOREACH(span, &profile->spans) {
                span_accumulate(&totals.span, span);
                longest_ns = MAX(longest_ns, *(uint64_t *) table_put(&covered, &span->host) += span->covered_ns);
        }
        totals.span.covered_ns = longest_ns;
        for (Loss loss = 0; loss < LOSS_MAX; loss++)
                totals.lost += totals.span.lost[loss];
        return totals;
}

FrameId profile_leaf(const Profile *profile, const Sample *sample) {
        return profile_stack(profile, sample->kernel_stack ?: sample->user_stack).frames[0];
}

bool profile_stack_is_inferred(const Profile *profile, StackId id) {
        Stack stack = profile_stack(profile, id);

        for (size_t i = 0; i < stack.n; i++)
                if (profile_frame(profile, stack.frames[i])->inferred)
                        return true;
        return false;
}

const char *loss_name(Loss loss) {
        static const char *const names[LOSS_MAX] = { "buffer", "resolver", "memory", "throttle" };

        return names[loss];
}
