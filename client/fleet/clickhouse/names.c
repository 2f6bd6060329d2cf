#include "client/fleet/clickhouse/names.h"

#include "client/fleet/clickhouse/columns.h"

typedef struct Name {
        bool is_found;
        uint32_t row; /* a frame or a thread */
        EventId event;
        StringId cut;
        KillId kill;
        StackId kernel_stack, user_stack;
        uint32_t n_frames, n_kernel_frames;
        size_t first_frame; /* of its hashes, until the frames are known */
} Name;

void names_init(Names *names, Profile *profile) {
        *names = (Names){ profile };
        for (StoreTable table = 0; table < TABLE_SAMPLES; table++)
                names->found[table] = TABLE_INIT(uint64_t, Name);
}

void names_deinit(Names *names) {
        for (StoreTable table = 0; table < TABLE_SAMPLES; table++) {
                table_deinit(&names->found[table]);
                array_deinit(&names->wanted[table]);
        }
}

void names_want(Names *names, StoreTable table, uint64_t id) {
        size_t n = names->found[table].n;

        (void) table_put(&names->found[table], &id);
        if (names->found[table].n > n)
                array_push(&names->wanted[table], id);
}

/* Hosts may sample at different rates, and are one event all the same. */
static EventId find_event(Profile *profile, Event event) {
        for (EventId id = 1; id < profile_end(profile, ROW_EVENT); id++)
                if (profile_event(profile, id)->name == event.name)
                        return id;
        return profile_add_row(profile, ROW_EVENT, &event);
}

static void read_stack(Names *names, Rows *rows, Ids *frames, Name *name) {
        Sample sample = {};
        Event event = {};

        name->first_frame = frames->n;
        name->n_frames = (uint32_t) rows_length(rows, 8);
        for (size_t i = 0; i < name->n_frames; i++) {
                uint64_t frame = rows_number(rows, 8);

                array_push(frames, frame);
                names_want(names, TABLE_FRAMES, frame);
        }
        name->n_kernel_frames = (uint32_t) rows_number(rows, 4);
        columns_read(rows, row_schemas[ROW_EVENT].columns, names->profile, &event);
        columns_read(rows, stack_columns + 1, names->profile, &sample);
        name->event = find_event(names->profile, event);
        name->cut = sample.cut;
        name->kill = sample.kill;
}

static int load_table(Names *names, Http *http, StoreTable table, const char *days, Ids *frames, Error *error) {
        RowKind kind = table == TABLE_FRAMES ? ROW_FRAME : ROW_THREAD;
        _cleanup_(array_cleanup) Sql sql = {};
        size_t n_missing = names->wanted[table].n;
        Rows rows;
        int r;

        if (n_missing == 0)
                return 0;
        sql_add(&sql, "SELECT id%s", table == TABLE_STACKS ? ", frames, kernel_frames" : "");
        columns_add_names(&sql, table == TABLE_STACKS ? stack_columns : row_schemas[kind].columns, "", "");
        sql_add(&sql, " FROM cpuprof.%s WHERE %s AND id IN ids LIMIT 1 BY id", table_name(table), days);

        for (r = sql_select(http, &sql, &names->wanted[table], &rows, error); rows_remain(&rows) && !rows.is_cut;) {
                Name *name = table_get(&names->found[table], &(uint64_t){ rows_number(&rows, 8) });
                AnyRow row = {};

                if (!name || EXCHANGE(name->is_found, true))
                        rows.is_cut = true;
                else if (table == TABLE_STACKS)
                        read_stack(names, &rows, frames, name);
                else {
                        columns_read(&rows, row_schemas[kind].columns, names->profile, &row);
                        name->row = profile_add_row(names->profile, kind, &row);
                }
                n_missing--;
        }
        r = r ?: rows_check(&rows, error);
        if (r >= 0 && n_missing > 0)
                return error_set(error, ENODATA, "damaged",
                                 "the table %s lacks %zu rows that samples refer to; if its oldest day is expiring, "
                                 "choose a later range",
                                 table_name(table), n_missing);
        return r;
}

/* An outline has no frames, and a sample is in the kernel only if it has one there. */
static StackId add_kernel_stack(Profile *profile) {
        StringId name = profile_add_string(profile, "[kernel]");
        Symbol symbol = { name, profile_add_row(profile, ROW_MODULE, &(Module){ name, .kind = MODULE_KERNEL }) };
        FrameId frame = profile_add_row(profile, ROW_FRAME, &(Frame){ profile_add_row(profile, ROW_SYMBOL, &symbol) });

        return profile_add_stack(profile, &frame, 1);
}

int names_load(Names *names, Http *http, const char *days, Error *error) {
        _cleanup_(array_cleanup) ARRAY(FrameId) frames = {};
        _cleanup_(array_cleanup) Ids hashes = {};
        int r = 0;

        for (StoreTable table = TABLE_SAMPLES; r >= 0 && table-- > 0;)
                r = load_table(names, http, table, days, &hashes, error);
        if (r < 0)
                return r;

        array_reserve(&frames, hashes.n + 1);
        ARRAY_FOREACH(hash, &hashes)
                array_push(&frames, ((Name *) table_get(&names->found[TABLE_FRAMES], hash))->row);
        TABLE_FOREACH(Name, name, &names->found[TABLE_STACKS]) {
                const FrameId *first = frames.items + name->first_frame;
                size_t n_kernel = MIN(name->n_kernel_frames, name->n_frames);

                name->kernel_stack = n_kernel < name->n_kernel_frames
                                             ? add_kernel_stack(names->profile)
                                             : profile_add_stack(names->profile, first, n_kernel);
                name->user_stack = profile_add_stack(names->profile, first + n_kernel, name->n_frames - n_kernel);
        }
        return 0;
}

Sample names_stack(const Names *names, uint64_t id) {
        const Name *name = table_get(&names->found[TABLE_STACKS], &id);

        return (Sample){ .event = name->event,
                         .kernel_stack = name->kernel_stack,
                         .user_stack = name->user_stack,
                         .cut = name->cut,
                         .kill = name->kill };
}

ThreadId names_thread(const Names *names, uint64_t id, StringId host) {
        ThreadId row = ((const Name *) table_get(&names->found[TABLE_THREADS], &id))->row;

        if (!host)
                return row;

        Thread thread = *profile_thread(names->profile, row);
        Process process = *profile_process(names->profile, thread.process);
        process.host = host;
        thread.process = profile_add_row(names->profile, ROW_PROCESS, &process);
        return profile_add_row(names->profile, ROW_THREAD, &thread);
}
