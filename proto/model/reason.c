#include "proto/model/reason.h"

#include <string.h>

#include "proto/base/memory.h"
#include "proto/base/text.h"

static const ReasonInfo reasons[REASON_MAX] = {
        [REASON_NONE] = { "", "", "" },
        [REASON_NO_SYMBOLS] = { "no-symbols", "the file has no symbol for this code",
                                "install its debug package, or do not strip it; cpuprof doctor --symbols gives the command" },
        [REASON_NO_KERNEL_SYMBOL] = { "no-kernel-symbol", "the kernel lists no name for this code",
                                      "for BPF programs, set the sysctl net.core.bpf_jit_kallsyms to 1" },
        [REASON_NO_MAPPING] = { "no-mapping", "the address is in no known mapping",
                                "if the program moves its code with mremap(), restart the daemon after it has" },
        [REASON_NO_PERF_MAP] = { "no-perf-map", "the code was generated at run time, and there is no /tmp/perf-PID.map",
                                 "if its runtime can write a perf map, turn that on: the manual's symbols.md lists the options" },
        [REASON_NOT_IN_PERF_MAP] = { "not-in-perf-map", "/tmp/perf-PID.map has no entry for this code",
                                     "if its runtime writes the map only on request, request it again" },
        [REASON_PERF_MAP_REFUSED] = { "perf-map-refused",
                                      "/tmp/perf-PID.map is not a plain file that the process's user owns",
                                      "remove it, and let the process itself write it" },
        [REASON_FILE_GONE] = { "file-gone", "the process and its file were gone before the file could be opened",
                               "keep the file for a second after the program ends" },
        [REASON_FILE_CHANGED] = { "file-changed", "the file was rewritten after it was mapped",
                                  "replace programs by renaming a new file over them, and restart them" },
        [REASON_FILE_UNREADABLE] = { "file-unreadable", "the daemon could not open the file",
                                     "run cpuprof doctor; on NFS or FUSE, let the daemon's user read the file" },
        [REASON_FILE_CORRUPT] = { "file-corrupt", "the file is damaged or too large to read, so it was set aside",
                                  "check it with readelf --all, and install or build it again" },
        [REASON_FILE_STALLED] = { "file-stalled", "reading the file took too long, so it was set aside for a while",
                                  "check the file system that holds it" },
        [REASON_NOT_YET_NAMED] = { "not-yet-named", "the file's symbols are still being read", "ask again" },
        [REASON_RUNTIME_UNSUPPORTED] = { "-unsupported",
                                         "this version or build of the runtime is not known, so only native frames are shown",
                                         "run one that the manual's runtimes.md lists" },
        [REASON_RUNTIME_UNREAD] = { "-unread",
                                    "the runtime's frames could not be read at that moment, as when a process has just started",
                                    "" },
        [REASON_TOO_MANY_NAMES] = { "too-many-names",
                                    "the window holds as many names of interpreted functions as it may",
                                    "look for a program that makes functions with ever new names" },
        [REASON_NO_UNWIND_TABLES] = { "no-unwind-tables", "the code has neither unwind tables nor frame pointers",
                                      "build it with -fasynchronous-unwind-tables; in assembly, add .cfi directives" },
        [REASON_BAD_FRAME] = { "bad-frame", "the unwind tables do not fit the stack, as when code switches stacks",
                               "in assembly, describe each change of the stack pointer with .cfi directives" },
        [REASON_STACK_NOT_COPIED] = { "stack-not-copied",
                                      "the stack goes on in memory that was not copied, as a coroutine's may",
                                      "build the program and its libraries with -fno-omit-frame-pointer" },
        [REASON_STACK_TOO_LARGE] = { "stack-too-large", "the stack is larger than a sample can hold",
                                     "look for deep recursion or large local arrays in the frames that are shown" },
        [REASON_OVERLOAD] = { "overload", "the daemon fell behind, so the stack was not copied",
                              "lower the frequency, in cpuprofd.conf or with -F" },
};

const ReasonInfo *reason_info(Reason reason) {
        return &reasons[reason];
}

char *reason_code(Reason reason, const char *placeholder) {
        const char *runtime = *reasons[reason].code == '-' ? text_after(placeholder, "[") ?: "" : "";

        return string_format("%.*s%s", (int) strcspn(runtime, "]"), runtime, reasons[reason].code);
}

const ReasonInfo *reason_find(const char *code) {
        const char *suffix = strrchr(code, '-') ?: code;

        for (Reason reason = REASON_NONE + 1; reason < REASON_MAX; reason++)
                if (strcmp(reasons[reason].code, *reasons[reason].code == '-' ? suffix : code) == 0)
                        return &reasons[reason];
        return NULL;
}
