#include "daemon/broker/place.h"

#include "daemon/broker/state.h"
#include "daemon/channel/cursor.h"
#include "proto/base/radix-sort.h"

/* For names, in a batch. No batch starts while as many are on their way, as stacks queue behind them. */
#define REQUESTS_MAX 1024
/* An interpreted program can make up names without end. Past this, it gets no new ones. */
#define NAMES_MAX_BYTES (32 * MIB)
/* While new code turns up, its perf map is read this often, so that it is read before the process has gone. */
#define PERF_MAP_STALE_NS (500 * NS_PER_MSEC)
/* A little longer than a slice of history, which has all places named. */
#define BATCH_NS (11 * NS_PER_SEC)
#define FRAME_MAX_BYTES (2 * sizeof(uint32_t) + 3 * (size_t) NAME_MAX_BYTES)

typedef struct Unnamed {
        uint64_t value;
        PlaceId id;
} Unnamed;

void places_init(Places *places) {
        *places = (Places){};
        array_push(&places->places, (Place){});
}

void places_deinit(Resolver *resolver) {
        Places *places = &resolver->places;

        places_forget_child(resolver);
        array_deinit(&places->places);
        array_deinit(&places->free_ids);
        array_deinit(&places->requests);
        array_deinit(&places->by_names);
        index_deinit(&places->by_key);
        pool_deinit(&places->names);
}

/* Until it is ready, its debug file may be yet to come, with unwind tables. */
static bool file_is_urgent(const File *file) {
        return file->stage != STAGE_READY || !file_is_installed(file) || file_is_fresh(file);
}

static void place_set_level(Places *places, PlaceId id, NameLevel level) {
        Place *all = places->places.items, *place = &all[id];

        if (place->level < LEVEL_MAX) {
                *(place->previous ? &all[place->previous].next : &place->file->names.first[place->level]) = place->next;
                all[place->next].previous = place->previous;
                places->n_at_level[place->level]--;
        }
        place->level = level;
        if (level < LEVEL_MAX) {
                place->previous = 0;
                place->next = EXCHANGE(place->file->names.first[level], id);
                all[place->next].previous = id;
                places->n_at_level[level]++;
                places->any_urgent |= level == LEVEL_NONE && file_is_urgent(place->file);
        }
}

static uint32_t place_hash(const Place *place) {
        uint64_t key[] = { place->value, (uint64_t) (place->uid + place->caller) << 32 | place->file->id };

        return (uint32_t) hash_bytes(key, sizeof(key));
}

/* With &, as for && gcc joins neighbouring fields in memory, and stalls on reading them back. */
static bool places_are_same(const Place *a, const Place *b) {
        return (a->value == b->value) & (a->file == b->file) & (a->uid == b->uid) & (a->caller == b->caller) &
               (a->kind == b->kind) & (a->inferred == b->inferred);
}

PlaceId place_get(File *file, FrameKind kind, uint64_t value, uid_t uid, bool inferred, PlaceId caller) {
        Place place = {
                file, value, uid, caller, .n_references = 1, .kind = kind, .inferred = inferred, .level = LEVEL_MAX
        };
        Places *places = &file->resolver->places;
        uint32_t hash = place_hash(&place);
        PlaceId id = index_find(&places->by_key, hash, known, places_are_same(&places->places.items[known], &place));

        if (id) {
                places->places.items[id].n_references++;
                return id;
        }

        if (places->free_ids.n == 0) {
                array_push(&places->free_ids, (PlaceId) places->places.n);
                array_push(&places->places, (Place){});
        }
        id = places->free_ids.items[--places->free_ids.n];
        places->places.items[id] = place;
        index_add(&places->by_key, hash, id);
        file_ref(file);
        if (caller)
                place_ref(file->resolver, caller);
        file->names.n_places++;
        if (kind != FRAME_INTERPRETED)
                place_set_level(places, id, LEVEL_NONE);

        if (kind == FRAME_GENERATED && clock_now_ns(CLOCK_MONOTONIC) - file->checked_ns > PERF_MAP_STALE_NS)
                file_probe(file);
        return id;
}

static size_t names_compose(char *answer, FrameText text, Reason unnamed, bool inlined, const char *placeholder) {
        NameAnswer header = { .extent = {}, .unnamed = unnamed, .n_frames = 1, .inlined = inlined };
        const char *strings[] = { text.name, text.qualified, text.file };

        memcpy(header.placeholder, placeholder, strnlen(placeholder, PLACEHOLDER_BYTES - 1));
        char *end = mempcpy(answer, &header, sizeof(header));
        end = mempcpy(end, &text.line, sizeof(text.line));
        end = mempcpy(end, &text.start_line, sizeof(text.start_line));
        for (size_t i = 0; i < ELEMENTSOF(strings); i++) {
                end = mempcpy(end, strings[i], strnlen(strings[i], NAME_MAX_BYTES - 1));
                *end++ = '\0';
        }
        return (size_t) (end - answer);
}

/* The names are its key, so the processes that run one script share its places, and the child is never asked. */
PlaceId place_get_interpreted(Resolver *resolver, FrameText text, Reason unnamed, bool inlined, bool inferred,
                              const char *placeholder) {
        char answer[sizeof(NameAnswer) + FRAME_MAX_BYTES];
        Places *places = &resolver->places;
        size_t size = names_compose(answer, text, unnamed, inlined, placeholder);

        if (places->names.size_bytes > NAMES_MAX_BYTES && !pool_find(&places->names, answer, size))
                size = names_compose(answer, (FrameText){ "", "", "" }, REASON_TOO_MANY_NAMES, inlined, placeholder);

        uint32_t names = pool_add(&places->names, answer, size);
        PlaceId id = *array_reach(&places->by_names, names);
        Place *known = &places->places.items[id];

        if (known->file && known->names == names && known->kind == FRAME_INTERPRETED && known->inferred == inferred)
                known->n_references++;
        else {
                _cleanup_(file_unrefp) File *nowhere = file_get_missing(resolver, 0, REASON_NO_MAPPING);

                id = places->by_names.items[names] = place_get(nowhere, FRAME_INTERPRETED, names, 0, inferred, 0);
        }
        pool_unref(&places->names, EXCHANGE(places->places.items[id].names, names));
        return id;
}

void place_ref(Resolver *resolver, PlaceId place) {
        resolver->places.places.items[place].n_references++;
}

void place_unref(Resolver *resolver, PlaceId id) {
        Places *places = &resolver->places;
        Place *place = &places->places.items[id];

        if (--place->n_references > 0)
                return;

        place_set_level(places, id, LEVEL_MAX);
        index_remove(&places->by_key, place_hash(place), id);
        pool_unref(&places->names, place->names);
        array_push(&places->free_ids, id);
        place->file->names.n_places--;
        file_unref(TAKE_PTR(place->file));
        if (place->caller)
                place_unref(resolver, place->caller);
}

bool names_parse(const void *answer, size_t size, FrameText ret_frames[NAME_FRAMES_MAX]) {
        const NameAnswer *header = answer;
        Cursor text = cursor_at(cursor_make(answer, size), sizeof(*header));

        if (text.failed || header->n_frames < 1 || header->n_frames > NAME_FRAMES_MAX ||
            header->unnamed >= REASON_MAX || text.left > header->n_frames * FRAME_MAX_BYTES)
                return false;

        for (size_t i = 0; i < header->n_frames; i++) {
                ret_frames[i].line = (uint32_t) cursor_unsigned(&text, sizeof(uint32_t));
                ret_frames[i].start_line = (uint32_t) cursor_unsigned(&text, sizeof(uint32_t));
                ret_frames[i].name = cursor_string(&text);
                ret_frames[i].qualified = cursor_string(&text);
                ret_frames[i].file = cursor_string(&text);
        }
        return !text.failed;
}

/* The highest level that has nothing to add to this one. */
static NameLevel place_level_reached(const Place *place, NameLevel level) {
        const File *file = place->file;

        if (place->caller)
                return level;
        if (place->kind != FRAME_NATIVE || !file->description || !file->description->has_lines)
                return LEVEL_LINES;
        return level == LEVEL_SYMBOL && !file_shows_dwarf(file, place->uid) ? LEVEL_INLINES : level;
}

static void place_request_name(Resolver *resolver, PlaceId id, NameLevel level) {
        Places *places = &resolver->places;
        Place *place = &places->places.items[id];
        NameCommand command = {
                .value = place->value,
                .file = place->file->id,
                .kind = place->kind,
                .level = level,
                .use_debug = file_shows_debug(place->file, place->uid),
                .use_dwarf = file_shows_dwarf(place->file, place->uid),
        };
        NameLevel reached = place_level_reached(place, level);

        if (place->caller && level >= LEVEL_INLINES) {
                const Place *caller = &places->places.items[place->caller];

                if (!file_prepare(caller->file))
                        reached = LEVEL_SYMBOL;
                command.caller_file = file_shows_dwarf(caller->file, place->uid) ? caller->file->id : 0;
                command.caller_offset = caller->value;
        }
        place->n_references++;
        place->file->names.n_asked++;
        place_set_level(places, id, LEVEL_MAX);
        array_push(&places->requests, (NameRequest){ id, place->file->names.generation, reached });
        supervisor_call(resolver, COMMAND_NAME, &command, sizeof(command));
}

/* By address, as the child then finds most of what it reads in its caches. */
void places_name_file(File *file, NameLevel level, size_t requests_max) {
        _cleanup_(array_cleanup) ARRAY(Unnamed) unnamed = {};
        Places *places = &file->resolver->places;
        bool is_unreadable = file->failure || file->stage == STAGE_CLOSED;

        for (NameLevel lower = LEVEL_NONE; lower < level && queue_length(&places->requests) < requests_max; lower++)
                for (PlaceId id = file->names.first[lower]; id && (is_unreadable || unnamed.n < requests_max);
                     id = places->places.items[id].next)
                        array_push(&unnamed, (Unnamed){ places->places.items[id].value, id });
        array_radix_sort(&unnamed, value);

        ARRAY_FOREACH(place, &unnamed)
                if (is_unreadable)
                        place_set_level(places, place->id, LEVEL_LINES);
                else
                        place_request_name(file->resolver, place->id, level);
}

static bool file_lacks_names(const File *file, NameLevel level) {
        for (NameLevel lower = LEVEL_NONE; lower < level; lower++)
                if (file->names.first[lower])
                        return true;
        return false;
}

static bool places_lack_names(const Places *places, NameLevel level) {
        for (NameLevel lower = LEVEL_NONE; lower < level; lower++)
                if (places->n_at_level[lower] > 0)
                        return true;
        return false;
}

/* File by file, so that the child can drop one's tables before it loads the next one's. True if any are left. */
static bool files_name(Resolver *resolver, NameLevel level, bool urgent_only) {
        bool any_left = false;

        TABLE_FOREACH(File *, file, &resolver->files.by_id)
                if (file_lacks_names(*file, level) && (!urgent_only || file_is_urgent(*file))) {
                        if (file_prepare(*file))
                                places_name_file(*file, level, REQUESTS_MAX);
                        any_left |= file_lacks_names(*file, level);
                }
        return any_left;
}

void places_name(Resolver *resolver, NameLevel level) {
        if (places_lack_names(&resolver->places, level))
                files_name(resolver, level, false);
}

void places_name_due(Resolver *resolver) {
        Places *places = &resolver->places;
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        if (!places_lack_names(places, LEVEL_SYMBOL))
                places->named_ns = now_ns;
        if (now_ns > places->named_ns + BATCH_NS)
                places_name(resolver, LEVEL_SYMBOL);
        else if (EXCHANGE(places->any_urgent, false) && files_name(resolver, LEVEL_SYMBOL, true))
                places->any_urgent = true;
}

bool places_are_named(const Places *places, NameLevel level) {
        return queue_length(&places->requests) == 0 && !places_lack_names(places, level);
}

void places_rename(File *file) {
        file->names.generation++;
        file->names.has_unnamed = false;
        for (NameLevel level = LEVEL_SYMBOL; level < LEVEL_MAX; level++)
                while (file->names.first[level])
                        place_set_level(&file->resolver->places, file->names.first[level], LEVEL_NONE);
}

int places_on_answer(Resolver *resolver, const Packet *packet) {
        Places *places = &resolver->places;
        const NameAnswer *answer = packet->body;
        FrameText frames[NAME_FRAMES_MAX];

        if (queue_length(&places->requests) == 0 || !names_parse(packet->body, packet->size, frames))
                return -EBADMSG;

        NameRequest request = queue_pop(&places->requests);
        Place *place = &places->places.items[request.place];
        const NameAnswer *old = pool_get(&places->names, place->names);

        /* A name that was right stays so, whatever has since become of the file. */
        if (!answer->unnamed || !place->names || old->unnamed == REASON_NOT_IN_PERF_MAP ||
            (old->unnamed && answer->unnamed == REASON_NO_SYMBOLS)) {
                pool_unref(&places->names,
                           EXCHANGE(place->names, pool_add(&places->names, packet->body, packet->size)));
                place->file->names.has_unnamed |= answer->unnamed != REASON_NONE;
        }

        if (answer->again == AGAIN_WITH_SPLIT_FILE) {
                file_find_split(place->file);
                if (place->caller)
                        file_find_split(places->places.items[place->caller].file);
        }
        place_set_level(places, request.place,
                        request.generation != place->file->names.generation ? LEVEL_NONE
                        : answer->again                                     ? LEVEL_SYMBOL
                                                                            : request.level);
        file_note_answer(place->file);
        place_unref(resolver, request.place);
        return 0;
}

void places_forget_child(Resolver *resolver) {
        Places *places = &resolver->places;

        while (queue_length(&places->requests) > 0) {
                PlaceId id = queue_pop(&places->requests).place;

                place_set_level(places, id, LEVEL_NONE);
                file_note_answer(places->places.items[id].file);
                place_unref(resolver, id);
        }
}
