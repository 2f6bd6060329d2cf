/* The text of a dictionary: one JSON object from function names to {"description", "category"}. People edit it by hand,
 * so a BOM, CRLF, UTF-16, Windows-1252, comments, a last comma and a bare string for an entry are all taken. */
#pragma once

#include "client/dictionary/category.h"
#include "proto/base/array.h"
#include "proto/base/error.h"

typedef struct ParsedEntry {
        char *name, *description;
        Category category;
} ParsedEntry;

typedef struct ParsedDictionary {
        ARRAY(ParsedEntry) entries;
        Error warning; /* the first category that is not known, and so is ignored; else its message is "" */
} ParsedDictionary;

void parsed_dictionary_deinit(ParsedDictionary *parsed);
/* `parsed` starts as all zeroes, and needs its deinit whether this fails or not. A blank text has no entries. */
int dictionary_parse(const char *bytes, size_t size, ParsedDictionary *parsed, Error *error);

/* Makes `text` with `added` as its last entries. Every byte that was there stays, and so do its line ends. */
int dictionary_append(const char *text, size_t size, const ParsedDictionary *added, Bytes *ret_text, Error *error);
