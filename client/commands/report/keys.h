/* What a report's rows can be told apart by: the keys of --sort. */
#pragma once

#include "client/dictionary/dictionary.h"

#define SORT_KEYS_MAX 16
#define SORT_KEY_NAMES "comm process pid tid user unit cgroup container dso sym category cpu srcline"

/* What finding a key's value needs. Start with the profile alone; names that are made up here join its strings. */
typedef struct KeyFinder {
        Profile *profile;
        Dictionary *dictionary;
        Table users; /* UID → StringId */
} KeyFinder;

void key_finder_deinit(KeyFinder *finder);

typedef struct SortKey {
        const char *name, *heading;
        /* A number, or a StringId. */
        uint32_t (*find)(KeyFinder *finder, const Sample *sample, FrameId frame);
        bool is_number;
        bool of_frame; /* it needs no sample, and differs along a stack, so a row has children */
        unsigned detail;
} SortKey;

typedef struct SortKeys {
        const SortKey *items[SORT_KEYS_MAX];
        size_t n;
} SortKeys;

/* Appends "comm,dso,sym". A key that is already there is left out. */
int sort_keys_parse(SortKeys *keys, const char *list, Error *error);
bool sort_keys_have_frames(const SortKeys *keys);
unsigned sort_keys_detail(const SortKeys *keys);
