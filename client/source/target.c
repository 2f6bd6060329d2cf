#include "client/source/target.h"

#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"

static const Option options[] = {
        { "event", 'e', "EVENTS", "Events, as perf spells them; see 'cpuprof list'", OPTION_EVENTS(Aim, events),
          .choices =
                  "cpu-clock task-clock page-faults context-switches cycles instructions cache-misses branch-misses" },
        { "all-cpus", 'a', NULL, "The whole machine, or for an ordinary user all of theirs",
          OPTION_FLAG(Aim, all_cpus) },
        { "cpu", 'C', "LIST", "As -a, on these CPUs, such as 0-3,8", option_cpus, offsetof(Aim, cpus) },
        { "pid", 'p', "PID", "A running process, and what it starts from now on", option_ids, offsetof(Aim, pids), 1 },
        { "tid", 't', "TID", "A running thread, likewise", option_ids, offsetof(Aim, tids), 1 },
        { "duration", 0, "DURATION", "End after 10s, 5m, ...; otherwise with the command, or on Ctrl-C",
          OPTION_DURATION(Aim, duration_ns, NS_PER_MSEC) },
        {},
};

void aim_deinit(Aim *aim) {
        event_list_deinit(&aim->events);
        array_deinit(&aim->cpus);
        array_deinit(&aim->pids);
        array_deinit(&aim->tids);
}

OptionGroup aim_options(Aim *aim) {
        return (OptionGroup){ "What to measure", options, aim };
}

bool aim_is_command(const Aim *aim) {
        return aim->command && !aim->all_cpus && aim->pids.n + aim->tids.n == 0;
}

int aim_finish(Aim *aim, char **words, const Endpoint *endpoint, Error *error) {
        aim->command = *words ? words : NULL;
        aim->all_cpus |= aim->cpus.n > 0;
        if (aim->all_cpus && aim->pids.n + aim->tids.n > 0)
                return error_usage(error, "give either -a and -C, or -p and -t");
        if (!aim->command && !aim->all_cpus && aim->pids.n + aim->tids.n == 0 && !aim->duration_ns)
                return error_usage(error, "give a command to run, or -p PID, or -a");
        if (aim_is_command(aim) && endpoint->host)
                return error_usage(error, "a command runs on this machine; with --host, give -a or -p");

        aim->is_out_of_reach = aim_is_command(aim) && workload_gains_privileges(aim->command[0]);
        if (aim->is_out_of_reach)
                log_warning("%s cannot be measured by you, as it is setuid, setgid or unreadable, or has capabilities; "
                            "use sudo and -a",
                            aim->command[0]);
        return 0;
}

char *aim_describe(const Aim *aim) {
        size_t n = aim->pids.n + aim->tids.n;

        if (aim_is_command(aim))
                return workload_describe(aim->command);
        if (n == 0)
                return string_copy(aim->cpus.n > 0 ? "the chosen CPUs" : "the whole machine");

        char *text = string_copy(aim->pids.n > 0 ? (n > 1 ? "processes" : "process") : n > 1 ? "threads" : "thread");
        for (size_t i = 0; i < n; i++)
                free(EXCHANGE(text,
                              string_format("%s%s%u", text, i > 0 ? ", " : " ",
                                            i < aim->pids.n ? aim->pids.items[i] : aim->tids.items[i - aim->pids.n])));
        return text;
}

static void pack_numbers(Packer *params, const char *key, const uint32_t *numbers, size_t n) {
        if (n > 0)
                pack_array(pack_key(params, key), n);
        for (size_t i = 0; i < n; i++)
                pack_uint(params, numbers[i]);
}

int aim_prepare(const Aim *aim, const Endpoint *endpoint, Workload *workload, Packer *params, Session *session,
                Error *error) {
        int r = aim->command ? workload_prepare(workload, aim->command, error) : 0;

        if (r < 0)
                return r;
        if (aim_is_command(aim))
                pack_uint(pack_key(params, "command"), (uint64_t) workload->pid);
        pack_numbers(params, "pids", aim->pids.items, aim->pids.n);
        pack_numbers(params, "tids", aim->tids.items, aim->tids.n);
        pack_numbers(params, "cpus", aim->cpus.items, aim->cpus.n);

        session->params = params;
        session->workload = aim->command ? workload : NULL;
        session->duration_ns = aim->duration_ns;
        session->pids = aim->pids.items;
        session->n_pids = endpoint->host || aim->tids.n > 0 ? 0 : aim->pids.n;
        return 0;
}
