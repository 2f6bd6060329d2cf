/* `dump --firefox`: the Firefox Profiler's "processed" format. Its reader upgrades older versions, so this stays at
 * one. A table is an object of columns, and each thread has its own. */
#include "client/analysis/call-tree.h"
#include "client/analysis/timeline.h"
#include "client/formats/format.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/model/profile-select.h"

#define PROCESSED_VERSION 55
#define GECKO_VERSION 31
#define RESOURCE_UNKNOWN 0

/* A ModuleKind + 1. The grey one is for frames of no module. */
static const struct {
        const char *name, *colour;
} categories[] = {
        { "Other", "grey" },
        [1 + MODULE_NATIVE] = { "User", "green" },
        [1 + MODULE_KERNEL] = { "Kernel", "red" },
        [1 + MODULE_JIT] = { "JIT", "blue" },
        [1 + MODULE_INTERPRETED] = { "Interpreted", "yellow" },
};

typedef struct StackRow {
        uint32_t prefix; /* a position + 1 */
        uint32_t frame;
} StackRow;

/* The profile's ids, in the order of a thread's table. */
typedef struct IdTable {
        ARRAY(uint32_t) ids;
        Table positions;
} IdTable;

typedef struct Tables {
        ARRAY(uint32_t) sample_stacks;
        ARRAY(StackRow) stacks;
        Table stack_positions;
        IdTable frames, symbols, modules, strings;
} Tables;

/* Declares `item` as each of the array's in turn, and writes what the statement after it does as a column. */
#define COLUMN(json, name, item, array)  \
        JSON_ARRAY(json_key(json, name)) \
                ARRAY_FOREACH(item, array)
#define TABLE(json, name, array)          \
        JSON_OBJECT(json_key(json, name)) \
                if (json_uint(json_key(json, "length"), (array)->n), true)

static uint32_t id_position(IdTable *table, uint32_t id) {
        const uint32_t *item = array_find_or_push(&table->ids, &table->positions, &id, id);

        return (uint32_t) (item - table->ids.items);
}

static void tables_deinit(Tables *tables) {
        IdTable *all[] = { &tables->frames, &tables->symbols, &tables->modules, &tables->strings };

        for (size_t i = 0; i < ELEMENTSOF(all); i++) {
                array_deinit(&all[i]->ids);
                table_deinit(&all[i]->positions);
        }
        array_deinit(&tables->sample_stacks);
        array_deinit(&tables->stacks);
        table_deinit(&tables->stack_positions);
}

static void add_stacks(Tables *tables, const Profile *profile, const Timeline *samples) {
        _cleanup_(array_cleanup) CallChain chain = {};

        ARRAY_FOREACH(sample, samples) {
                uint32_t prefix = 0;

                call_chain_load(&chain, profile, *sample);
                for (size_t i = chain.n; i-- > 0;) {
                        StackRow row = { prefix, id_position(&tables->frames, chain.items[i]) };
                        const StackRow *known =
                                array_find_or_push(&tables->stacks, &tables->stack_positions, &row, row);

                        prefix = (uint32_t) (known - tables->stacks.items) + 1;
                }
                array_push(&tables->sample_stacks, prefix - 1);
        }
}

static double milliseconds(uint64_t ns) {
        return (double) ns / (double) NS_PER_MSEC;
}

static void write_repeated(JsonWriter *json, const char *name, size_t n, msgpack_object value) {
        JSON_ARRAY(json_key(json, name))
                while (n-- > 0)
                        json_msgpack(json, &value);
}

static const msgpack_object null = { MSGPACK_OBJECT_NIL }, zero = { MSGPACK_OBJECT_POSITIVE_INTEGER },
                            no = { MSGPACK_OBJECT_BOOLEAN },
                            minus_one = { MSGPACK_OBJECT_NEGATIVE_INTEGER, { .i64 = -1 } };

/* Single samples of a timer count one each. Waits and sums weigh their time, and all else its amount. */
static void write_samples(JsonWriter *json, const Profile *profile, const Timeline *samples, const Tables *tables) {
        const Sample *first = samples->items[0];
        bool is_time = event_is_time(profile, first->event);
        bool counts = is_time && !first->wait && profile->detail & DETAIL_TIME;

        TABLE(json, "samples", samples) {
                json_string(json_key(json, "weightType"), strcmp(event_unit(profile, first->event), "bytes") == 0
                                                                  ? "bytes"
                                                          : is_time && !counts ? "tracing-ms"
                                                                               : "samples");
                COLUMN(json, "stack", stack, &tables->sample_stacks)
                json_uint(json, *stack);
                COLUMN(json, "time", sample, samples)
                json_double(json, milliseconds((*sample)->time_ns - MIN((*sample)->time_ns, profile->start_ns)));
                COLUMN(json, "weight", sample, samples)
                if (is_time && !counts)
                        json_double(json, milliseconds((*sample)->value));
                else
                        json_uint(json, counts ? (*sample)->count : (*sample)->value);
                if (counts)
                        COLUMN(json, "threadCPUDelta", sample, samples)
                json_uint(json, (*sample)->value / NS_PER_USEC);
        }
}

static const Module *symbol_module(const Profile *profile, SymbolId id) {
        return profile_module(profile, profile_symbol(profile, id)->module);
}

static void write_frames(JsonWriter *json, const Profile *profile, Tables *tables) {
        __typeof__(tables->frames.ids) *frames = &tables->frames.ids;

        TABLE(json, "stackTable", &tables->stacks) {
                COLUMN(json, "frame", row, &tables->stacks)
                json_uint(json, row->frame);
                COLUMN(json, "prefix", row, &tables->stacks)
                json_uint_or_null(json, row->prefix - 1, row->prefix);
        }
        TABLE(json, "frameTable", frames) {
                COLUMN(json, "func", id, frames)
                json_uint(json, id_position(&tables->symbols, profile_frame(profile, *id)->symbol));
                COLUMN(json, "category", id, frames) {
                        const Module *module = symbol_module(profile, profile_frame(profile, *id)->symbol);

                        json_uint(json,
                                  module->name && module->kind < ELEMENTSOF(categories) - 1 ? 1 + module->kind : 0);
                }
                COLUMN(json, "line", id, frames)
                json_uint_or_null(json, profile_frame(profile, *id)->line, profile_frame(profile, *id)->line);
                write_repeated(json, "address", frames->n, minus_one);
                write_repeated(json, "inlineDepth", frames->n, zero);
                write_repeated(json, "subcategory", frames->n, zero);
                write_repeated(json, "nativeSymbol", frames->n, null);
                write_repeated(json, "innerWindowID", frames->n, zero);
                write_repeated(json, "column", frames->n, null);
        }
}

static void write_functions(JsonWriter *json, const Profile *profile, Tables *tables) {
        __typeof__(tables->frames.ids) *symbols = &tables->symbols.ids, *modules = &tables->modules.ids;
        _cleanup_free_ StringId *files = memory_new(StringId, symbols->n);

        ARRAY_FOREACH(id, &tables->frames.ids) {
                StringId *file = &files[id_position(&tables->symbols, profile_frame(profile, *id)->symbol)];

                *file = *file ?: profile_frame(profile, *id)->file;
        }
        TABLE(json, "funcTable", symbols) {
                COLUMN(json, "name", id, symbols)
                json_uint(json, id_position(&tables->strings, symbol_qualified(profile_symbol(profile, *id))));
                COLUMN(json, "resource", id, symbols)
                json_uint(json, id_position(&tables->modules, profile_symbol(profile, *id)->module));
                COLUMN(json, "fileName", id, symbols)
                json_uint_or_null(json, id_position(&tables->strings, files[id - symbols->items]),
                                  files[id - symbols->items]);
                /* The reader can leave out all frames but these. */
                COLUMN(json, "isJS", id, symbols)
                json_boolean(json, symbol_module(profile, *id)->kind == MODULE_INTERPRETED);
                write_repeated(json, "relevantForJS", symbols->n, no);
                write_repeated(json, "lineNumber", symbols->n, null);
                write_repeated(json, "columnNumber", symbols->n, null);
        }
        TABLE(json, "resourceTable", modules) {
                COLUMN(json, "name", id, modules)
                json_uint(json, id_position(&tables->strings, profile_module(profile, *id)->name));
                COLUMN(json, "type", id, modules)
                json_uint(json, RESOURCE_UNKNOWN);
                write_repeated(json, "lib", modules->n, null);
                write_repeated(json, "host", modules->n, null);
        }
        COLUMN(json, "stringArray", id, &tables->strings.ids)
        json_string(json, *id ? profile_string(profile, *id) : "[unknown]");
}

static void write_empty_table(JsonWriter *json, const char *name, const char *const *columns) {
        TABLE(json, name, &(Bytes){})
        for (; *columns; columns++)
                write_repeated(json, *columns, 0, null);
}

static void write_thread(JsonWriter *json, const Profile *profile, const Timeline *samples, size_t position) {
        const IdTable empty = { .positions = TABLE_INIT(uint32_t, uint32_t) };
        _cleanup_(tables_deinit)
                Tables tables = { .stack_positions = TABLE_INIT(StackRow, uint32_t), empty, empty, empty, empty };
        const Thread *thread = profile_thread(profile, samples->items[samples->n - 1]->thread);
        const Process *process = profile_process(profile, thread->process);
        /* The reader takes all threads of one PID for one process. History has no TIDs. */
        _cleanup_free_ char *pid = string_format("%u%s%s", process->pid, process->host ? "@" : "",
                                                 profile_string(profile, process->host)),
                            *made_up_tid = string_format("%s.%zu", pid, position);

        add_stacks(&tables, profile, samples);
        JSON_OBJECT(json) {
                json_string(json_key(json, "name"), profile_string(profile, thread->comm));
                json_string(json_key(json, "processName"), profile_string(profile, process_label(process)));
                json_string(json_key(json, "processType"), "default");
                json_string(json_key(json, "pid"), pid);
                if (thread->tid)
                        json_uint(json_key(json, "tid"), thread->tid);
                else
                        json_string(json_key(json, "tid"), made_up_tid);
                json_boolean(json_key(json, "isMainThread"), thread->tid && thread->tid == process->pid);
                json_uint(json_key(json, "processStartupTime"), 0);
                json_string(json_key(json, "processShutdownTime"), NULL);
                json_uint(json_key(json, "registerTime"), 0);
                json_string(json_key(json, "unregisterTime"), NULL);
                write_repeated(json, "pausedRanges", 0, null);
                write_samples(json, profile, samples, &tables);
                write_frames(json, profile, &tables);
                write_functions(json, profile, &tables);
                write_empty_table(
                        json, "markers",
                        (const char *[]){ "data", "name", "startTime", "endTime", "phase", "category", NULL });
                write_empty_table(json, "nativeSymbols",
                                  (const char *[]){ "libIndex", "address", "name", "functionSize", NULL });
        }
}

static void write_meta(JsonWriter *json, const Profile *profile, EventId event) {
        _cleanup_free_ char *product =
                string_format("%s on %s", scale_of(profile, event).event, profile_string(profile, profile->host));
        uint64_t frequency = profile_event(profile, event)->frequency;

        JSON_OBJECT(json_key(json, "meta")) {
                json_uint(json_key(json, "version"), GECKO_VERSION);
                json_uint(json_key(json, "preprocessedProfileVersion"), PROCESSED_VERSION);
                json_string(json_key(json, "product"), product);
                json_string(json_key(json, "importedFrom"), "cpuprof " CPUPROF_VERSION);
                json_double(json_key(json, "interval"), frequency ? 1000 / (double) frequency : 1);
                json_double(json_key(json, "startTime"), milliseconds(profile->start_ns));
                json_uint(json_key(json, "profilingStartTime"), 0);
                json_double(json_key(json, "profilingEndTime"), milliseconds(profile->end_ns - profile->start_ns));
                json_uint(json_key(json, "processType"), 0);
                json_uint(json_key(json, "stackwalk"), 1);
                json_boolean(json_key(json, "symbolicated"), true);
                json_boolean(json_key(json, "symbolicationNotSupported"), true);
                json_boolean(json_key(json, "sourceCodeIsNotOnSearchfox"), true);
                JSON_OBJECT(json_key(json, "sampleUnits")) {
                        json_string(json_key(json, "time"), "ms");
                        json_string(json_key(json, "eventDelay"), "ms");
                        json_string(json_key(json, "threadCPUDelta"), "µs");
                }
                write_repeated(json, "markerSchema", 0, null);
                JSON_ARRAY(json_key(json, "categories"))
                        for (size_t i = 0; i < ELEMENTSOF(categories); i++)
                                JSON_OBJECT(json) {
                                        json_string(json_key(json, "name"), categories[i].name);
                                        json_string(json_key(json, "color"), categories[i].colour);
                                        JSON_ARRAY(json_key(json, "subcategories"))
                                                json_string(json, "Other");
                                }
        }
}

int format_write_firefox(const Dump *dump, FILE *file, Error *error) {
        /* The reader would add up a gauge's readings. */
        _cleanup_(profile_freep) Profile *last =
                profile_event(dump->profile, dump->event)->is_gauge
                        ? profile_select(dump->profile, &(Query){ .detail = DETAIL_LINES })
                        : NULL;
        const Profile *profile = last ?: dump->profile;
        _cleanup_(array_cleanup) Timeline samples = timeline_of(profile);
        _cleanup_(table_deinit) Table positions = TABLE_INIT(uint32_t[5], uint32_t);
        _cleanup_(array_cleanup) ARRAY(Timeline) threads = {};
        JsonWriter *json = &(JsonWriter){ file };

        ARRAY_FOREACH(sample, &samples) {
                const Thread *thread = profile_thread(profile, (*sample)->thread);
                const Process *process = profile_process(profile, thread->process);
                uint32_t key[] = { process->host, process->pid, process->name, thread->tid,
                                   thread->tid ? 0 : thread->comm };

                if ((*sample)->event == dump->event) {
                        Timeline *of_thread = array_find_or_push(&threads, &positions, key, (Timeline){});

                        array_push(of_thread, *sample);
                }
        }
        JSON_OBJECT(json) {
                write_meta(json, dump->profile, dump->event);
                write_repeated(json, "libs", 0, null);
                COLUMN(json, "threads", thread, &threads) {
                        write_thread(json, profile, thread, (size_t) (thread - threads.items));
                        array_deinit(thread);
                }
        }
        return 0;
}
