#include "daemon/resolver/unwind/infer.h"

/* To check a step costs about as much as to read this many instructions. */
#define CHECK_WORK 8

static bool walk_follow_flow(const Walk *walk, Flow *ret_flow) {
        FlowQuery query = { .goal = walk->exact ? FLOW_RETURN : FLOW_RETURN_AFTER_CALL };

        return walk_code_address(walk, &query.start) &&
               flow_follow(&walk->binary->flows, walk->binary->image, query, walk->work_left, ret_flow);
}

static bool walk_may_be_in_fiber(const Walk *walk) {
        return !(walk->machine->stack->flags & USER_STACK_MAIN) && !walk->exact && walk_is_aligned(walk);
}

/* Wrong tables lead to 0 too, as in parts of LuaJIT: but on the main stack, or a word away from a return address. */
bool walk_has_left_fiber(const Walk *walk) {
        return walk->machine->registers[REGISTER_PC] == 0 && walk_may_be_in_fiber(walk);
}

/* Generated code cannot be read, so nothing contradicts a return to it. */
static bool step_fits(Walk *caller, const Walk *callee) {
        *caller->work_left -= CHECK_WORK;
        if (!walk_locate(caller))
                return walk_has_left_fiber(caller);
        if (caller->exact || walk_is_in_generated_code(caller) || !caller->binary || caller->binary->failure)
                return true;

        Lead lead = call_site_leads_to(caller, callee);
        if (lead != LEAD_NO_CALL)
                return lead != LEAD_ELSEWHERE;

        const Rule *rule = walk_find_rule(caller);
        return rule->is_trampoline ? walk_is_aligned(caller)
                                   : rule->kind == RULE_UNKNOWN && walk_may_be_in_fiber(caller);
}

static bool trial_accept_if(bool fits, const Trial *trial, Walk *walk) {
        walk->machine->missed |= trial->machine.missed;
        if (fits)
                trial_accept(trial, walk);
        return fits;
}

/* Libraries start a fiber by making up a return address, or from a stub that calls through a register and then traps;
 * musl's clone() is such a stub too. */
bool infer_is_root(const Walk *walk) {
        uint64_t address;
        Flow flow;

        if (!walk_may_be_in_fiber(walk) || !walk_code_address(walk, &address))
                return false;

        CallKind kind = call_site_find(walk).kind;
        if (kind == CALL_NONE)
                return !walk->by_frame_pointer;
        return kind == CALL_INDIRECT && walk_follow_flow(walk, &flow) && flow_never_arrives(&flow) && !flow.makes_calls;
}

bool infer_return_is_hidden(const Walk *walk) {
        Flow flow;

        return walk_follow_flow(walk, &flow) && !flow.arrives && !flow.is_too_long;
}

bool infer_rule(const Walk *walk, Rule *rule) {
        FlowQuery query;
        Flow flow;

        if (walk_follow_flow(walk, &flow) && flow_make_rule(&flow, rule))
                return true;
        return walk_find_entry(walk, &query.start) && walk_code_address(walk, &query.goal) &&
               flow_follow(&walk->binary->flows, walk->binary->image, query, walk->work_left, &flow) &&
               flow_make_rule(&flow, rule);
}

bool infer_by_rule(Walk *walk, const Rule *rule) {
        Trial trial;

        return trial_accept_if(walk_apply(trial_init(&trial, walk), rule) && step_fits(&trial.walk, walk), &trial,
                               walk);
}

/* It is no inference if the frame pointer says the same, and then any call will do: to follow it is the dearest part.
 */
bool infer_by_instructions(Walk *walk) {
        const uint64_t *registers = walk->machine->registers;
        Rule rule = {};
        Trial trial;
        Walk *caller = trial_init(&trial, walk);
        bool applies = infer_rule(walk, &rule) && walk_apply(caller, &rule) &&
                       trial.machine.registers[REGISTER_SP] >= registers[REGISTER_SP];
        bool agrees = trial.machine.registers[REGISTER_SP] == registers[REGISTER_FP] + 16;
        bool fits = applies && ((agrees && walk_locate(caller) && call_site_find(caller).kind != CALL_NONE) ||
                                step_fits(caller, walk));

        caller->by_frame_pointer = agrees;
        caller->inferred = !agrees;
        return trial_accept_if(fits, &trial, walk);
}

/* Code that leaves the register alone has its caller's frame pointer, or that of one further out. */
bool infer_by_frame_pointer(Walk *walk) {
        Trial trial;

        return trial_accept_if(walk_follow_frame_pointer(trial_init(&trial, walk)) && step_fits(&trial.walk, walk),
                               &trial, walk);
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
