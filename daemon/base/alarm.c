#include "daemon/base/alarm.h"

#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

static int on_time(sd_event_source *source, uint64_t time_usec, void *userdata) {
        const Alarm *alarm = userdata;

        alarm->ring(alarm->userdata);
        return 0;
}

void alarm_init(Alarm *alarm, sd_event *event, void (*ring)(void *userdata), void *userdata) {
        *alarm = (Alarm){ .ring = ring, .userdata = userdata };
        if (sd_event_add_time(event, &alarm->source, CLOCK_MONOTONIC, 0, 1, on_time, alarm) < 0)
                memory_exhausted();
        alarm_clear(alarm);
}

void alarm_deinit(Alarm *alarm) {
        alarm->source = sd_event_source_disable_unref(alarm->source);
}

void alarm_set(Alarm *alarm, uint64_t time_ns, uint64_t slack_ns) {
        sd_event_source_set_time(alarm->source, time_ns / NS_PER_USEC);
        sd_event_source_set_time_accuracy(alarm->source, MAX(slack_ns / NS_PER_USEC, UINT64_C(1)));
        sd_event_source_set_enabled(alarm->source, SD_EVENT_ONESHOT);
}

void alarm_set_after(Alarm *alarm, uint64_t delay_ns) {
        alarm_set(alarm, clock_now_ns(CLOCK_MONOTONIC) + delay_ns, delay_ns / 10);
}

void alarm_clear(Alarm *alarm) {
        sd_event_source_set_enabled(alarm->source, SD_EVENT_OFF);
}

bool alarm_is_set(const Alarm *alarm) {
        return sd_event_source_get_enabled(alarm->source, NULL) > 0;
}
