/* `trace`: waits for locks, and time off the CPU. */
#include "daemon/serve/feed.h"
#include "daemon/serve/limits.h"
#include "daemon/serve/methods.h"
#include "daemon/serve/server.h"
#include "proto/base/memory.h"

typedef struct TraceCall {
        Tracer *tracer; /* NULL until the trace is added */
        Trace trace;
        bool wants_past;
} TraceCall;

static void trace_call_prepare(void *state) {
        TraceCall *traced = state;

        tracer_prepare(traced->tracer, &traced->trace);
}

static Profile *trace_call_next(void *state, const Call *call) {
        TraceCall *traced = state;

        if (EXCHANGE(traced->wants_past, false) && traced->tracer->kept.wants)
                return tracer_read_past(traced->tracer, &traced->trace, &call->query, call->sync.time_ns);
        return tracer_read(traced->tracer, &traced->trace, call->sync.time_ns);
}

static void trace_call_release(void *state) {
        TraceCall *traced = state;

        if (traced->tracer)
                tracer_remove(traced->tracer, &traced->trace);
        free(traced);
}

static int check_limits(const Tracer *tracer, const Access *access, Error *error) {
        if (access->uid != 0 && tracer_count_of_user(tracer, access->uid) >= TRACES_PER_USER)
                return error_set(error, EBUSY, "limit", "a user can have %d traces of waits; end one first",
                                 TRACES_PER_USER);
        if (access->uid != 0 && tracer->traces.n >= TRACES_CROWDED)
                return error_set(error, EBUSY, "limit", "too many traces of waits are running; try again later");
        return 0;
}

int method_trace(Call *call, const msgpack_object *params, Error *error) {
        static const FeedSource source = { trace_call_next, trace_call_release, trace_call_prepare };
        TraceCall *traced = memory_new(TraceCall, 1);
        Tracer *tracer = &call->server->tracer;
        bool locks = false, offcpu = false;
        int r;

        if ((r = feed_start(call, params, &source, traced, error)) < 0 ||
            (r = param_bool(params, "locks", &locks, error)) < 0 ||
            (r = param_bool(params, "offcpu", &offcpu, error)) < 0 ||
            (r = param_bool(params, "past", &traced->wants_past, error)) < 0)
                return r;
        if (!locks && !offcpu)
                return error_set(error, EINVAL, "bad-request", "set \"locks\" or \"offcpu\", or both, to true");

        traced->trace = (Trace){
                .access = peer_access(call->peer),
                .threads = call->query,
                .wants = (locks ? WANT_LOCKS : 0) | (offcpu ? WANT_SLEEPS : 0),
                .detail = call_detail(call),
        };
        if ((r = check_limits(tracer, &traced->trace.access, error)) < 0 ||
            (r = tracer_add(tracer, &traced->trace, error)) < 0)
                return r;
        traced->tracer = tracer;
        feed_send(call);
        return 0;
}
