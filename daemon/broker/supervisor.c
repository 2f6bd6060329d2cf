#include "daemon/broker/supervisor.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "daemon/broker/state.h"
#include "proto/base/log.h"

#define SHARED_BYTES (SHARED_RING_OFFSET + SHARED_RING_BYTES)

/* Limits for one command: on time without running at all, on CPU time, and on the whole time. */
#define ASLEEP_MAX_NS (2 * NS_PER_SEC)
#define COMPUTING_MAX_NS (5 * NS_PER_SEC)
#define WAITING_MAX_NS (20 * NS_PER_SEC)

/* After this many failures in a row, the next start waits, and stacks are lost meanwhile. */
#define FAILURES_MAX 16
#define BACKOFF_NS NS_PER_SEC
#define EXIT_WAIT_MSEC 100

static int supervisor_start(Resolver *resolver) {
        Supervisor *supervisor = &resolver->supervisor;
        int pair[2], r;

        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
                return -errno;

        _cleanup_close_ int theirs = pair[1];
        r = watch_connect(&supervisor->watch, pair[0]);
        if (r < 0)
                return r;

        *supervisor->status = (ChildStatus){};
        int fds[] = { theirs, supervisor->files_receive_fd, supervisor->shared_fd, resolver->reader.child_fd,
                      supervisor->program_fd };
        r = subprocess_start(&supervisor->child, resolver->event, (char *[]){ "cpuprof-resolver", NULL }, fds,
                             ELEMENTSOF(fds));
        if (r < 0) {
                watch_disconnect(&supervisor->watch);
                return r;
        }

        supervisor->n_sent = supervisor->n_handled = 0;
        supervisor_discard_descriptors(resolver);
        return 0;
}

static void supervisor_restart(Resolver *resolver) {
        int r = supervisor_start(resolver);

        if (r < 0) {
                log_errno(r, "cannot start the resolver: %m");
                alarm_set_after(&resolver->supervisor.watch.alarm, BACKOFF_NS);
        }
}

static void supervisor_replace(Resolver *resolver, bool stalled) {
        Supervisor *supervisor = &resolver->supervisor;
        FileId culprit = supervisor->status->file;
        bool in_dwarf = supervisor->status->in_dwarf;

        log_warning("the resolver has %s; starting another", stalled ? "stalled" : "died");
        subprocess_kill(&supervisor->child, 0);
        watch_disconnect(&supervisor->watch);
        supervisor->n_awaited = 0;
        supervisor->n_restarts++;

        files_blame(resolver, culprit, in_dwarf, stalled);
        files_forget_child(resolver);
        places_forget_child(resolver);
        stacks_forget_child(resolver);

        if (++supervisor->n_failures < FAILURES_MAX)
                supervisor_restart(resolver);
        else
                alarm_set_after(&supervisor->watch.alarm, BACKOFF_NS);
}

static void supervisor_on_disconnected(void *userdata) {
        supervisor_replace(userdata, false);
}

static void supervisor_on_exited(void *userdata, const siginfo_t *info) {
        supervisor_replace(userdata, false);
        resolver_on_progress(userdata);
}

static int supervisor_on_packet(void *userdata, const Packet *packet) {
        static const struct {
                int (*handle)(Resolver *, const Packet *);
                size_t min_size;
        } answers[COMMAND_MAX] = {
                [COMMAND_ATTACH] = { files_on_described, sizeof(Description) },
                [COMMAND_DESCRIBE] = { files_on_described, sizeof(Description) },
                [COMMAND_UNWIND] = { stacks_on_answer, sizeof(StackAnswer) },
                [COMMAND_LOCATE] = { stacks_on_answer, sizeof(StackAnswer) },
                [COMMAND_NAME] = { places_on_answer, sizeof(NameAnswer) },
        };
        Resolver *resolver = userdata;

        if (packet->type == COMMAND_CLAIM_MEMORY)
                return stacks_on_claim(resolver, packet);
        if (packet->type >= COMMAND_MAX || !answers[packet->type].handle ||
            packet->size < answers[packet->type].min_size || resolver->supervisor.n_awaited == 0)
                return -EBADMSG;

        resolver->supervisor.n_awaited--;
        if (packet->type == COMMAND_UNWIND)
                resolver->supervisor.n_failures = 0;
        return answers[packet->type].handle(resolver, packet);
}

static bool supervisor_is_busy(const Supervisor *supervisor) {
        return supervisor->n_awaited > 0 || supervisor->status->n_handled < supervisor->n_sent;
}

/* A child that only lacks a CPU, on a machine under load, has not stalled. */
static bool supervisor_has_stalled(Supervisor *supervisor) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
        uint64_t n_handled = MIN((uint64_t) supervisor->status->n_handled, supervisor->n_sent);
        clockid_t cpu_clock;
        uint64_t cpu_ns = clock_getcpuclockid(supervisor->child.pid, &cpu_clock) == 0 ? clock_now_ns(cpu_clock) : 0;
        bool has_run = EXCHANGE(supervisor->last_cpu_ns, cpu_ns) != cpu_ns;

        if (!supervisor->progress_ns || n_handled > supervisor->n_handled ||
            channel_is_readable(&supervisor->watch.channel)) {
                supervisor->n_handled = n_handled;
                supervisor->progress_ns = now_ns;
                supervisor->progress_cpu_ns = cpu_ns;
                return false;
        }
        if (cpu_ns > supervisor->progress_cpu_ns + COMPUTING_MAX_NS)
                return true;
        return now_ns - supervisor->progress_ns >= (has_run ? WAITING_MAX_NS : ASLEEP_MAX_NS) &&
               !thread_is_runnable(supervisor->child.pid);
}

static void supervisor_on_alarm(void *userdata) {
        Resolver *resolver = userdata;
        Supervisor *supervisor = &resolver->supervisor;

        if (!supervisor_is_up(supervisor))
                supervisor_restart(resolver);
        else if (supervisor_has_stalled(supervisor) && supervisor_is_busy(supervisor) &&
                 !reader_is_running(&resolver->reader))
                supervisor_replace(resolver, true);
}

/* The seals keep the child from cutting the memory short under the daemon. */
static int supervisor_share_memory(Supervisor *supervisor) {
        int fd = supervisor->shared_fd = memfd_create("cpuprof-stacks", MFD_CLOEXEC | MFD_ALLOW_SEALING);

        if (fd < 0 || ftruncate(fd, SHARED_BYTES) < 0 ||
            fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
                return -errno;

        void *shared = mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (shared == MAP_FAILED)
                return -errno;

        madvise(shared, SHARED_BYTES, MADV_DONTDUMP);
        supervisor->status = shared;
        supervisor->ring = (uint8_t *) shared + SHARED_RING_OFFSET;
        return 0;
}

int supervisor_init(Resolver *resolver, const char *bin_dir, Error *error) {
        static const WatchHooks hooks = { supervisor_on_packet, resolver_on_progress, supervisor_on_disconnected,
                                          supervisor_on_alarm };
        Supervisor *supervisor = &resolver->supervisor;
        int pair[2] = { -1, -1 }, r;

        r = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ? -errno : 0;
        *supervisor = (Supervisor){
                .child = { supervisor_on_exited, resolver },
                .program_fd = subprocess_open_program(bin_dir, error),
                .shared_fd = -1,
                .files_send_fd = pair[0],
                .files_receive_fd = pair[1],
        };
        watch_init(&supervisor->watch, resolver->event, &hooks, resolver);
        if (supervisor->program_fd < 0)
                return supervisor->program_fd;
        if (r >= 0)
                r = supervisor_share_memory(supervisor);
        if (r >= 0)
                r = supervisor_start(resolver);
        return r < 0 ? error_set(error, r, "resolver", "cannot start the resolver: %m") : 0;
}

void supervisor_deinit(Resolver *resolver) {
        Supervisor *supervisor = &resolver->supervisor;

        subprocess_kill(&supervisor->child, EXIT_WAIT_MSEC);
        watch_deinit(&supervisor->watch);
        if (supervisor->status)
                munmap(supervisor->status, SHARED_BYTES);
        closep(&supervisor->program_fd);
        closep(&supervisor->shared_fd);
        closep(&supervisor->files_send_fd);
        closep(&supervisor->files_receive_fd);
}

void supervisor_send(Resolver *resolver, CommandType type, const void *head, size_t head_size, const void *tail,
                     size_t tail_size) {
        Supervisor *supervisor = &resolver->supervisor;

        if (!supervisor_is_up(supervisor))
                return;
        if (!supervisor_is_busy(supervisor))
                supervisor->progress_ns = 0;
        supervisor->n_sent++;
        channel_put(&supervisor->watch.channel, type, head, head_size, tail, tail_size);
}

void supervisor_call(Resolver *resolver, CommandType type, const void *command, size_t size) {
        supervisor_send(resolver, type, command, size, NULL, 0);
        resolver->supervisor.n_awaited += supervisor_is_up(&resolver->supervisor);
}

void supervisor_discard_descriptors(void *resolver) {
        AttachCommand command = { .token = ((Resolver *) resolver)->opener.last_token_done, .role = ROLE_UNWANTED };

        supervisor_send(resolver, COMMAND_ATTACH, &command, sizeof(command), NULL, 0);
}

void supervisor_flush(Resolver *resolver) {
        Supervisor *supervisor = &resolver->supervisor;

        if (!supervisor_is_up(supervisor))
                return;
        if (!supervisor_is_busy(supervisor)) {
                alarm_clear(&supervisor->watch.alarm);
                return;
        }
        watch_flush(&supervisor->watch);
        if (!alarm_is_set(&supervisor->watch.alarm))
                alarm_set_after(&supervisor->watch.alarm, ASLEEP_MAX_NS / 4);
}
