/* A process that maps a runtime: what the runtime's row keeps of it, and its memory, which the daemon reads for us.
 *
 * The process runs on meanwhile, and may be hostile. What a read gives was there at some time after the sample, up to a
 * second later, and two reads need not agree. Once the process has gone, what was read just before is all there is. */
#pragma once

#include "daemon/resolver/runtimes/runtime.h"

/* For one call of process_read(). */
#define PROCESS_READ_MAX_BYTES MIB
/* Past this, a row's state is freed, and made anew. */
#define PROCESS_STATE_MAX_BYTES (12 * MIB)

typedef struct Memory Memory;

struct Process {
        const RuntimeFile *file;
        const Image *image; /* of that file */
        uint64_t bias;      /* an address as linked, plus this, is where it lies in the process */
        uint64_t sample_ns; /* CLOCK_BOOTTIME, of the sample at hand */
        uint64_t id;
        Memory *memory;
        bool failed; /* a read has, since the sample's start or since the row cleared this */

        /* The row's to set. */
        void *state;
        size_t state_bytes;       /* roughly what that holds */
        struct process_hint hint; /* for BPF */
        char unsupported[RUNTIME_VERSION_BYTES];
};

/* All or nothing: on failure the bytes are zeroes. */
bool process_read(Process *process, uint64_t address, void *ret_bytes, size_t size);
/* Of 1 to 8 bytes; 0 on failure. As with a Cursor, check `failed` once after a run of reads. */
uint64_t process_unsigned(Process *process, uint64_t address, size_t size);
/* One that ends with a NUL. It is cut to fit, and "" on failure. */
bool process_string(Process *process, uint64_t address, char *ret_text, size_t size);
/* Replaces what `buffer` holds. */
Cursor process_bytes(Process *process, uint64_t address, size_t size, Bytes *buffer);

/* Between these two, a read that would have to wait fails, and is noted. The second returns whether any did. */
void process_begin_gathering(Process *process);
bool process_end_gathering(Process *process);
/* Brings all that was noted into the cache. */
bool process_fetch_gathered(Process *process);

/* Makes the next read of this word a later one than all so far. */
void process_expire(Process *process, uint64_t address);

static inline uint64_t process_word(Process *process, uint64_t address) {
        return process_unsigned(process, address, sizeof(uint64_t));
}

/* Where a symbol that the runtime's file exports lies in the process, or 0. */
uint64_t process_symbol(const Process *process, const char *name);
