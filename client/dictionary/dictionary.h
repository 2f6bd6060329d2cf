/* What kernel functions do, in plain words. data/descriptions.json is built into the program, and the user's own file
 * is laid over it. Descriptions are valid UTF-8, but may hold control characters. */
#pragma once

#include "client/dictionary/category.h"
#include "proto/base/error.h"
#include "proto/model/profile.h"

#define DICTIONARY_MAX_BYTES (8 * MIB)
#define DICTIONARY_KEY_MAX_BYTES 512

typedef struct DictionaryEntry {
        const char *name;
        const char *description; /* "" where nobody has written one yet */
        Category category;
        bool is_users;
} DictionaryEntry;

typedef struct Dictionary {
        Pool names, descriptions;
        ARRAY(DictionaryEntry) entries; /* by the name's id, less 1 */
} Dictionary;

/* The shipped entries alone. */
Dictionary *dictionary_new(void);
/* With the user's file too. A file that cannot be used is left out, and `problem` says why, with the code
 * "bad-dictionary". It may also be a mere warning, or have the message "". */
Dictionary *dictionary_load(Error *problem);
/* The same, with the problem logged. */
Dictionary *dictionary_load_and_warn(Error *problem);
void dictionary_free(Dictionary *dictionary);
DEFINE_CLEANUP(Dictionary *, dictionary_free)

/* $CPUPROF_DICTIONARY, or cpuprof/descriptions.json in the user's configuration folder. NULL with no home. */
char *dictionary_user_path(void);

/* The name without the compiler's suffix; every wrapper of a system call is __x64_sys_NAME, on any architecture. */
const char *dictionary_key(const char *symbol, char buffer[static DICTIONARY_KEY_MAX_BYTES]);
/* NULL if there is no entry. */
const DictionaryEntry *dictionary_find(const Dictionary *dictionary, const char *symbol);
/* NULL if there is none. */
const char *dictionary_describe(const Dictionary *dictionary, const char *symbol);
/* Of a kernel function: its entry's, or else a guess from its name. */
Category dictionary_category(const Dictionary *dictionary, const char *symbol);
/* Of a stack's innermost frame: CATEGORY_USER outside the kernel; else its own, or that of the nearest caller with one.
 */
Category dictionary_stack_category(const Dictionary *dictionary, const Profile *profile, Stack stack);
