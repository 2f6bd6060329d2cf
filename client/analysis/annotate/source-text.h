/* Source files, each read once and split into lines. */
#pragma once

#include <stdint.h>

#include "proto/base/array.h"

typedef struct SourceText {
        char *path, *text;
        ARRAY(const char *) lines;
} SourceText;

typedef ARRAY(SourceText) SourceTexts;

void source_texts_deinit(SourceTexts *texts);
/* Without its indentation; NULL if there is no such line. Lines count from 1. */
const char *source_texts_line(SourceTexts *texts, const char *path, uint32_t line);
