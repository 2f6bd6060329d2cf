/* The ways in which people and programs write a time. times.c works out the day and the zone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "proto/base/error.h"

typedef struct ParsedTime {
        const char *text;
        enum {
                PARSED_INSTANT,
                PARSED_DATE,
                PARSED_TIME_OF_DAY
        } kind;
        uint64_t ns; /* the instant; else the fraction of a second */
        struct tm fields;
        bool has_zone;
        int zone_seconds; /* east of Greenwich */
} ParsedTime;

int parsed_read(const char *text, uint64_t now_ns, ParsedTime *parsed, Error *error);
void parsed_set_day(ParsedTime *parsed, uint64_t time_ns, int days_later);

struct tm local_fields(uint64_t time_ns);
