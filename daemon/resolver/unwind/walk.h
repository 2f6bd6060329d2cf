/* A position in a stack, and the steps from it that tables and frame pointers give. */
#pragma once

#include "daemon/resolver/binary.h"
#include "daemon/resolver/unwind/machine.h"

typedef struct AddressSpace {
        const Region *regions;
        size_t n_regions;
        const Table *binaries; /* FileId → Binary * */
        Process *process;      /* NULL unless a runtime is attached to it */
} AddressSpace;

struct Walk {
        const AddressSpace *space;
        Machine *machine;
        int64_t *work_left;   /* for inference, in instructions and words that are read */
        const Region *region; /* of the current frame */
        Binary *binary;
        bool exact;            /* the frame was interrupted, and did not call */
        bool by_frame_pointer; /* how it was reached */
        bool inferred;
        bool doubts_tables; /* so each step by them is checked */
        bool needs_root;    /* a step so far was likely but not proven, and stands only if a root is reached */
};

/* A copy of a walk, for a step that may be taken back. It points into itself, so it is made by trial_init() alone. */
typedef struct Trial {
        Walk walk;
        Machine machine;
} Trial;

Walk *trial_init(Trial *trial, const Walk *walk);
void trial_accept(const Trial *trial, Walk *walk);

Binary *region_binary(const AddressSpace *space, const Region *region);

static inline uint64_t region_offset(const Region *region, uint64_t address) {
        return address - region->start + region->offset;
}

/* A call that never returns may be its function's last instruction, so a caller is looked up within the call. */
static inline uint64_t walk_address(const Walk *walk) {
        return walk->machine->registers[REGISTER_PC] - !walk->exact;
}

/* Finds the region and the binary after a step. Fails outside code. */
bool walk_locate(Walk *walk);
/* Never NULL. It holds until the next call. */
const Rule *walk_find_rule(const Walk *walk);
bool walk_is_in_generated_code(const Walk *walk);
/* The program counter as linked, if the frame is in an ELF file that can be read. */
bool walk_code_address(const Walk *walk, uint64_t *ret_address);

/* These move to the caller's frame, or return false and leave the registers alone. */
bool walk_apply(Walk *walk, const Rule *rule);
bool walk_follow_frame_pointer(Walk *walk);
