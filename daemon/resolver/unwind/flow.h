/* Works out a frame from x86-64 code alone, by following its branches and keeping track of the stack pointer. It needs
 * neither symbols nor the function's bounds. Answers are cached. */
#pragma once

#include "daemon/resolver/elf/image.h"
#include "daemon/resolver/unwind/rule.h"
#include "proto/base/pool.h"

#define FLOW_RULE_OPERANDS 7

typedef struct Flow {
        bool arrives;           /* at what was looked for */
        bool has_switch;        /* whose cases are not followed */
        bool jumps_away;        /* to an address that is not known */
        bool jumps_by_pointer;  /* one such is not from a global variable */
        bool jumps_in_frame;    /* or is no tail call, as where an interpreter is entered */
        bool is_too_long;       /* to follow all paths */
        bool makes_calls;       /* on some path */
        bool has_size;          /* which is the following */
        bool has_frame_pointer; /* so the stack may have grown by more on other paths */
        int32_t size_bytes;     /* by which the stack has grown on arrival, or else at the first `switch` */
        /* The parts of a rule: for the start, if the goal is a return; or for the goal, if the start is an entry. There
         * is none unless something is saved. */
        uint8_t n_saved;
        Operand cfa, saved[FLOW_RULE_OPERANDS];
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

typedef struct FlowCache {
        Table by_query; /* → an ID in `flows`, as most are alike */
        Pool flows;
} FlowCache;

#define FLOW_CACHE_INIT ((FlowCache){ TABLE_INIT(FlowQuery, uint32_t), .flows.only_grows = true })

/* Empties it; it can be used again. */
void flow_cache_deinit(FlowCache *cache);

/* Takes the instructions that it reads from `work_left`. With none left, it answers only from the cache, and else
 * returns false. */
bool flow_follow(FlowCache *cache, const Image *image, FlowQuery query, int64_t *work_left, Flow *ret_flow);

/* Whether all paths were followed to their ends, and none arrives. */
static inline bool flow_never_arrives(const Flow *flow) {
        return !flow->arrives && !flow->has_switch && !flow->jumps_away && !flow->is_too_long;
}

/* Fills a blank rule, if the flow has one. */
bool flow_make_rule(const Flow *flow, Rule *rule);
