/* The instrument behind `locks` and `offcpu`: waits for locks, and time off the CPU. */
#include "daemon/instruments/instrument.h"
#include "daemon/instruments/waits/tracer.h"
#include "proto/base/memory.h"

static int waits_open(Session *session, const msgpack_object *params, Error *error) {
        const Query *query = session->query;
        Trace trace = { session->access, *query, .detail = query->detail };
        bool locks = false, offcpu = false;

        if (param_bool(params, "locks", &locks, error) < 0 || param_bool(params, "offcpu", &offcpu, error) < 0 ||
            param_bool(params, "past", &trace.wants_past, error) < 0)
                return -EINVAL;
        if (!locks && !offcpu)
                return error_set(error, EINVAL, "bad-request", "set \"locks\" or \"offcpu\", or both, to true");

        trace.wants = (locks ? WANT_LOCKS : 0) | (offcpu ? WANT_SLEEPS : 0);
        trace.detail |= query->terms[FILTER_CPU].n > 0 ? DETAIL_CPU : 0;
        session->state = memory_copy(&trace, sizeof(trace));
        session->costs[RESOURCE_TRACES] = 1;
        return 0;
}

static bool waits_needs_load(const void *shared) {
        const Tracer *tracer = shared;

        return !tracer->probes;
}

static int waits_load(void *shared, Error *error) {
        Tracer *tracer = shared;

        return wait_probes_new(tracer->collector->sampler, STREAM_WAITS, &tracer->preloaded, error);
}

static void waits_end_load(void *shared) {
        wait_probes_free(TAKE_PTR(((Tracer *) shared)->preloaded));
}

static int waits_start(Session *session, Error *error) {
        Tracer *tracer = session->shared;
        Trace *trace = session->state;
        int r = tracer_add(tracer, trace, TAKE_PTR(tracer->preloaded), error);

        session->read_ns = r < 0 ? 0 : trace->since_ns;
        return r;
}

static bool waits_prepare(Session *session) {
        return tracer_prepare(session->shared, session->state);
}

static Snapshot *waits_read(Session *session, uint64_t now_ns) {
        Tracer *tracer = session->shared;
        Trace *trace = session->state, *kept = &tracer->kept;

        if (!EXCHANGE(trace->wants_past, false) || !kept->wants)
                return tracer_read(tracer, trace, trace, (Range){ session->read_ns, now_ns }, now_ns);

        /* Short waits are kept by the second. The trace then counts from where the range starts. */
        Range range = timeline_select(&kept->timeline, session->query, now_ns);
        range.start_ns = MIN(MAX(trace_second(kept, range.start_ns), kept->since_ns), now_ns);
        range.end_ns = CLAMP(trace_second(kept, range.end_ns + NS_PER_SEC - 1), range.start_ns, now_ns);
        trace->since_ns = range.start_ns;
        return tracer_read(tracer, trace, kept, range, now_ns);
}

static void waits_close(Session *session) {
        if (session->read_ns)
                tracer_remove(session->shared, session->state);
        free(session->state);
}

static void *waits_create(Collector *collector, const Config *config) {
        Tracer *tracer = memory_copy(&(Tracer){ collector, config }, sizeof(Tracer));

        tracer_init(tracer);
        return tracer;
}

static int set_keeping(Tracer *tracer, bool keeps, Error *error) {
        int r = 0;

        if (keeps && !tracer->kept.wants) {
                tracer->kept =
                        (Trace){ ACCESS_ALL, .wants = WANT_LOCKS | WANT_SLEEPS, .detail = DETAIL_CPU, .is_kept = true };
                r = tracer_add(tracer, &tracer->kept, NULL, error);
        } else if (!keeps && tracer->kept.wants)
                tracer_remove(tracer, &tracer->kept);
        if (!keeps || r < 0)
                tracer->kept.wants = 0;
        return r;
}

static void waits_destroy(void *shared) {
        set_keeping(shared, false, NULL);
        if (tracer_deinit(shared))
                free(shared);
}

static int waits_configure(void *shared, Error *error) {
        return set_keeping(shared, ((Tracer *) shared)->config->keep_tracing, error);
}

static void waits_pack_status(const void *shared, Packer *packer) {
        const Tracer *tracer = shared;

        pack_map_begin(pack_key(packer, "tracing"));
        pack_bool(pack_key(packer, "attached"), tracer->probes);
        pack_bool(pack_key(packer, "kept"), tracer->kept.wants);
        pack_uint(pack_key(packer, "traces"), tracer->traces.n);
        pack_map_end(packer);
}

const Instrument instrument_waits = {
        .create = waits_create,
        .destroy = waits_destroy,
        .configure = waits_configure,
        .pack_status = waits_pack_status,
        .open = waits_open,
        .needs_load = waits_needs_load,
        .load = waits_load,
        .end_load = waits_end_load,
        .start = waits_start,
        .prepare = waits_prepare,
        .read = waits_read,
        .close = waits_close,
};
