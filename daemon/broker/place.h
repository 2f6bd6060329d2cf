/* Places, and the names that they have so far. A symbol is asked for as soon as a place is new if its file may soon
 * change or go, and else in a batch, which is cheaper; inlined functions and lines only when a profile wants them. */
#pragma once

#include "daemon/broker/file.h"
#include "proto/base/queue.h"

typedef struct Place {
        File *file;     /* NULL if the ID is free */
        uint64_t value; /* as in NameCommand */
        uid_t uid;      /* users differ in which debug files they may read */
        PlaceId caller; /* only where the name depends on it; it has none itself */
        uint32_t n_references;
        uint32_t names;         /* in Places.names; 0 until it has any */
        PlaceId previous, next; /* in the file's list for its level */
        uint8_t kind, inferred;
        uint8_t level; /* LEVEL_MAX while the child is being asked, or if it never is */
} Place;

typedef struct NameRequest {
        PlaceId place;
        unsigned generation; /* the file's */
        NameLevel level;     /* that the answer is good for */
} NameRequest;

typedef struct Places {
        ARRAY(Place) places; /* by ID */
        ARRAY(PlaceId) free_ids;
        Index by_key;
        Pool names;              /* answers to COMMAND_NAME, checked */
        ARRAY(PlaceId) by_names; /* the interpreted place that last had each */
        size_t n_at_level[LEVEL_MAX];
        QUEUE(NameRequest) requests;
        bool any_urgent;   /* of those that have no name */
        uint64_t named_ns; /* when none was without */
} Places;

/* One frame of a stored answer. */
typedef struct FrameText {
        const char *name, *qualified, *file;
        uint32_t line, start_line;
} FrameText;

void places_init(Places *places);
void places_deinit(Resolver *resolver);

/* Returns a reference. */
PlaceId place_get(File *file, FrameKind kind, uint64_t value, uid_t uid, bool inferred, PlaceId caller);
/* As place_get(), for a frame that is known by its name alone. Without one, `unnamed` tells why. */
PlaceId place_get_interpreted(Resolver *resolver, FrameText text, Reason unnamed, bool inlined, bool inferred,
                              const char *placeholder);
/* Returns false unless all the frames are there. */
bool names_parse(const void *answer, size_t size, FrameText ret_frames[NAME_FRAMES_MAX]);

/* Asks for what places lack of this level, as far as their files are ready. */
void places_name(Resolver *resolver, NameLevel level);
/* Asks for the symbols that cannot wait for a profile. */
void places_name_due(Resolver *resolver);
void places_name_file(File *file, NameLevel level, size_t requests_max);
bool places_are_named(const Places *places, NameLevel level);
/* There may be better names to be had. Until then, the old ones stay. */
void places_rename(File *file);

int places_on_answer(Resolver *resolver, const Packet *packet);
void places_forget_child(Resolver *resolver);
