/* What a report's rows can be told apart by: the keys of --sort. */
#pragma once

#include "client/base/user-names.h"
#include "client/dictionary/dictionary.h"

#define SORT_KEYS_MAX 32
#define SORT_KEY_NAMES                                                                                    \
        "comm process name script title pid tid user unit cgroup container container_name pod namespace " \
        "dso sym category cpu srcline host"

/* What finding a key's value needs. Start with the first four; names that are made up here join its strings. */
typedef struct KeyFinder {
        Profile *profile;
        bool is_local; /* the profile is from this machine */
        bool qualified;
        bool for_people; /* a program and a container go by the names that people know, not by file and ID */
        Dictionary *dictionary;
        UserNames users;
        uint32_t last_uid; /* every frame of a stack asks for the same user */
        StringId last_user;
} KeyFinder;

void key_finder_deinit(KeyFinder *finder);

typedef struct SortKey {
        const char *name, *heading;
        uint32_t (*find)(KeyFinder *finder, const Sample *sample, FrameId frame);
        size_t process_field; /* without `find`: the offset of the value in the Process */
        bool is_number;
        bool of_frame; /* it needs no sample, and differs along a stack, so a row has an inclusive cost */
        unsigned detail;
} SortKey;

typedef struct SortKeys {
        const SortKey *items[SORT_KEYS_MAX];
        size_t n;
        bool have_frames; /* whether any is of a frame */
        unsigned detail;  /* that they need */
} SortKeys;

/* Appends "comm,dso,sym". A key that is already there is left out. */
int sort_keys_parse(SortKeys *keys, const char *list, Error *error);
bool sort_keys_have(const SortKeys *keys, const char *name);
/* A number, or a StringId. */
uint32_t sort_key_find(const SortKey *key, KeyFinder *finder, const Sample *sample, FrameId frame);
