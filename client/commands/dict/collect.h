/* Finds the kernel functions that this machine runs and the dictionary lacks, and adds them to the user's file. */
#pragma once

#include "client/dictionary/dictionary-parse.h"
#include "client/dictionary/dictionary.h"
#include "client/source/connection.h"

/* Gathers kernel samples for this long, or until Ctrl-C, with a progress bar on stderr. */
int collect_samples(Connection *connection, uint64_t duration_ns, Profile **ret_profile, Error *error);
/* Hottest first, with a category and no description. The caller releases `missing`. */
void collect_missing(const Dictionary *dictionary, const Profile *profile, ParsedDictionary *missing);
/* The file and its folders are made if need be. It is replaced in one step. */
int collect_save(const char *path, const ParsedDictionary *missing, Error *error);
