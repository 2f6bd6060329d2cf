#include "daemon/resolver/unwind/infer.h"

static bool walk_follow_flow(const Walk *walk, Flow *ret_flow) {
        FlowQuery query = { .goal = walk->exact ? FLOW_RETURN : FLOW_RETURN_AFTER_CALL };

        return walk_code_address(walk, &query.start) &&
               flow_follow(&walk->binary->flows, walk->binary->image, query, walk->work_left, ret_flow);
}

/* Generated code cannot be read, so nothing contradicts a return to it. */
bool infer_step_fits(Walk *caller, const Walk *callee) {
        if (!walk_locate(caller))
                return false;
        if (caller->exact || walk_is_in_generated_code(caller) || !caller->binary || caller->binary->failure)
                return true;

        Lead lead = call_site_leads_to(caller, callee);
        return lead >= LEAD_POSSIBLE ||
               (lead == LEAD_NO_CALL && walk_is_aligned(caller) && walk_find_rule(caller)->is_trampoline);
}

/* Libraries start a fiber by making up a return address, or from a stub that calls through a register and then traps;
 * musl's clone() is such a stub too. */
bool infer_is_root(const Walk *walk) {
        uint64_t address;
        Flow flow;

        if (walk->machine->stack->flags & USER_STACK_MAIN || walk->exact || !walk_is_aligned(walk) ||
            !walk_code_address(walk, &address))
                return false;

        CallKind kind = call_site_find(walk).kind;
        if (kind == CALL_NONE)
                return !walk->by_frame_pointer;
        return kind == CALL_INDIRECT && walk_follow_flow(walk, &flow) && !flow.arrives && !flow.is_open &&
               !flow.makes_calls;
}

bool infer_by_instructions(Walk *walk) {
        Rule rule = {};
        Trial trial;
        Flow flow;

        if (!walk_follow_flow(walk, &flow) || !flow.arrives)
                return false;

        flow_make_rule(&flow, &rule);
        if (!walk_apply(trial_init(&trial, walk), &rule) ||
            trial.machine.registers[REGISTER_SP] <= walk->machine->registers[REGISTER_SP] ||
            !infer_step_fits(&trial.walk, walk)) {
                walk->machine->missed |= trial.machine.missed;
                return false;
        }

        /* It is no inference if the frame pointer says the same. */
        trial.walk.by_frame_pointer = trial.machine.registers[REGISTER_SP] == walk->machine->registers[REGISTER_FP] + 16;
        trial.walk.inferred = !trial.walk.by_frame_pointer;
        trial_accept(&trial, walk);
        return true;
}

/* Code that leaves the register alone has its caller's frame pointer, or that of one further out. */
bool infer_by_frame_pointer(Walk *walk) {
        Trial trial;
        bool fits = walk_follow_frame_pointer(trial_init(&trial, walk)) && walk_locate(&trial.walk) &&
                    (walk_is_in_generated_code(&trial.walk) || call_site_leads_to(&trial.walk, walk) != LEAD_ELSEWHERE);

        walk->machine->missed |= trial.machine.missed;
        if (fits)
                trial_accept(&trial, walk);
        return fits;
}

bool infer_frameless_leaf(Walk *walk) {
        Rule rule = {};
        uint64_t address;
        Trial trial;

        arch_rule_for_frame(walk->machine->word_size, 0, &rule);
        if (!walk->exact || !walk_apply(trial_init(&trial, walk), &rule) || !walk_locate(&trial.walk) ||
            !walk_code_address(&trial.walk, &address) || !arch_follows_call(trial.walk.binary->image, address))
                return false;

        trial.walk.inferred = true;
        trial_accept(&trial, walk);
        return true;
}
