#include "daemon/collect/containers.h"

#include <sys/socket.h>

#include "daemon/keep/cgroup-path.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/text.h"

#define KNOWN_MAX 4096
#define TRIES_MAX 3
/* One lookup in this time, after a burst. */
#define LOOKUP_INTERVAL_NS (200 * NS_PER_MSEC)
#define LOOKUP_BURST 256
#define TIMEOUT_NS (3 * NS_PER_SEC)
/* It doubles with each stall, as a child that hangs may never end. */
#define BACKOFF_NS (30 * NS_PER_SEC)

typedef struct Container {
        ContainerNames names;
        uint64_t noted_ns;
        unsigned n_tries; /* that found nothing */
        bool is_wanted, is_named;
} Container;

typedef struct Stall {
        uint64_t backoff_ns, retry_at_ns;
} Stall;

static bool key_from_cgroup(const char *cgroup, ContainerKey *ret) {
        char id[CGROUP_NAME_MAX_BYTES];

        if (strspn(cgroup_path_container(cgroup, id), "0123456789abcdef") != CONTAINER_ID_DIGITS)
                return false;

        const char *user = strstr(cgroup, "/user@");
        *ret = (ContainerKey){ .uid = user ? (uint32_t) strtoul(user + strlen("/user@"), NULL, 10) : 0 };
        memcpy(ret->id, id, CONTAINER_ID_DIGITS);
        return true;
}

void containers_name(const Containers *containers, StoredProcess *process) {
        ContainerKey key;
        const Container *container =
                key_from_cgroup(process->cgroup, &key) ? table_get(&containers->known, &key) : NULL;

        process->container_name = container ? container->names.of[CONTAINER_NAME] : "";
        process->pod = container ? container->names.of[CONTAINER_POD] : "";
        process->pod_namespace = container ? container->names.of[CONTAINER_NAMESPACE] : "";
}

static void rename_processes(Containers *containers, const ContainerKey *key) {
        const Pool *pool = &containers->store->items[ITEM_PROCESS];

        for (ProcessRef id = 1; id < pool_end(pool); id++) {
                StoredProcess process = stored_process(containers->store->items, pool_refs(pool, id) ? id : 0);
                ContainerKey its;

                if (strstr(process.cgroup, key->id) && key_from_cgroup(process.cgroup, &its) &&
                    memcmp(&its, key, sizeof(its)) == 0) {
                        containers_name(containers, &process);
                        store_rename_process(containers->store, id, process);
                }
        }
}

static int lookup_start(Containers *containers) {
        const Stall *stall = table_get(&containers->stalls, &containers->current.uid);
        char uid[16], *arguments[] = { "cpuprof-resolver", CONTAINER_OPTION, containers->current.id, uid, NULL };
        int pair[2];

        if (stall && clock_now_ns(CLOCK_MONOTONIC) < stall->retry_at_ns)
                return -EAGAIN;
        if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
                return -errno;

        _cleanup_close_ int child_fd = pair[1], program_fd = subprocess_open_program(NULL, &(Error){});
        containers->reply_fd = pair[0];
        snprintf(uid, sizeof(uid), "%u", containers->current.uid);
        if (program_fd < 0)
                return program_fd;
        return subprocess_start(&containers->lookup, containers->event, arguments, (int[]){ child_fd, program_fd }, 2);
}

/* Takes the answer, if there is one. */
static void lookup_finish(Containers *containers) {
        Container *container = table_get(&containers->known, &containers->current);
        ContainerNames names;
        bool found = containers->reply_fd >= 0 && recv(containers->reply_fd, &names, sizeof(names), 0) == sizeof(names);

        closep(&containers->reply_fd);
        alarm_clear(&containers->timeout);
        container->is_wanted = false;
        for (ContainerField field = 0; found && field < CONTAINER_FIELDS; field++) {
                names.of[field][CONTAINER_NAME_MAX_BYTES - 1] = 0;
                container->is_named |= *names.of[field] != 0;
        }
        if (container->is_named) {
                container->names = names;
                rename_processes(containers, &containers->current);
        }
}

/* The newest goes first: a short-lived container's files are soon gone. */
static void lookup_next(Containers *containers) {
        while (!containers_are_busy(containers) && containers->wanted.n > 0) {
                containers->current = containers->wanted.items[--containers->wanted.n];
                if (lookup_start(containers) < 0)
                        lookup_finish(containers);
                else
                        alarm_set_after(&containers->timeout, TIMEOUT_NS);
        }
}

static void on_exited(void *userdata, const siginfo_t *info) {
        Containers *containers = userdata;

        ((Container *) table_get(&containers->known, &containers->current))->n_tries++;
        lookup_finish(containers);
        lookup_next(containers);
}

static void on_timeout(void *userdata) {
        Containers *containers = userdata;
        Stall *stall = table_put(&containers->stalls, &containers->current.uid);

        log_warning("the files of container %.12s have not opened in time, so it has no name", containers->current.id);
        stall->backoff_ns = 2 * stall->backoff_ns ?: BACKOFF_NS;
        stall->retry_at_ns = clock_now_ns(CLOCK_MONOTONIC) + stall->backoff_ns;
        subprocess_kill(&containers->lookup, 0);
        on_exited(containers, NULL);
}

void containers_note(Containers *containers, const char *cgroup, uint64_t now_ns) {
        ContainerKey key;

        if (!key_from_cgroup(cgroup, &key) ||
            (containers->known.n >= KNOWN_MAX && !table_get(&containers->known, &key)))
                return;

        Container *container = table_put(&containers->known, &key);
        container->noted_ns = now_ns;
        if (container->is_named || container->is_wanted || container->n_tries >= TRIES_MAX ||
            containers->budget_ns > now_ns + LOOKUP_BURST * LOOKUP_INTERVAL_NS)
                return;
        containers->budget_ns = MAX(containers->budget_ns, now_ns) + LOOKUP_INTERVAL_NS;
        container->is_wanted = true;
        array_push(&containers->wanted, key);
        lookup_next(containers);
}

void containers_sweep(Containers *containers, uint64_t since_ns) {
        TABLE_REMOVE_EACH(Container, container, &containers->known,
                          !container->is_wanted && container->noted_ns < since_ns)
                continue;
}

void containers_init(Containers *containers, sd_event *event, Store *store) {
        *containers = (Containers){ event,
                                    store,
                                    TABLE_INIT(ContainerKey, Container),
                                    TABLE_INIT(uint32_t, Stall),
                                    .lookup = { on_exited, containers },
                                    .reply_fd = -1 };
        alarm_init(&containers->timeout, event, on_timeout, containers);
}

void containers_deinit(Containers *containers) {
        subprocess_kill(&containers->lookup, 0);
        alarm_deinit(&containers->timeout);
        closep(&containers->reply_fd);
        table_deinit(&containers->known);
        table_deinit(&containers->stalls);
        array_deinit(&containers->wanted);
}
