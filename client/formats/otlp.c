#include "client/formats/otlp.h"

#include <inttypes.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client/analysis/call-tree.h"
#include "client/formats/otlp.pb-c.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

typedef enum DictionaryTable {
        MAPPINGS,
        LOCATIONS,
        FUNCTIONS,
        LINKS,
        STRINGS,
        ATTRIBUTES,
        STACKS,
        DICTIONARY_TABLES,
} DictionaryTable;

/* The samples of one process. Messages that are packed one after another read as one, with their lists joined. */
typedef struct Resource {
        const Process *process;
        Bytes profile;
        Cost cost;
} Resource;

typedef struct Encoder {
        const Profile *profile;
        Pool tables[DICTIONARY_TABLES]; /* packed rows. A blank one packs to nothing, and so is row 0, as it must be */
        Pool chains;                    /* the frames of a location → its position in `locations` + 1 */
        ARRAY(int32_t) locations;
        ARRAY(Resource) resources;
        Table positions; /* ProcessId → position in `resources` + 1 */
} Encoder;

/* A message with these fields. */
#define MESSAGE(type, name, ...) ((Otlp__##type){ PROTOBUF_C_MESSAGE_INIT(&otlp__##name##__descriptor), __VA_ARGS__ })
#define TEXT_VALUE(words) MESSAGE(Value, value, .kind_case = OTLP__VALUE__KIND_TEXT, .text = (char *) (words))

static void encoder_deinit(Encoder *encoder) {
        for (DictionaryTable table = 0; table < DICTIONARY_TABLES; table++)
                pool_deinit(&encoder->tables[table]);
        ARRAY_FOREACH(resource, &encoder->resources)
                array_deinit(&resource->profile);
        pool_deinit(&encoder->chains);
        array_deinit(&encoder->locations);
        array_deinit(&encoder->resources);
        table_deinit(&encoder->positions);
}

static void pack(Bytes *bytes, const void *message) {
        array_reserve(bytes, protobuf_c_message_get_packed_size(message));
        bytes->n += protobuf_c_message_pack(message, (uint8_t *) bytes->items + bytes->n);
}

static int32_t add_row(Encoder *encoder, DictionaryTable table, const void *message) {
        _cleanup_(array_cleanup) Bytes row = {};

        pack(&row, message);
        return (int32_t) pool_add(&encoder->tables[table], row.items, row.n);
}

static int32_t add_text(Encoder *encoder, const char *text) {
        return (int32_t) pool_add_text(&encoder->tables[STRINGS], text);
}

static int32_t add_string(Encoder *encoder, StringId id) {
        return add_text(encoder, profile_string(encoder->profile, id));
}

/* 0 for an empty text. */
static int32_t add_attribute(Encoder *encoder, const char *key, const char *text) {
        return *text ? add_row(encoder, ATTRIBUTES,
                               &MESSAGE(Attribute, attribute, add_text(encoder, key), &TEXT_VALUE(text)))
                     : 0;
}

/* The frames are those of one instruction: inlined functions, and last the one that holds them. */
static int32_t add_location(Encoder *encoder, const FrameId *frames, size_t n) {
        uint32_t known = pool_add(&encoder->chains, frames, n * sizeof(FrameId));
        const Profile *profile = encoder->profile;

        if (known <= encoder->locations.n)
                return encoder->locations.items[known - 1];

        _cleanup_free_ Otlp__Line *lines = memory_new(Otlp__Line, n);
        _cleanup_free_ Otlp__Line **pointers = memory_new(Otlp__Line *, n);
        for (size_t i = 0; i < n; i++) {
                const Frame *frame = profile_frame(profile, frames[i]);
                const char *name = profile_frame_qualified(profile, frames[i]);
                Otlp__Function function = MESSAGE(Function, function, add_text(encoder, *name ? name : "[unknown]"));

                function.filename_index = add_string(encoder, frame->file);
                lines[i] = MESSAGE(Line, line, add_row(encoder, FUNCTIONS, &function), frame->line);
                pointers[i] = &lines[i];
        }

        /* The conventions have a type of frame for each language, which a profile does not record. */
        const Module *module = profile_module(profile, profile_frame_symbol(profile, frames[n - 1])->module);
        const char *kind = module->kind == MODULE_KERNEL ? "kernel" : module->kind == MODULE_NATIVE ? "native" : "";
        int32_t type = add_attribute(encoder, "profile.frame.type", kind);
        int32_t build =
                add_attribute(encoder, "process.executable.build_id.gnu", profile_string(profile, module->build_id));
        int32_t mapping =
                add_row(encoder, MAPPINGS,
                        &MESSAGE(Mapping, mapping, add_string(encoder, module->path ?: module->name), !!build, &build));

        array_push(&encoder->locations,
                   add_row(encoder, LOCATIONS, &MESSAGE(Location, location, mapping, n, pointers, !!type, &type)));
        return encoder->locations.items[known - 1];
}

static int32_t add_stack(Encoder *encoder, const Sample *sample) {
        _cleanup_(array_cleanup) ARRAY(int32_t) locations = {};
        _cleanup_(array_cleanup) CallChain chain = {};

        call_chain_load(&chain, encoder->profile, sample);
        for (size_t first = 0, i = 0; i < chain.n; i++)
                if (i + 1 == chain.n || !profile_frame(encoder->profile, chain.items[i])->inlined) {
                        array_push(&locations, add_location(encoder, chain.items + first, i + 1 - first));
                        first = i + 1;
                }
        return add_row(encoder, STACKS, &MESSAGE(Stack, stack, locations.n, locations.items));
}

static void add_sample(Encoder *encoder, const Sample *sample) {
        const Profile *profile = encoder->profile;
        const Thread *thread = profile_thread(profile, sample->thread);
        Resource *resource = array_find_or_push(&encoder->resources, &encoder->positions, &thread->process,
                                                (Resource){ profile_process(profile, thread->process) });
        int32_t attributes[2];
        size_t n = 0;

        if (thread->comm)
                attributes[n++] = add_attribute(encoder, "thread.name", profile_string(profile, thread->comm));
        if (sample->cut)
                attributes[n++] = add_attribute(encoder, "cpuprof.incomplete", profile_string(profile, sample->cut));

        Otlp__Sample row = MESSAGE(Sample, sample, add_stack(encoder, sample), n, attributes, 1,
                                   &(int64_t){ (int64_t) sample->count });
        pack(&resource->profile, &MESSAGE(Profile, profile, .n_samples = 1, .samples = &(Otlp__Sample *){ &row }));
        cost_add(&resource->cost, sample);
}

/* Samples are counted, and the period says what one is worth: receivers know a CPU profile by that shape. The ID
 * depends only on the content, so a request that is sent again has the same. */
static void resource_add_header(Encoder *encoder, Resource *resource) {
        const Profile *profile = encoder->profile;
        _cleanup_free_ char *identity = string_format("%s %" PRIu64 " %td", profile_string(profile, profile->host),
                                                      profile->start_ns, resource - encoder->resources.items);
        XXH128_hash_t id = XXH3_128bits_withSeed(identity, strlen(identity),
                                                 XXH3_64bits(resource->profile.items, resource->profile.n));
        Otlp__ValueType samples =
                MESSAGE(ValueType, value_type, add_text(encoder, "samples"), add_text(encoder, "count"));
        Otlp__ValueType cpu =
                MESSAGE(ValueType, value_type, add_text(encoder, "cpu"), add_text(encoder, "nanoseconds"));

        pack(&resource->profile, &MESSAGE(Profile, profile, &samples, .time_unix_nano = profile->start_ns,
                                          .duration_nano = profile->end_ns - profile->start_ns, .period_type = &cpu,
                                          .period = (int64_t) (resource->cost.value / (resource->cost.samples ?: 1)),
                                          .profile_id = { sizeof(id), (uint8_t *) &id }));
}

typedef struct Attributes {
        Pool keys;
        ARRAY(Otlp__Value) values; /* by key, less 1 */
} Attributes;

static void attributes_deinit(Attributes *attributes) {
        pool_deinit(&attributes->keys);
        array_deinit(&attributes->values);
}

/* The first value of a key stays. */
static void attributes_add(Attributes *attributes, const char *key, size_t key_length, Otlp__Value value) {
        if (pool_add(&attributes->keys, key, key_length) > attributes->values.n)
                array_push(&attributes->values, value);
}

static void attributes_add_text(Attributes *attributes, const char *key, const char *text) {
        if (*text)
                attributes_add(attributes, key, strlen(key), TEXT_VALUE(text));
}

/* A container's name, or a system service's, or else the program's. */
static char *service_name(const Profile *profile, const Process *process) {
        const char *unit = profile_string(profile, process->unit);

        if (!process->container_name && text_ends_with(unit, ".service") && !text_after(unit, "user@"))
                return memory_copy(unit, strlen(unit) - strlen(".service"));
        if (process->kernel_thread)
                return string_copy("kernel");
        return string_copy(profile_string(profile, process->container_name ?: process_label(process)));
}

static void pack_resource(const Profile *profile, const Resource *resource, const Words *labels, Bytes *request) {
        const Process *process = resource->process;
        const struct {
                const char *key;
                StringId text;
        } texts[] = {
                { "host.name", profile->host },
                { "process.executable.name", process->name },
                { "process.executable.path", process->executable },
                { "process.command_line", process->cmdline },
                { "process.title", process->title },
                { "process.linux.cgroup", process->cgroup },
                { "container.id", process->container },
                { "container.name", process->container_name },
                { "k8s.pod.name", process->pod },
                { "k8s.namespace.name", process->pod_namespace },
                { "systemd.unit", process->unit },
        };
        _cleanup_free_ char *service = service_name(profile, process);
        _cleanup_(attributes_deinit) Attributes attributes = {};

        ARRAY_FOREACH(label, labels)
                attributes_add(&attributes, *label, strcspn(*label, "="), TEXT_VALUE(strchr(*label, '=') + 1));
        attributes_add_text(&attributes, "service.name", *service ? service : "unknown_service");
        attributes_add_text(&attributes, "os.type", "linux");
        for (size_t i = 0; i < ELEMENTSOF(texts); i++)
                attributes_add_text(&attributes, texts[i].key, profile_string(profile, texts[i].text));
        if (process->pid)
                attributes_add(&attributes, "process.pid", strlen("process.pid"),
                               MESSAGE(Value, value, .kind_case = OTLP__VALUE__KIND_NUMBER, .number = process->pid));

        _cleanup_free_ Otlp__KeyValue *pairs = memory_new(Otlp__KeyValue, attributes.values.n);
        _cleanup_free_ Otlp__KeyValue **pointers = memory_new(Otlp__KeyValue *, attributes.values.n);
        for (uint32_t i = 0; i < attributes.values.n; i++) {
                pairs[i] = MESSAGE(KeyValue, key_value, (char *) pool_get(&attributes.keys, i + 1),
                                   &attributes.values.items[i]);
                pointers[i] = &pairs[i];
        }

        ProtobufCBinaryData packed = { resource->profile.n, (uint8_t *) resource->profile.items };
        Otlp__Scope scope = MESSAGE(Scope, scope, (char *) "cpuprof", (char *) CPUPROF_VERSION);
        Otlp__ScopeProfiles scoped = MESSAGE(ScopeProfiles, scope_profiles, &scope, 1, &packed);
        Otlp__Resource about = MESSAGE(Resource, resource, attributes.values.n, pointers);
        Otlp__ResourceProfiles whole =
                MESSAGE(ResourceProfiles, resource_profiles, &about, 1, &(Otlp__ScopeProfiles *){ &scoped });
        pack(request, &MESSAGE(Request, request, 1, &(Otlp__ResourceProfiles *){ &whole }));
}

static void pack_dictionary(const Encoder *encoder, Bytes *request) {
        ProtobufCBinaryData *rows[DICTIONARY_TABLES];
        size_t n[DICTIONARY_TABLES];

        for (DictionaryTable table = 0; table < DICTIONARY_TABLES; table++) {
                const Pool *pool = &encoder->tables[table];

                n[table] = pool_end(pool);
                rows[table] = memory_new(ProtobufCBinaryData, n[table]);
                for (uint32_t id = 0; id < n[table]; id++)
                        rows[table][id] = (ProtobufCBinaryData){ pool_size(pool, id), (uint8_t *) pool_get(pool, id) };
        }

        Otlp__Dictionary dictionary =
                MESSAGE(Dictionary, dictionary, n[MAPPINGS], rows[MAPPINGS], n[LOCATIONS], rows[LOCATIONS],
                        n[FUNCTIONS], rows[FUNCTIONS], n[LINKS], rows[LINKS], n[STRINGS], rows[STRINGS], n[ATTRIBUTES],
                        rows[ATTRIBUTES], n[STACKS], rows[STACKS]);
        pack(request, &MESSAGE(Request, request, .dictionary = &dictionary));
        for (DictionaryTable table = 0; table < DICTIONARY_TABLES; table++)
                free(rows[table]);
}

void otlp_encode(const Profile *profile, const Words *labels, Bytes *request) {
        _cleanup_(encoder_deinit) Encoder encoder = { profile, .positions = TABLE_INIT(ProcessId, uint32_t) };

        ARRAY_FOREACH(sample, &profile->samples)
                add_sample(&encoder, sample);
        ARRAY_FOREACH(resource, &encoder.resources) {
                resource_add_header(&encoder, resource);
                pack_resource(profile, resource, labels, request);
        }
        pack_dictionary(&encoder, request);
}

char *otlp_read_response(const Bytes *response, int64_t *ret_n_rejected) {
        Otlp__Response *parsed = otlp__response__unpack(NULL, response->n, (const uint8_t *) response->items);
        const Otlp__PartialSuccess *partial = parsed ? parsed->partial_success : NULL;
        char *message = partial && (partial->rejected_profiles || *partial->error_message)
                                ? string_copy(partial->error_message)
                                : NULL;

        *ret_n_rejected = partial ? partial->rejected_profiles : 0;
        if (parsed)
                otlp__response__free_unpacked(parsed, NULL);
        return message;
}
