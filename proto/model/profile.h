/* The one profile model. The window, a reply, a saved file and a slice of history all become this, and every view and
 * format reads only this.
 *
 * Samples refer to interned rows by id. Id 0 of every kind is a blank row: "", the empty stack, no parent. Rows have no
 * padding, as they are compared as bytes. Strings are valid UTF-8, but may hold control characters. Times are Unix
 * nanoseconds. profile-schema.c lists the same fields for the codec and for copying. */
#pragma once

#include "proto/base/macro.h"
#include "proto/base/pool.h"

#define PROFILE_CPU_ANY UINT32_MAX
#define PROFILE_ANCESTORS_MAX 128
#define PROFILE_DEFAULT_EVENT "cpu-clock"

typedef uint32_t StringId, ModuleId, SymbolId, FrameId, StackId, ProcessId, ThreadId, WaitId, KillId, EventId;

/* What a profile keeps apart, at the price of more rows. */
typedef enum Detail {
        DETAIL_CPU = 1 << 0,       /* Sample.cpu */
        DETAIL_TIME = 1 << 1,      /* each sample's own time */
        DETAIL_LINES = 1 << 2,     /* Frame.file and .line; Symbol.start_line */
        DETAIL_ADDRESSES = 1 << 3, /* Frame.offset; Symbol.offset, .address and .size; Module.size and .mtime_ns */
        DETAIL_ALL = (1 << 4) - 1,
} Detail;

typedef enum ModuleKind {
        MODULE_NATIVE,
        MODULE_KERNEL,
        MODULE_JIT,
        MODULE_INTERPRETED,
} ModuleKind;

typedef struct Module {
        StringId name;     /* "libc.so.6", "[kernel]", "[ext4]", "[vdso]", "[jit]" */
        StringId path;     /* as the process saw it */
        StringId build_id; /* hexadecimal */
        uint32_t kind;     /* ModuleKind */
        uint64_t size, mtime_ns;
} Module;

typedef struct Symbol {
        StringId name; /* never empty: FILE+0xOFFSET if it has none */
        ModuleId module;
        StringId unnamed;    /* why it has no name: a code from reason.h */
        StringId qualified;  /* a name that is unique in its module; 0 if `name` is that */
        uint32_t start_line; /* where its definition begins */
        uint32_t size;
        uint64_t offset;  /* of its start, in the file; 0 in the kernel and in JIT code */
        uint64_t address; /* of its start, as linked; likewise 0, so no profile holds a kernel address */
} Symbol;

typedef struct Frame {
        SymbolId symbol;
        StringId file;
        uint32_t line;
        uint32_t inlined;  /* 1 if it was inlined into the next frame outwards */
        uint64_t offset;   /* counted like Symbol.offset; in a caller, inside the call instruction */
        uint32_t inferred; /* 1 if no table or frame pointer led to it */
        uint32_t unused;
} Frame;

/* One program run by one process. A process that changes its owner, cgroup or title has a row for each. */
typedef struct Process {
        uint64_t start_ns; /* with the PID, its identity */
        uint64_t end_ns;   /* when it exited, if that was known as the row was made; else 0 */
        uint32_t pid, ppid;
        ProcessId parent; /* the nearest ancestor in the profile, sampled or not; always a lower id */
        uint32_t uid;
        uint32_t owner; /* who may see it: `uid` if that user could ptrace it, else 0 */
        uint32_t kernel_thread;
        StringId name; /* the last part of `executable`; a kernel thread's own name; "[kernel]" for interrupts */
        StringId executable, cmdline, cgroup, unit, container;
        StringId started; /* the name that it was started by, which may be a link's; 0 if `name` is that */
        StringId script;  /* an interpreter's script, module, jar or main class, without its folder */
        StringId label;   /* "python3 worker.py"; 0 if it has no script */
        StringId title;   /* what it has written over its arguments, for ps to show; as secret as `cmdline` */
        StringId container_name, pod, pod_namespace;
        StringId host;
} Process;

typedef struct Thread {
        ProcessId process;
        uint32_t tid;
        StringId comm;
} Thread;

/* What a sample of waiting adds. The peer is the holder of a lock, or the waker of a sleeper. */
typedef struct Wait {
        StringId kind;    /* "mutex", "sleep", "runqueue", ... */
        StringId lock;    /* its name or address */
        StringId outcome; /* "" if it was woken, "timeout" or "ongoing" */
        ThreadId peer;
        StackId peer_kernel_stack, peer_user_stack;
        StringId object;  /* the file or socket: "/var/lib/db/log", "tcp 10.0.0.7:5432", "pipe:[4711]" */
        uint32_t purpose; /* WaitPurpose */
} Wait;

/* What the samples of a victim of the OOM killer add. */
typedef struct Kill {
        uint64_t time_ns;
        uint64_t anon_bytes, file_bytes, shmem_bytes, swap_bytes;
        uint64_t limit_bytes;                   /* of the cgroup that was full; 0 if it was the machine */
        uint64_t growth_bytes, growth_start_ns; /* of its last unbroken rise */
} Kill;

typedef struct Event {
        StringId name;
        StringId unit;      /* of Sample.value: "nanoseconds", "events" or "bytes" */
        uint64_t frequency; /* samples a second on each CPU, or 0 */
        uint64_t period;    /* units between samples, or 0 */
        uint64_t is_gauge;  /* 1 if its values are read at a moment, as sizes are: a range has the last reading, not the
                               sum */
} Event;

typedef struct Warning {
        StringId code, message, fix;
} Warning;

/* All the samples that agree in the fields before `count`. They were taken in the kernel if there is a kernel stack. */
typedef struct Sample {
        uint64_t time_ns; /* its own with DETAIL_TIME; else the start of its span, or of the span in which a gauge was
                             read */
        EventId event;
        ThreadId thread;
        StackId kernel_stack, user_stack; /* FrameIds, innermost first */
        StringId cut;                     /* why the user stack did not reach its root: a code from reason.h */
        WaitId wait;
        uint32_t cpu;
        KillId kill;
        uint64_t count;
        uint64_t value;     /* in the event's unit; for cpu-clock, CPU time */
        uint64_t max_value; /* the longest single wait */
} Sample;

/* Where one CPU's samples went in one span. `user` and `kernel` add up to the counts in the profile's samples. */
typedef struct CpuTotal {
        uint64_t time_ns; /* the start of the span */
        EventId event;
        uint32_t cpu; /* PROFILE_CPU_ANY for samples whose CPU is no longer known */
        uint64_t user, kernel, idle, hidden;
        StringId host, unused;
} CpuTotal;

/* What one process did or underwent in one span, besides its samples. A cgroup's throttled time is split among those of
 * its processes that ran, so it is the sum of the rows with that `cgroup`. */
typedef struct ProcessTotal {
        uint64_t time_ns; /* the start of the span */
        ProcessId process;
        StringId cgroup;           /* whose CPU limit held it back: its own or an ancestor; 0 in a row of forks */
        uint64_t limit_millicores; /* that limit */
        uint64_t throttled_ns;     /* by the wall clock, however many CPUs the cgroup was using */
        uint64_t forks;            /* processes that it started */
} ProcessTotal;

typedef enum Loss {
        LOSS_BUFFER,   /* no room in the kernel's ring buffer */
        LOSS_RESOLVER, /* the resolver crashed, stalled or fell behind */
        LOSS_MEMORY,   /* the window was at its size limit */
        LOSS_THROTTLE, /* the kernel throttled the event, or skipped its ticks */
        LOSS_MAX,
} Loss;

/* A stretch of the timeline. The figures are the whole machine's, whatever was selected, and all add up over spans:
 * a level such as the load is stored as level times nanoseconds, to be divided by `covered_ns`. */
typedef struct Span {
        uint64_t start_ns, end_ns;
        uint64_t covered_ns; /* the time really sampled */
        uint64_t lost[LOSS_MAX];
        uint64_t load_ns, runnable_ns, uninterruptible_ns;            /* levels; the load is the 1-minute average */
        uint64_t iowait_ns, steal_ns;                                 /* summed over CPUs */
        uint64_t pressure_cpu_ns, pressure_memory_ns, pressure_io_ns; /* PSI: time in which some task stalled */
        uint64_t throttled_ns;                                        /* by cgroups' CPU limits, summed over cgroups */
        StringId host, unused;
} Span;

/* The machine's figures: the fields of a Span from `load_ns` on. */
#define SPAN_FIGURES ((offsetof(Span, host) - offsetof(Span, load_ns)) / sizeof(uint64_t))

/* In the order of their references: a kind refers only to those before it, and a process to its parent. */
typedef enum RowKind {
        ROW_STRING,
        ROW_MODULE,
        ROW_SYMBOL,
        ROW_FRAME,
        ROW_STACK,
        ROW_PROCESS,
        ROW_THREAD,
        ROW_WAIT,
        ROW_KILL,
        ROW_EVENT,
        ROW_WARNING,
        ROW_KINDS,
} RowKind;

typedef struct Profile {
        StringId host; /* of every process, CPU and span whose own `host` is 0 */
        unsigned detail;
        uint64_t start_ns, end_ns;
        uint64_t resolution_ns; /* the longest span that a time range was rounded to; 0 if it is exact */
        bool is_sum;            /* of sources whose gaps are among its warnings; time between their ranges is none */
        Pool rows[ROW_KINDS];
        ARRAY(Sample) samples;
        ARRAY(CpuTotal) cpus;
        ARRAY(Span) spans;
        ARRAY(ProcessTotal) process_totals;
        /* These give a position + 1; so do not reorder the arrays, and then add. */
        Index sample_index;
        Table cpu_index, span_index, process_total_index;
} Profile;

typedef struct Stack {
        const FrameId *frames;
        size_t n;
} Stack;

typedef struct ProfileTotals {
        uint64_t user, kernel, idle, hidden, incomplete, lost;
        uint64_t value;
        Span span; /* all spans as one; of several hosts, `covered_ns` is the longest, so that their rates add up */
} ProfileTotals;

Profile *profile_new(unsigned detail);
void profile_free(Profile *profile);
DEFINE_CLEANUP(Profile *, profile_free)

StringId profile_add_string(Profile *profile, const char *text); /* NULL is "" */
StackId profile_add_stack(Profile *profile, const FrameId *frames, size_t n);
/* For the kinds that are structures. A row of zeroes is id 0. */
uint32_t profile_add_row(Profile *profile, RowKind kind, const void *row);
void profile_warn(Profile *profile, const char *code, const char *message, const char *fix);
__attribute__((format(printf, 4, 5))) void profile_warn_format(Profile *profile, const char *code, const char *fix,
                                                               const char *format, ...);

/* These add to the entry with the same key. The CPU totals are not kept up by profile_add_sample(). */
void profile_add_sample(Profile *profile, const Sample *sample);
void profile_add_cpu(Profile *profile, const CpuTotal *total);
void profile_add_span(Profile *profile, const Span *span);
void profile_add_process_total(Profile *profile, const ProcessTotal *total);

/* The sum over one event, or over all for event 0. */
ProfileTotals profile_totals(const Profile *profile, EventId event);
/* The innermost frame, in the kernel or else in user code; 0 if the sample has no stack at all. */
FrameId profile_leaf(const Profile *profile, const Sample *sample);
/* Whether any of its frames is. */
bool profile_stack_is_inferred(const Profile *profile, StackId id);
const char *loss_name(Loss loss);

/* Ids of this kind run from 1 to just below this. */
static inline uint32_t profile_end(const Profile *profile, RowKind kind) {
        return pool_end(&profile->rows[kind]);
}

static inline Stack profile_stack(const Profile *profile, StackId id) {
        const Pool *stacks = &profile->rows[ROW_STACK];

        return (Stack){ pool_get(stacks, id), pool_size(stacks, id) / sizeof(FrameId) };
}

#define DEFINE_ROW_GETTER(type, name, kind)                                                       \
        static inline const type *name(const Profile *profile, uint32_t id) {                     \
                _Static_assert(sizeof(type) <= POOL_BLANK_SIZE, "id 0 must read as a blank row"); \
                return pool_get(&profile->rows[kind], id);                                        \
        }

DEFINE_ROW_GETTER(char, profile_string, ROW_STRING)
DEFINE_ROW_GETTER(Module, profile_module, ROW_MODULE)
DEFINE_ROW_GETTER(Symbol, profile_symbol, ROW_SYMBOL)
DEFINE_ROW_GETTER(Frame, profile_frame, ROW_FRAME)
DEFINE_ROW_GETTER(Process, profile_process, ROW_PROCESS)
DEFINE_ROW_GETTER(Thread, profile_thread, ROW_THREAD)
DEFINE_ROW_GETTER(Wait, profile_wait, ROW_WAIT)
DEFINE_ROW_GETTER(Kill, profile_kill, ROW_KILL)
DEFINE_ROW_GETTER(Event, profile_event, ROW_EVENT)
DEFINE_ROW_GETTER(Warning, profile_warning, ROW_WARNING)

static inline StringId process_started(const Process *process) {
        return process->started ?: process->name;
}

/* The name that people see: "redis-server", "python3 worker.py". */
static inline StringId process_label(const Process *process) {
        return process->label ?: process_started(process);
}

/* Tells the workers of one program apart: "nginx: worker process". */
static inline StringId process_title(const Process *process) {
        return process->title ?: process_label(process);
}

static inline StringId process_container(const Process *process) {
        return process->container_name ?: process->container;
}

static inline StringId symbol_qualified(const Symbol *symbol) {
        return symbol->qualified ?: symbol->name;
}

/* For output that scripts read, which has the qualified name only on request. */
static inline StringId symbol_name(const Symbol *symbol, bool qualified) {
        return qualified ? symbol_qualified(symbol) : symbol->name;
}

static inline const Symbol *profile_frame_symbol(const Profile *profile, FrameId id) {
        return profile_symbol(profile, profile_frame(profile, id)->symbol);
}

static inline const char *profile_frame_name(const Profile *profile, FrameId id) {
        return profile_string(profile, profile_frame_symbol(profile, id)->name);
}

static inline const char *profile_frame_qualified(const Profile *profile, FrameId id) {
        return profile_string(profile, symbol_qualified(profile_frame_symbol(profile, id)));
}

static inline uint64_t kill_rss_bytes(const Kill *kill) {
        return kill->anon_bytes + kill->file_bytes + kill->shmem_bytes;
}

static inline const Process *profile_thread_process(const Profile *profile, ThreadId id) {
        return profile_process(profile, profile_thread(profile, id)->process);
}
