/* A callback on the event loop, at a time or as soon as others have had their turn. sd-event's deferred sources would
 * not do for the latter: one that stays enabled runs ahead of all input of its priority. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

#define ALARM_NOW 0

/* All zeroes can be given to alarm_deinit(). */
typedef struct Alarm {
        sd_event_source *source;
        void (*ring)(void *userdata);
        void *userdata;
} Alarm;

/* It starts unset, and must not move. */
void alarm_init(Alarm *alarm, sd_event *event, void (*ring)(void *userdata), void *userdata);
void alarm_deinit(Alarm *alarm);

/* Rings once, at this time of CLOCK_MONOTONIC or up to `slack_ns` later. Replaces the time that was set. */
void alarm_set(Alarm *alarm, uint64_t time_ns, uint64_t slack_ns);
void alarm_set_after(Alarm *alarm, uint64_t delay_ns);
void alarm_clear(Alarm *alarm);
bool alarm_is_set(const Alarm *alarm);
