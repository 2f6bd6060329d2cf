#include "client/top/host-merge.h"

#include "proto/base/clock.h"

static uint32_t cpu_number(Pool *numbers, const Profile *profile, StringId host, uint32_t cpu) {
        const char *name = profile_host_name(profile, host);
        uint64_t key[] = { hash_bytes(name, strlen(name)), cpu };

        return cpu == PROFILE_CPU_ANY ? cpu : pool_add(numbers, key, sizeof(key)) - 1;
}

static double covered_sum_ns(const Profile *profile) {
        double sum_ns = 0;

        ARRAY_FOREACH(span, &profile->spans)
                sum_ns += (double) span->covered_ns;
        return sum_ns;
}

void hosts_merge(Profile *profile, Pool *cpu_numbers) {
        double share = (double) profile_totals(profile, 0).span.covered_ns / MAX(covered_sum_ns(profile), 1.0);

        profile_level_rates(profile);
        ARRAY_FOREACH(total, &profile->cpus) {
                total->cpu = cpu_number(cpu_numbers, profile, total->host, total->cpu);
                total->host = 0;
        }
        ARRAY_FOREACH(sample, &profile->samples)
                sample->cpu = cpu_number(cpu_numbers, profile, profile_thread_process(profile, sample->thread)->host,
                                         sample->cpu);

        /* Loads add up over the hosts. Pressure is a share of time, and becomes their mean. */
        ARRAY_FOREACH(span, &profile->spans) {
                Span scaled = *span;

                span_scale(&scaled, share);
                span->covered_ns = scaled.covered_ns;
                span->pressure_cpu_ns = scaled.pressure_cpu_ns;
                span->pressure_memory_ns = scaled.pressure_memory_ns;
                span->pressure_io_ns = scaled.pressure_io_ns;
                span->host = 0;
        }
}

void hosts_align_reply(Profile *profile) {
        _cleanup_(table_deinit) Table shifts = TABLE_INIT(StringId, uint64_t); /* modulo 2^64 */
        _cleanup_(array_cleanup) Hosts hosts = profile_hosts(profile);

        profile->start_ns = profile->end_ns = clock_now_ns(CLOCK_REALTIME);
        ARRAY_FOREACH(host, &hosts) {
                uint64_t shift_ns = *(uint64_t *) table_put(&shifts, &host->id) = profile->end_ns - host->end_ns;

                profile->start_ns = MIN(profile->start_ns, host->start_ns + shift_ns);
        }
        ARRAY_FOREACH(span, &profile->spans) {
                span->start_ns += *(uint64_t *) table_put(&shifts, &span->host);
                span->end_ns += *(uint64_t *) table_put(&shifts, &span->host);
        }
        ARRAY_FOREACH(total, &profile->cpus)
                total->time_ns += *(uint64_t *) table_put(&shifts, &total->host);
        ARRAY_FOREACH(sample, &profile->samples)
                sample->time_ns +=
                        *(uint64_t *) table_put(&shifts, &profile_thread_process(profile, sample->thread)->host);
}

void hosts_align_update(Profile *profile, uint64_t since_ns) {
        _cleanup_(array_cleanup) Hosts hosts = profile_hosts(profile);
        Span span = profile_totals(profile, 0).span;

        /* The hosts' intervals vary, so the longest would be too long on average. */
        span.covered_ns = (uint64_t) covered_sum_ns(profile) / (hosts.n ?: 1);
        span.pressure_cpu_ns /= hosts.n ?: 1;
        span.pressure_memory_ns /= hosts.n ?: 1;
        span.pressure_io_ns /= hosts.n ?: 1;
        span.start_ns = profile->start_ns = since_ns;
        span.end_ns = profile->end_ns = MAX(clock_now_ns(CLOCK_REALTIME), since_ns + 1);
        profile->spans.n = 0;
        array_push(&profile->spans, span);
        ARRAY_FOREACH(total, &profile->cpus)
                total->time_ns = since_ns;
        ARRAY_FOREACH(sample, &profile->samples)
                sample->time_ns = since_ns;
}
