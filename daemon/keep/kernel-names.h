/* Kernel addresses become names as they arrive, while the module or BPF program that holds them is still loaded. No
 * address is kept with a sample, so none can reach a client. */
#pragma once

#include "bpf/record.h"
#include "proto/model/profile.h"

typedef struct KernelFrame {
        uint32_t symbol; /* in KernelNames.symbols; 0 if the address has no name */
        uint32_t offset; /* in the function */
} KernelFrame;

typedef struct KernelRange {
        uint64_t start;
        uint32_t size;
        uint32_t symbol;
} KernelRange;

/* Returns what the kernel's %pS prints: "name+0x1a/0x80", perhaps with " [module]". */
typedef const char *KernelLookup(void *userdata, uint64_t address);

typedef struct KernelNames {
        KernelLookup *lookup;
        void *userdata;
        Pool symbols;
        ARRAY(KernelRange) ranges; /* sorted; at most one for each function in the kernel */
} KernelNames;

void kernel_names_deinit(KernelNames *names);

/* The frames hold no references, and last until the next call that forgets. */
void kernel_names_resolve(KernelNames *names, const __u64 *addresses, size_t n, KernelFrame *ret_frames);
/* Tells of code that was generated, or with a NULL name, of its end. */
void kernel_names_announce(KernelNames *names, uint64_t start, uint32_t size, const char *name);
/* Nothing tells when a module is unloaded, so their functions are looked up again after this. So is generated code, if
 * announcements were missed. */
void kernel_names_forget(KernelNames *names, bool generated_too);

/* `symbols` is KernelNames.symbols, or a snapshot of it. */
const char *kernel_frame_name(const Pool *symbols, KernelFrame frame);
FrameId kernel_frame_export(const Pool *symbols, KernelFrame frame, Profile *profile);
