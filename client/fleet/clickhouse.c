/* The destination ClickHouse: turns slices into the rows of clickhouse/tables.c. */
#include <inttypes.h>
#include <sys/random.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client/fleet/clickhouse/columns.h"
#include "client/fleet/clickhouse/tables.h"
#include "client/fleet/destination.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/model/coarse.h"

/* Past this many, the rows that were sent today are forgotten, and sent again. */
#define KNOWN_MAX 500000

typedef struct Store {
        Bytes pending[STORE_TABLES];
        Table known; /* ids */
        uint64_t day, expired_day;
        unsigned keep_days;
} Store;

typedef struct ThreadIds {
        uint64_t thread, program;
} ThreadIds;

/* For one slice. */
typedef struct Writer {
        Store *store;
        const Profile *profile;
        Bytes head; /* the columns of its batch */
        Bytes row;
        ARRAY(uint64_t) frames;   /* by FrameId */
        ARRAY(ThreadIds) threads; /* by ThreadId */
} Writer;

/* Takes the row that is in hand. */
static uint64_t intern(Writer *writer, StoreTable table) {
        Store *store = writer->store;
        uint64_t id = XXH64(writer->row.items ?: "", writer->row.n, table);

        if (!EXCHANGE(*(bool *) table_put(&store->known, &id), true)) {
                put_number(&store->pending[table], store->day, 2);
                put_number(&store->pending[table], id, 8);
                array_append(&store->pending[table], writer->row.items, writer->row.n);
        }
        writer->row.n = 0;
        return id;
}

/* An outline has no frames: it is for sums by process or by host. */
static uint64_t intern_stack(Writer *writer, const Sample *sample, bool as_outline) {
        const Stack stacks[] = { profile_stack(writer->profile, as_outline ? 0 : sample->kernel_stack),
                                 profile_stack(writer->profile, as_outline ? 0 : sample->user_stack) };

        put_length(&writer->row, stacks[0].n + stacks[1].n);
        for (const Stack *stack = stacks; stack < stacks + ELEMENTSOF(stacks); stack++)
                for (size_t i = 0; i < stack->n; i++)
                        put_number(&writer->row, writer->frames.items[stack->frames[i]], 8);
        put_number(&writer->row, as_outline ? sample->kernel_stack > 0 : stacks[0].n, 4);
        columns_put(&writer->row, stack_columns, writer->profile, sample, false);
        return intern(writer, TABLE_STACKS);
}

static uint64_t intern_thread_as(Writer *writer, const Thread *thread, bool as_program) {
        _cleanup_(array_cleanup) ARRAY(uint32_t) ancestors = {};

        for (ProcessId id = as_program ? 0 : thread->process; id;) {
                const Process *process = profile_process(writer->profile, id);

                if (ancestors.n == 0 || *array_last(&ancestors) != process->pid)
                        array_push(&ancestors, process->pid);
                if (process->ppid)
                        array_push(&ancestors, process->ppid);
                id = process->parent;
        }
        put_length(&writer->row, ancestors.n);
        ARRAY_FOREACH(pid, &ancestors)
                put_number(&writer->row, *pid, 4);
        columns_put(&writer->row, row_schemas[ROW_THREAD].columns, writer->profile, thread, as_program);
        return intern(writer, TABLE_THREADS);
}

static ThreadIds intern_thread(Writer *writer, const Thread *thread) {
        uint64_t id = intern_thread_as(writer, thread, false);

        return (ThreadIds){ id, intern_thread_as(writer, thread, true) };
}

static Bytes *begin_row(Writer *writer, StoreTable table, const ThreadIds *ids) {
        Bytes *rows = &writer->store->pending[table];

        array_append(rows, writer->head.items, writer->head.n);
        if (ids) {
                put_number(rows, ids->thread, 8);
                put_number(rows, ids->program, 8);
        }
        return rows;
}

static void put_sample(Writer *writer, const Sample *sample) {
        const Profile *profile = writer->profile;
        const Process *process = profile_thread_process(profile, sample->thread);
        const Event *event = profile_event(profile, sample->event);
        Bytes *rows = begin_row(writer, TABLE_SAMPLES, &writer->threads.items[sample->thread]);

        put_number(rows, intern_stack(writer, sample, false), 8);
        put_number(rows, intern_stack(writer, sample, true), 8);
        put_string(rows, profile_string(profile, process->unit));
        put_string(rows, profile_string(profile, process_label(process)));
        put_string(rows, profile_string(profile, event->name));
        put_number(rows, event->is_gauge, 1);
        put_number(rows, sample->kernel_stack > 0, 1);
        put_number(rows, sample->count, 8);
        put_number(rows, sample->value, 8);
        put_number(rows, sample->max_value, 8);
}

static void put_process_total(Writer *writer, const ProcessTotal *total) {
        ThreadIds ids = intern_thread(writer, &(Thread){ total->process });
        Bytes *rows = begin_row(writer, TABLE_PROCESS_TOTALS, &ids);

        put_string(rows, profile_string(writer->profile, total->cgroup));
        put_number(rows, total->limit_millicores, 8);
        put_number(rows, total->throttled_ns, 8);
        put_number(rows, total->forks, 8);
}

static void put_slice(Writer *writer, const Push *push, const Slice *slice) {
        const Profile *profile = slice->profile;
        Bytes *rows = begin_row(writer, TABLE_SLICES, NULL);
        Span span = profile_totals(profile, 0).span;

        put_length(rows, push->labels.n);
        ARRAY_FOREACH(label, &push->labels)
                put_string(rows, *label);
        put_number(rows, slice->is_summary, 1);
        put_number(rows, profile_has_merged_processes(profile), 1);
        put_number(rows, writer->store->keep_days, 4);
        put_number(rows, push->once ? 0 : push->interval_ns / NS_PER_SEC, 4);
        put_number(rows, profile->start_ns, 8);
        put_number(rows, profile->end_ns, 8);
        put_number(rows, profile_event(profile, profile_end(profile, ROW_EVENT) > 1)->frequency, 8);
        for (const Column *column = cpu_schema.columns; column->name; column++) {
                if (column->offset < offsetof(CpuTotal, cpu) || column->offset > offsetof(CpuTotal, hidden))
                        continue;
                put_length(rows, profile->cpus.n);
                ARRAY_FOREACH(total, &profile->cpus)
                        put_number(rows, column_get(column, total), column->size);
        }
        columns_put(rows, span_sum_columns(), profile, &span, false);
}

static int store_send(Push *push, const Slice *slice, Error *error) {
        const Profile *profile = slice->profile;
        Store *store = push->state;
        Writer writer = { store, profile };
        uint64_t time = slice->start_ns / NS_PER_SEC, batch;

        if (getrandom(&batch, sizeof(batch), 0) < 0)
                return error_set(error, errno, "random", "cannot draw a random number: %m");
        if (EXCHANGE(store->day, time / DAY_SECONDS) != time / DAY_SECONDS || store->known.n > KNOWN_MAX)
                table_deinit(&store->known);

        put_number(&writer.head, store->day, 2);
        put_number(&writer.head, slice->is_memory, 1);
        put_number(&writer.head, slice->length_ns / NS_PER_SEC, 4);
        put_number(&writer.head, time, 4);
        put_number(&writer.head, batch, 8);
        put_string(&writer.head, profile_string(profile, profile->host));

        for (FrameId id = 0; id < profile_end(profile, ROW_FRAME); id++) {
                columns_put(&writer.row, row_schemas[ROW_FRAME].columns, profile, profile_frame(profile, id), false);
                array_push(&writer.frames, intern(&writer, TABLE_FRAMES));
        }
        for (ThreadId id = 0; id < profile_end(profile, ROW_THREAD); id++)
                array_push(&writer.threads, intern_thread(&writer, profile_thread(profile, id)));
        ARRAY_FOREACH(sample, &profile->samples)
                put_sample(&writer, sample);
        ARRAY_FOREACH(total, &profile->process_totals)
                put_process_total(&writer, total);
        put_slice(&writer, push, slice);

        array_deinit(&writer.head);
        array_deinit(&writer.row);
        array_deinit(&writer.frames);
        array_deinit(&writer.threads);
        return 0;
}

static int store_commit(Push *push, Error *error) {
        Store *store = push->state;
        uint64_t today = clock_now_ns(CLOCK_REALTIME) / NS_PER_SEC / DAY_SECONDS;
        int r = 0;

        for (StoreTable table = 0; r >= 0 && table < STORE_TABLES; table++) {
                r = store->pending[table].n > 0 ? table_insert(push->http, table, &store->pending[table], error) : 0;
                array_deinit(&store->pending[table]);
        }
        if (r >= 0 && store->day + 1 >= today && EXCHANGE(store->expired_day, today) != today &&
            tables_expire(push->http, push->cluster, error) < 0)
                log_warning("old days are not dropped: %s", error->message);
        return r;
}

static void store_release(Push *push) {
        Store *store = TAKE_PTR(push->state);

        if (!store)
                return;
        for (StoreTable table = 0; table < STORE_TABLES; table++)
                array_deinit(&store->pending[table]);
        table_deinit(&store->known);
        free(store);
}

/* The table is sorted by time, so the search starts with the recent past. */
static int find_end(Http *http, const char *host, uint64_t *ret_end_ns, Error *error) {
        static const uint64_t ages[] = { 3600, 2 * (uint64_t) DAY_SECONDS, UINT32_MAX };
        uint64_t now = clock_now_ns(CLOCK_REALTIME) / NS_PER_SEC;
        int r = 0;

        *ret_end_ns = 0;
        for (size_t i = 0; r >= 0 && !*ret_end_ns && i < ELEMENTSOF(ages); i++) {
                _cleanup_(array_cleanup) Sql sql = {};
                Rows rows;

                sql_add(&sql,
                        "SELECT max(end_ns) FROM cpuprof.slices WHERE memory = 0 AND NOT summary AND time BETWEEN %" PRIu64
                        " AND %" PRIu64 " AND host = ",
                        now - MIN(now, ages[i]), now);
                sql_add_text(&sql, host);
                r = sql_select(http, &sql, NULL, &rows, error);
                *ret_end_ns = rows_number(&rows, 8);
        }
        return r;
}

static int store_resume(Push *push, const char *host, uint64_t *ret_end_ns, Error *error) {
        store_release(push);

        unsigned asked_days = (unsigned) ((push->retention_ns - 1) / NS_PER_SEC / DAY_SECONDS) + 1;
        Store *store = push->state =
                memory_copy(&(Store){ .known = TABLE_INIT(uint64_t, bool), .keep_days = asked_days }, sizeof(Store));
        int r = tables_create(push->http, push->cluster, &store->keep_days, error)
                        ?: find_end(push->http, host, ret_end_ns, error);

        if (r >= 0 && store->keep_days != asked_days)
                log_warning(
                        "the tables' TTL keeps %u days, and not the %u of --retention; 'ALTER TABLE ... MODIFY TTL' changes it",
                        store->keep_days, asked_days);
        if (r == -EREMOTEIO && sql_table_is_missing(push->http))
                return error_set(error, ENOENT, "not-found",
                                 "the tables are made on %s, and another server of the cluster lacks them. Without "
                                 "ZooKeeper, run this once with each server's URL",
                                 push->server.url);
        return r;
}

const Destination clickhouse_destination = { store_send, store_resume, store_commit, store_release };
