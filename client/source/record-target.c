#include "client/source/record-target.h"

#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"

static const Option options[] = {
        { "event", 'e', "EVENTS", "Events, as perf spells them; see 'cpuprof list'",
          OPTION_EVENTS(RecordTarget, events),
          .choices =
                  "cpu-clock task-clock page-faults context-switches cycles instructions cache-misses branch-misses" },
        { "all-cpus", 'a', NULL, "The whole machine, or for an ordinary user all of theirs",
          OPTION_FLAG(RecordTarget, all_cpus) },
        { "cpu", 'C', "LIST", "As -a, on these CPUs, such as 0-3,8", option_cpus, offsetof(RecordTarget, cpus),
          .repeats = true },
        { "pid", 'p', "PID", "A running process, and what it starts from now on", option_ids,
          offsetof(RecordTarget, pids), 1, .repeats = true },
        { "tid", 't', "TID", "A running thread, likewise", option_ids, offsetof(RecordTarget, tids), 1,
          .repeats = true },
        { "duration", 0, "DURATION", "End after 10s, 5m, ...; otherwise with the command, or on Ctrl-C",
          OPTION_DURATION(RecordTarget, duration_ns, NS_PER_MSEC) },
        {},
};

void record_target_deinit(RecordTarget *target) {
        event_list_deinit(&target->events);
        array_deinit(&target->cpus);
        array_deinit(&target->pids);
        array_deinit(&target->tids);
}

OptionGroup record_target_options(RecordTarget *target) {
        return (OptionGroup){ "What to measure", options, target };
}

bool record_target_is_command(const RecordTarget *target) {
        return target->command && !target->all_cpus && target->pids.n + target->tids.n == 0;
}

int record_target_finish(RecordTarget *target, char **words, const Endpoint *endpoint, Error *error) {
        target->command = *words ? words : NULL;
        target->all_cpus |= target->cpus.n > 0;
        if (target->all_cpus && target->pids.n + target->tids.n > 0)
                return error_usage(error, "give either -a and -C, or -p and -t");
        if (!target->command && !target->all_cpus && target->pids.n + target->tids.n == 0 && !target->duration_ns)
                return error_usage(error, "give a command to run, or -p PID, or -a");
        if (endpoint->hosts.n > 1)
                return error_usage(error, "give one --host at a time");
        if (record_target_is_command(target) && endpoint->host)
                return error_usage(error, "a command runs on this machine; with --host, give -a or -p");

        target->gains_privileges = record_target_is_command(target) && workload_gains_privileges(target->command[0]);
        if (target->gains_privileges)
                log_warning("%s cannot be measured by you, as it is setuid, setgid or unreadable, or has capabilities; "
                            "use sudo and -a",
                            target->command[0]);
        return 0;
}

char *record_target_describe(const RecordTarget *target) {
        size_t n = target->pids.n + target->tids.n;

        if (record_target_is_command(target))
                return workload_describe(target->command);
        if (n == 0)
                return string_copy(target->cpus.n > 0 ? "the chosen CPUs" : "the whole machine");

        char *text = string_copy(target->pids.n > 0 ? (n > 1 ? "processes" : "process") : n > 1 ? "threads" : "thread");
        for (size_t i = 0; i < n; i++)
                free(EXCHANGE(text, string_format("%s%s%u", text, i > 0 ? ", " : " ",
                                                  i < target->pids.n ? target->pids.items[i]
                                                                     : target->tids.items[i - target->pids.n])));
        return text;
}

static void pack_numbers(Packer *params, const char *key, const uint32_t *numbers, size_t n) {
        if (n > 0)
                pack_array(pack_key(params, key), n);
        for (size_t i = 0; i < n; i++)
                pack_uint(params, numbers[i]);
}

int record_target_run(const RecordTarget *target, const Endpoint *endpoint, Workload *workload, Session *session,
                      Error *error) {
        int r = target->command ? workload_prepare(workload, target->command, error) : 0;

        if (r < 0 || (target->hold && (r = workload_advance(workload, target->hold, error)) < 0))
                return r;
        if (record_target_is_command(target))
                pack_uint(pack_key(session->params, "command"), (uint64_t) workload->pid);
        pack_numbers(session->params, "pids", target->pids.items, target->pids.n);
        pack_numbers(session->params, "tids", target->tids.items, target->tids.n);
        pack_numbers(session->params, "cpus", target->cpus.items, target->cpus.n);

        session->workload = target->command ? workload : NULL;
        session->duration_ns = target->duration_ns;
        session->pids = target->pids.items;
        session->n_pids = endpoint->host || target->tids.n > 0 ? 0 : target->pids.n;
        return session_run(session, error);
}
