/* What several commands need from the daemon's answer to `status`. */
#pragma once

#include "proto/model/profile.h"
#include "proto/wire/message.h"

/* Whether the caller may see every process. Without an answer, that is `fallback`. */
static inline bool status_sees_all(const msgpack_object *status, bool fallback) {
        return value_bool(value_get(status, "sees_all"), fallback);
}

/* The samples that the window has lost to this cause, or with LOSS_MAX to any. */
static inline uint64_t status_lost(const msgpack_object *status, Loss cause) {
        uint64_t n = 0;

        for (Loss loss = 0; loss < LOSS_MAX; loss++)
                if (cause == loss || cause == LOSS_MAX)
                        n += value_uint(value_get(value_get(value_get(status, "window"), "lost"), loss_name(loss)), 0);
        return n;
}
