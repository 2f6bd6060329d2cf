/* Works out a frame from x86-64 code alone, by following its branches and keeping track of the stack pointer. It needs
 * neither symbols nor the function's bounds. Answers are cached. */
#pragma once

#include "daemon/resolver/elf/image.h"
#include "daemon/resolver/unwind/rule.h"
#include "proto/base/table.h"

#define FLOW_PRESERVED_REGISTERS 6

typedef struct Flow {
        bool arrives;     /* at what was looked for */
        bool is_open;     /* some paths could not be followed, as after an indirect jump */
        bool makes_calls; /* on some path */
        /* On arrival, the stack pointer is `offset` from what register `base` was at the start; or it is NO_REGISTER. */
        uint8_t base;
        int32_t offset;
        int32_t saved[FLOW_PRESERVED_REGISTERS]; /* at a return, from where each was restored, from the CFA; or 0 */
} Flow;

typedef struct FlowQuery {
        uint64_t start;
        uint64_t goal; /* an address, or one of those below */
} FlowQuery;

enum {
        FLOW_NOWHERE,
        FLOW_RETURN,
        FLOW_RETURN_AFTER_CALL, /* the start is a return address */
};

#define FLOW_CACHE_INIT TABLE_INIT(FlowQuery, Flow)

/* Takes the instructions that it reads from `work_left`. With none left, it answers only from the cache, and else
 * returns false. */
bool flow_follow(Table *cache, const Image *image, FlowQuery query, int64_t *work_left, Flow *ret_flow);
/* For a flow that has arrived at a return. */
void flow_make_rule(const Flow *flow, Rule *rule);
