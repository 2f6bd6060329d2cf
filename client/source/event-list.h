/* The events that -e names. The daemon knows what each name means; here a list is only taken apart. */
#pragma once

#include "client/base/options.h"
#include "proto/model/query.h"
#include "proto/wire/message.h"

/* Not a round number, so as not to fall in step with timers. */
#define RECORDING_FREQUENCY 999

typedef struct EventChoice {
        char *name;
        uint64_t period; /* from "NAME,=PERIOD"; or 0 */
        double scale;    /* from "NAME,SCALE": that many times the usual rate; or 0 */
} EventChoice;

typedef ARRAY(EventChoice) EventList;

void event_list_deinit(EventList *list);
/* A comma separates events, unless it is inside slashes or followed by a number or "=". The braces of a group are
 * dropped, and its modifiers go to each member. */
int event_list_add(EventList *list, const char *text, Error *error);
#define OPTION_EVENTS(type, field) OPTION_FIELD(option_events, EventList, type, field), .repeats = true
OptionParser option_events;
/* Adds the events to the open map, and the rate unless both numbers are 0. Scales apply to the period if there is one,
 * else to the frequency. */
void event_list_encode(const EventList *list, uint64_t frequency, uint64_t period, Packer *params);

/* Makes the query select the samples of these events. */
int event_list_select(const EventList *list, Query *query, Error *error);
