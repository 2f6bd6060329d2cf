/* The names of the containers that are in use. Their runtimes' files are untrusted and may hang, so each container is
 * looked up by a child, one at a time. Samples do not wait: their processes are named when the answer comes. */
#pragma once

#include "daemon/base/alarm.h"
#include "daemon/broker/subprocess.h"
#include "daemon/channel/container.h"
#include "daemon/keep/store.h"

typedef struct ContainerKey {
        char id[CONTAINER_ID_DIGITS + 4];
        uint32_t uid; /* of the user whose own manager runs it, and whose files alone can name it; or 0 */
} ContainerKey;

typedef struct Containers {
        sd_event *event;
        Store *store;
        Table known;  /* ContainerKey → Container */
        Table stalls; /* ContainerKey.uid → Stall */
        ARRAY(ContainerKey) wanted;
        uint64_t budget_ns; /* runs ahead of the clock with each lookup */

        Subprocess lookup;
        ContainerKey current;
        int reply_fd;
        Alarm timeout;
} Containers;

/* It must not move. */
void containers_init(Containers *containers, sd_event *event, Store *store);
void containers_deinit(Containers *containers);

/* The cgroup is in use: looks up its container, if it is in one that has no names yet. */
void containers_note(Containers *containers, const char *cgroup, uint64_t now_ns);
/* Forgets those that have not been noted since then. */
void containers_sweep(Containers *containers, uint64_t since_ns);
/* Sets the process's container names from its cgroup. They hold until the next call of another function. */
void containers_name(const Containers *containers, StoredProcess *process);

static inline bool containers_are_busy(const Containers *containers) {
        return containers->lookup.pid;
}
