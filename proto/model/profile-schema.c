#include "proto/model/profile-schema.h"

#define COLUMN(name, type, field, refers, ...) \
        { name, offsetof(type, field), sizeof(((type *) 0)->field), refers, __VA_ARGS__ }
#define NUMBER(type, field) COLUMN(#field, type, field, COLUMN_NUMBER, 0)
#define ID(type, field, kind) COLUMN(#field, type, field, kind, 0)
#define DETAILED(type, field, detail) COLUMN(#field, type, field, COLUMN_NUMBER, detail)
#define HOST(type) COLUMN("host", type, host, ROW_STRING, 0, true)
#define LOST(name, loss) COLUMN(name, Span, lost[loss], COLUMN_NUMBER, 0)

/* clang-format off */
static const Column module_columns[] = {
        ID(Module, name, ROW_STRING),
        ID(Module, path, ROW_STRING),
        ID(Module, build_id, ROW_STRING),
        NUMBER(Module, kind),
        DETAILED(Module, size, DETAIL_ADDRESSES),
        DETAILED(Module, mtime_ns, DETAIL_ADDRESSES),
        {},
};

static const Column symbol_columns[] = {
        ID(Symbol, name, ROW_STRING),
        ID(Symbol, module, ROW_MODULE),
        ID(Symbol, unnamed, ROW_STRING),
        DETAILED(Symbol, size, DETAIL_ADDRESSES),
        DETAILED(Symbol, offset, DETAIL_ADDRESSES),
        DETAILED(Symbol, address, DETAIL_ADDRESSES),
        ID(Symbol, qualified, ROW_STRING),
        DETAILED(Symbol, start_line, DETAIL_LINES),
        {},
};

static const Column frame_columns[] = {
        ID(Frame, symbol, ROW_SYMBOL),
        NUMBER(Frame, inlined),
        COLUMN("file", Frame, file, ROW_STRING, DETAIL_LINES),
        DETAILED(Frame, line, DETAIL_LINES),
        DETAILED(Frame, offset, DETAIL_ADDRESSES),
        NUMBER(Frame, inferred),
        {},
};

static const Column process_columns[] = {
        NUMBER(Process, pid),
        NUMBER(Process, ppid),
        NUMBER(Process, start_ns),
        ID(Process, parent, ROW_PROCESS),
        NUMBER(Process, uid),
        NUMBER(Process, owner),
        NUMBER(Process, kernel_thread),
        ID(Process, name, ROW_STRING),
        ID(Process, executable, ROW_STRING),
        ID(Process, cmdline, ROW_STRING),
        ID(Process, cgroup, ROW_STRING),
        ID(Process, unit, ROW_STRING),
        ID(Process, container, ROW_STRING),
        HOST(Process),
        ID(Process, started, ROW_STRING),
        ID(Process, script, ROW_STRING),
        ID(Process, label, ROW_STRING),
        ID(Process, title, ROW_STRING),
        ID(Process, container_name, ROW_STRING),
        ID(Process, pod, ROW_STRING),
        ID(Process, pod_namespace, ROW_STRING),
        NUMBER(Process, end_ns),
        {},
};

static const Column thread_columns[] = {
        ID(Thread, process, ROW_PROCESS),
        NUMBER(Thread, tid),
        ID(Thread, comm, ROW_STRING),
        {},
};

static const Column wait_columns[] = {
        ID(Wait, kind, ROW_STRING),
        ID(Wait, lock, ROW_STRING),
        ID(Wait, outcome, ROW_STRING),
        ID(Wait, peer, ROW_THREAD),
        ID(Wait, peer_kernel_stack, ROW_STACK),
        ID(Wait, peer_user_stack, ROW_STACK),
        ID(Wait, object, ROW_STRING),
        NUMBER(Wait, purpose),
        {},
};

static const Column kill_columns[] = {
        NUMBER(Kill, time_ns),
        NUMBER(Kill, anon_bytes),
        NUMBER(Kill, file_bytes),
        NUMBER(Kill, shmem_bytes),
        NUMBER(Kill, swap_bytes),
        NUMBER(Kill, limit_bytes),
        NUMBER(Kill, growth_bytes),
        NUMBER(Kill, growth_start_ns),
        {},
};

static const Column event_columns[] = {
        ID(Event, name, ROW_STRING),
        ID(Event, unit, ROW_STRING),
        NUMBER(Event, frequency),
        NUMBER(Event, period),
        NUMBER(Event, is_gauge),
        {},
};

static const Column warning_columns[] = {
        ID(Warning, code, ROW_STRING),
        ID(Warning, message, ROW_STRING),
        ID(Warning, fix, ROW_STRING),
        {},
};

static const Column sample_columns[] = {
        NUMBER(Sample, time_ns),
        ID(Sample, event, ROW_EVENT),
        ID(Sample, thread, ROW_THREAD),
        ID(Sample, kernel_stack, ROW_STACK),
        ID(Sample, user_stack, ROW_STACK),
        ID(Sample, cut, ROW_STRING),
        ID(Sample, wait, ROW_WAIT),
        NUMBER(Sample, cpu),
        NUMBER(Sample, count),
        NUMBER(Sample, value),
        NUMBER(Sample, max_value),
        ID(Sample, kill, ROW_KILL),
        {},
};

static const Column cpu_columns[] = {
        NUMBER(CpuTotal, time_ns),
        ID(CpuTotal, event, ROW_EVENT),
        NUMBER(CpuTotal, cpu),
        NUMBER(CpuTotal, user),
        NUMBER(CpuTotal, kernel),
        NUMBER(CpuTotal, idle),
        NUMBER(CpuTotal, hidden),
        HOST(CpuTotal),
        {},
};

static const Column span_columns[] = {
        NUMBER(Span, start_ns),
        NUMBER(Span, end_ns),
        NUMBER(Span, covered_ns),
        LOST("lost_buffer", LOSS_BUFFER),
        LOST("lost_resolver", LOSS_RESOLVER),
        LOST("lost_memory", LOSS_MEMORY),
        LOST("lost_throttle", LOSS_THROTTLE),
        NUMBER(Span, load_ns),
        NUMBER(Span, runnable_ns),
        NUMBER(Span, uninterruptible_ns),
        NUMBER(Span, iowait_ns),
        NUMBER(Span, steal_ns),
        NUMBER(Span, pressure_cpu_ns),
        NUMBER(Span, pressure_memory_ns),
        NUMBER(Span, pressure_io_ns),
        NUMBER(Span, throttled_ns),
        HOST(Span),
        {},
};

static const Column process_total_columns[] = {
        NUMBER(ProcessTotal, time_ns),
        ID(ProcessTotal, process, ROW_PROCESS),
        ID(ProcessTotal, cgroup, ROW_STRING),
        NUMBER(ProcessTotal, limit_millicores),
        NUMBER(ProcessTotal, throttled_ns),
        NUMBER(ProcessTotal, forks),
        {},
};
/* clang-format on */

const Schema row_schemas[ROW_KINDS] = {
        [ROW_STRING] = { "strings" },
        [ROW_MODULE] = { "modules", sizeof(Module), module_columns },
        [ROW_SYMBOL] = { "symbols", sizeof(Symbol), symbol_columns },
        [ROW_FRAME] = { "frames", sizeof(Frame), frame_columns },
        [ROW_STACK] = { "stacks" },
        [ROW_PROCESS] = { "processes", sizeof(Process), process_columns },
        [ROW_THREAD] = { "threads", sizeof(Thread), thread_columns },
        [ROW_WAIT] = { "waits", sizeof(Wait), wait_columns },
        [ROW_KILL] = { "kills", sizeof(Kill), kill_columns },
        [ROW_EVENT] = { "events", sizeof(Event), event_columns },
        [ROW_WARNING] = { "warnings", sizeof(Warning), warning_columns },
};

const Schema sample_schema = { "samples", sizeof(Sample), sample_columns };
const Schema cpu_schema = { "cpus", sizeof(CpuTotal), cpu_columns };
const Schema span_schema = { "spans", sizeof(Span), span_columns };
const Schema process_total_schema = { "process_totals", sizeof(ProcessTotal), process_total_columns };
