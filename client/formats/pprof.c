/* `dump --pprof`. Protocol buffers that are written one after another read as one, with their lists joined. So each row
 * is packed as a profile of its own when it is first needed, and no tree of messages is built. */
#include <zlib.h>

#include "client/analysis/call-tree.h"
#include "client/formats/format.h"
#include "client/formats/pprof.pb-c.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

/* A profile holds offsets in files, not addresses. Each module gets a made-up mapping of this size, from offset 0. */
#define MAPPING_BYTES (UINT64_C(1) << 40)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define LABELS_MAX 16

typedef struct Writer {
        const Profile *profile;
        bool qualified;
        EventId event, companion; /* the latter is the other event of a heap profile, or 0 */
        Bytes bytes;
        Pool strings, mappings, functions, locations; /* an item's id is its id in the file */
} Writer;

typedef struct FunctionKey {
        SymbolId symbol;
        StringId file;
} FunctionKey;

typedef struct Labels {
        Pprof__Label items[LABELS_MAX], *pointers[LABELS_MAX];
        size_t n;
} Labels;

/* A message with one row in one of its lists. */
#define EMIT_ROW(writer, list, row)                                                                          \
        emit(writer, &(Pprof__Profile){ PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor), .n_##list = 1, \
                                        .list = (__typeof__(row)[]){ row } })

static void writer_deinit(Writer *writer) {
        array_deinit(&writer->bytes);
        pool_deinit(&writer->strings);
        pool_deinit(&writer->mappings);
        pool_deinit(&writer->functions);
        pool_deinit(&writer->locations);
}

static void emit(Writer *writer, const Pprof__Profile *part) {
        size_t size = pprof__profile__get_packed_size(part);

        array_reserve(&writer->bytes, size);
        writer->bytes.n += pprof__profile__pack(part, (uint8_t *) writer->bytes.items + writer->bytes.n);
}

/* Returns whether the key is new. */
static bool intern(Pool *pool, const void *key, size_t size, uint64_t *ret_id) {
        uint32_t end = pool_end(pool);

        *ret_id = pool_add(pool, key, size);
        return *ret_id == end;
}

static int64_t add_text(Writer *writer, const char *text) {
        uint64_t id;

        if (intern(&writer->strings, text, strlen(text), &id))
                EMIT_ROW(writer, string_table, (char *) text);
        return (int64_t) id;
}

static int64_t add_string(Writer *writer, StringId id) {
        return add_text(writer, profile_string(writer->profile, id));
}

static uint64_t add_mapping(Writer *writer, ModuleId id) {
        const Module *module = profile_module(writer->profile, id);
        Pprof__Mapping mapping = PPROF__MAPPING__INIT;

        if (!intern(&writer->mappings, &id, sizeof(id), &mapping.id))
                return mapping.id;
        mapping.memory_start = mapping.id * MAPPING_BYTES;
        mapping.memory_limit = mapping.memory_start + MAPPING_BYTES;
        mapping.filename = add_string(writer, module->path ?: module->name);
        mapping.build_id = add_string(writer, module->build_id);
        mapping.has_functions = mapping.has_inline_frames = true;
        mapping.has_filenames = mapping.has_line_numbers = !!(writer->profile->detail & DETAIL_LINES);
        EMIT_ROW(writer, mapping, &mapping);
        return mapping.id;
}

static uint64_t add_function(Writer *writer, const Frame *frame) {
        Pprof__Function function = PPROF__FUNCTION__INIT;
        const Symbol *symbol = profile_symbol(writer->profile, frame->symbol);
        StringId name = symbol_name(symbol, writer->qualified);

        if (!intern(&writer->functions, &(FunctionKey){ frame->symbol, frame->file }, sizeof(FunctionKey),
                    &function.id))
                return function.id;
        function.name = function.system_name = name ? add_string(writer, name) : add_text(writer, "[unknown]");
        function.filename = add_string(writer, frame->file);
        function.start_line = symbol->start_line;
        EMIT_ROW(writer, function, &function);
        return function.id;
}

/* The frames are those of one instruction: inlined functions, and last the one that holds them. */
static uint64_t add_location(Writer *writer, const FrameId *frames, size_t n) {
        const Profile *profile = writer->profile;
        Pprof__Location location = PPROF__LOCATION__INIT;

        if (!intern(&writer->locations, frames, n * sizeof(FrameId), &location.id))
                return location.id;

        _cleanup_free_ Pprof__Line *lines = memory_new(Pprof__Line, n);
        _cleanup_free_ Pprof__Line **pointers = memory_new(Pprof__Line *, n);
        for (size_t i = 0; i < n; i++) {
                pprof__line__init(pointers[i] = &lines[i]);
                lines[i].function_id = add_function(writer, profile_frame(profile, frames[i]));
                lines[i].line = profile_frame(profile, frames[i])->line;
        }
        location.n_line = n;
        location.line = pointers;

        ModuleId module = profile_frame_symbol(profile, frames[n - 1])->module;
        uint64_t offset = profile_frame(profile, frames[n - 1])->offset;
        location.mapping_id = add_mapping(writer, module);
        if (profile_module(profile, module)->kind == MODULE_NATIVE && offset > 0 && offset < MAPPING_BYTES)
                location.address = location.mapping_id * MAPPING_BYTES + offset;
        EMIT_ROW(writer, location, &location);
        return location.id;
}

static void add_label(Writer *writer, Labels *labels, const char *key, const char *text) {
        Pprof__Label *label = &labels->items[labels->n];

        if (!*text)
                return;
        pprof__label__init(labels->pointers[labels->n++] = label);
        label->key = add_text(writer, key);
        label->str = add_text(writer, text);
}

/* As text: pprof takes a number for a quantity, and Pyroscope passes over it. */
static void add_id_label(Writer *writer, Labels *labels, const char *key, uint32_t id) {
        _cleanup_free_ char *text = string_format("%u", id);

        add_label(writer, labels, key, id ? text : "");
}

static void add_labels(Writer *writer, Labels *labels, const Sample *sample) {
        const Profile *profile = writer->profile;
        const Thread *thread = profile_thread(profile, sample->thread);
        const Process *process = profile_process(profile, thread->process);

        add_label(writer, labels, "host", profile_string(profile, process->host));
        add_label(writer, labels, "process", profile_string(profile, process->name));
        add_label(writer, labels, "name", profile_string(profile, process->started));
        add_label(writer, labels, "script", profile_string(profile, process->script));
        add_id_label(writer, labels, "pid", process->pid);
        add_label(writer, labels, "thread", profile_string(profile, thread->comm));
        add_id_label(writer, labels, "tid", thread->tid);
        add_label(writer, labels, "unit", profile_string(profile, process->unit));
        add_label(writer, labels, "container", profile_string(profile, process->container));
        add_label(writer, labels, "container_name", profile_string(profile, process->container_name));
        add_label(writer, labels, "pod", profile_string(profile, process->pod));
        add_label(writer, labels, "namespace", profile_string(profile, process->pod_namespace));
        add_label(writer, labels, "incomplete", profile_string(profile, sample->cut));
}

static void add_sample(Writer *writer, const Sample *sample) {
        _cleanup_(array_cleanup) ARRAY(uint64_t) locations = {};
        _cleanup_(array_cleanup) CallChain chain = {};
        Pprof__Sample row = PPROF__SAMPLE__INIT;
        int64_t values[3] = { sample->event == writer->event ? (int64_t) sample->count : 0 };
        Labels labels = {};

        call_chain_load(&chain, writer->profile, sample);
        for (size_t first = 0, i = 0; i < chain.n; i++)
                if (i + 1 == chain.n || !profile_frame(writer->profile, chain.items[i])->inlined) {
                        array_push(&locations, add_location(writer, chain.items + first, i + 1 - first));
                        first = i + 1;
                }
        add_labels(writer, &labels, sample);

        row.n_location_id = locations.n;
        row.location_id = locations.items;
        row.n_value = writer->companion ? 3 : 2;
        values[sample->event == writer->event ? row.n_value - 1 : 1] = (int64_t) sample->value;
        row.value = values;
        row.n_label = labels.n;
        row.label = labels.pointers;
        EMIT_ROW(writer, sample, &row);
}

/* Readers take the first mapping for the program. */
static void add_main_mapping(Writer *writer, EventId event) {
        const Profile *profile = writer->profile;
        _cleanup_free_ uint64_t *counts = memory_new(uint64_t, profile_end(profile, ROW_STRING));
        StringId busiest = 0;

        ARRAY_FOREACH(sample, &profile->samples) {
                StringId name = profile_thread_process(profile, sample->thread)->name;

                counts[name] += sample->event == event ? sample->count : 0;
                busiest = counts[name] > counts[busiest] ? name : busiest;
        }
        for (ModuleId id = 1; id < profile_end(profile, ROW_MODULE); id++)
                if (profile_module(profile, id)->name == busiest)
                        add_mapping(writer, id);
}

static Pprof__ValueType value_type(Writer *writer, const char *name, const char *unit) {
        Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;

        type.type = add_text(writer, name);
        type.unit = add_text(writer, unit);
        return type;
}

/* Pyroscope and Parca know a profile by the names that Go gives to its types. */
static const char *type_name(const char *event) {
        static const char *const names[][2] = {
                { PROFILE_DEFAULT_EVENT, "cpu" },  { "task-clock", "cpu" },     { HEAP_ALLOCATED_NAME, "alloc_space" },
                { HEAP_LIVE_NAME, "inuse_space" }, { "memory", "inuse_space" }, { "oom-kill", "inuse_space" },
        };

        for (size_t i = 0; i < ELEMENTSOF(names); i++)
                if (strcmp(event, names[i][0]) == 0)
                        return names[i][1];
        return event;
}

/* Readers show the last type. */
static void add_header(Writer *writer, const Dump *dump) {
        const Event *event = profile_event(dump->profile, dump->event);
        Scale scale = scale_of(dump->profile, dump->event);
        Pprof__ValueType samples = value_type(writer, "samples", "count");
        Pprof__ValueType amount =
                value_type(writer, type_name(scale.event), strcmp(scale.unit, "events") == 0 ? "count" : scale.unit);
        Pprof__ValueType second =
                writer->companion ? value_type(writer, type_name(event_name(dump->profile, writer->companion)), "bytes")
                                  : amount;
        Pprof__Profile header = PPROF__PROFILE__INIT;

        header.n_sample_type = writer->companion ? 3 : 2;
        header.sample_type = (Pprof__ValueType *[]){ &samples, &second, &amount };
        header.period_type = &amount;
        header.period = (int64_t) (scale.is_time && event->frequency ? NS_PER_SEC / event->frequency : event->period ?: 1);
        header.time_nanos = (int64_t) dump->profile->start_ns;
        header.duration_nanos = (int64_t) scale.covered_ns;
        emit(writer, &header);

        ARRAY_FOREACH(notice, dump->warnings)
                if (notice->severity > SEVERITY_NAMES)
                        EMIT_ROW(writer, comment, add_text(writer, notice->message));
}

static int write_gzip(const Bytes *bytes, FILE *file, Error *error) {
        z_stream stream = { .next_in = (Bytef *) bytes->items, .avail_in = (uInt) bytes->n };
        Bytef buffer[16 * KIB];
        int r;

        if (bytes->n > INT32_MAX)
                return error_set(error, EFBIG, "limit", "a pprof profile holds 2 GiB at most: select less");
        if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
                         Z_DEFAULT_STRATEGY) != Z_OK)
                memory_exhausted();
        do {
                stream.next_out = buffer;
                stream.avail_out = sizeof(buffer);
                r = deflate(&stream, Z_FINISH);
                fwrite(buffer, 1, sizeof(buffer) - stream.avail_out, file);
        } while (r == Z_OK);
        deflateEnd(&stream);
        return 0;
}

int format_write_pprof(const Dump *dump, FILE *file, Error *error) {
        _cleanup_(writer_deinit) Writer writer = { dump->profile, dump->qualified, dump->event };

        for (EventId id = 1; event_is_heap(dump->profile, dump->event) && id < profile_end(dump->profile, ROW_EVENT);
             id++)
                if (id != dump->event && event_is_heap(dump->profile, id))
                        writer.companion = id;
        EMIT_ROW(&writer, string_table, (char *) "");
        add_header(&writer, dump);
        add_main_mapping(&writer, dump->event);
        ARRAY_FOREACH(sample, &dump->profile->samples)
                if (sample->event == dump->event || sample->event == writer.companion)
                        add_sample(&writer, sample);
        return write_gzip(&writer.bytes, file, error);
}
