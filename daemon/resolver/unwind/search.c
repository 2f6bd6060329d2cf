/* A frame's unused words hold return addresses from earlier calls. Such a stale address leads on through stale frames
 * and then joins the true stack, where the call does not fit. So the steps after a candidate are checked, and one that
 * does not fit sends the search on to the next. */
#include "daemon/resolver/unwind/search.h"

#include "daemon/resolver/runtimes/frames.h"
#include "daemon/resolver/unwind/infer.h"

#define FRAME_MAX_BYTES (32 * KIB)
#define STEPS_CHECKED 12
/* An unlikely return address is taken to be stale only if a likelier one follows within this distance. */
#define STALE_FRAMES_BYTES 512
/* Return addresses into generated code cannot be checked, so they are passed over. More than this are taken to be a
 * runtime's own stack, which is not to be shown as one frame. */
#define GENERATED_RETURNS_MAX 2
/* A prologue saves the caller's registers within this distance of the return address. */
#define SAVED_REGISTERS_BYTES 256

/* Finds the value of a register that a CFA is based on, and that the searched frame may have changed. If so it has
 * saved it, below `end`. Of the values that fit, the lowest leaves out no frame. */
static bool walk_recover_base(const Walk *walk, const Rule *rule, uint64_t end, uint64_t *ret_value) {
        uint64_t value = walk->machine->registers[rule->cfa.base];
        Trial trial;

        *ret_value = UINT64_MAX;
        for (uint64_t below = 8; below <= SAVED_REGISTERS_BYTES; below += 8) {
                trial_init(&trial, walk);
                trial.machine.registers[rule->cfa.base] = value;
                if (value >= walk->machine->registers[REGISTER_SP] && value < *ret_value &&
                    infer_by_rule(&trial.walk, rule) && frame_size_leads_to(&trial.walk, walk) != LEAD_ELSEWHERE)
                        *ret_value = value;
                machine_read(&trial.machine, end - 8 - below, 8, &value);
        }
        return *ret_value != UINT64_MAX;
}

/* Such a rule does not outlive the next look-up of one, even as a copy. */
static bool rule_has_expressions(const Rule *rule) {
        bool found = rule->cfa.kind >= OPERAND_EXPRESSION;

        for (size_t i = 0; i < rule->n_saved; i++)
                found |= rule->saved[i].kind >= OPERAND_EXPRESSION;
        return found;
}

/* Whether the next steps are free of contradiction. Mends those of the candidate's registers that they need.
 * An unlikely step may be where stale frames join true ones, so the search goes no further than that. */
static bool candidate_holds(Walk *candidate, uint64_t *end) {
        uint64_t *registers = candidate->machine->registers;
        uint32_t unknown = ~(1U << REGISTER_SP);
        Trial trial, callee;
        Walk *walk = trial_init(&trial, candidate);

        for (unsigned i = 0; i < STEPS_CHECKED; i++) {
                const Rule *found = walk_find_rule(walk);
                Rule rule = {};

                if (found->kind == RULE_OPERANDS)
                        memcpy(&rule, found, rule_size(found));
                else if (found->kind != RULE_UNKNOWN || infer_is_root(walk) || !infer_rule(walk, &rule))
                        return true;

                if (!rule_has_expressions(&rule) && unknown & 1U << rule.cfa.base) {
                        if (!walk_recover_base(walk, &rule, registers[REGISTER_SP], &registers[rule.cfa.base]))
                                return false;
                        trial.machine.registers[rule.cfa.base] = registers[rule.cfa.base];
                        unknown &= ~(1U << rule.cfa.base);
                }
                for (size_t k = 0; k < rule.n_saved; k++)
                        unknown &= (uint32_t) ~(UINT64_C(1) << rule.saved[k].target);

                trial.machine.missed = false;
                trial_init(&callee, walk);
                if (!infer_by_rule(walk, &rule))
                        return trial.machine.missed && trial.machine.stack->flags & USER_STACK_TRUNCATED;
                if (!walk->exact && call_site_leads_to(walk, &callee.walk) == LEAD_UNLIKELY) {
                        *end = MIN(*end, trial.machine.registers[REGISTER_SP]);
                        return false;
                }
        }
        return true;
}

/* Makes the word at `slot` the return address, if it points into code. */
static bool trial_return_from(Trial *trial, uint64_t slot) {
        trial->machine.registers[REGISTER_SP] = slot + 8;
        return machine_read(&trial->machine, slot, 8, &trial->machine.registers[REGISTER_PC]) &&
               walk_locate(&trial->walk);
}

/* Takes the first return address below `end` that is as well supported as is wanted. */
static bool search_frame(Walk *walk, uint64_t end, Lead wanted) {
        size_t n_generated = 0;
        uint64_t address;
        Trial trial;
        Walk *caller = trial_init(&trial, walk);

        caller->exact = caller->by_frame_pointer = trial.machine.missed = false;
        caller->inferred = true;
        for (uint64_t slot = walk->machine->registers[REGISTER_SP];
             slot < end && !trial.machine.missed && --*walk->work_left > 0; slot += 8) {
                if (!trial_return_from(&trial, slot) || (wanted != LEAD_PROVEN && !walk_is_aligned(caller)))
                        continue;

                /* A signal frame, or a return to code that cannot be read, may be true or stale. */
                if (wanted != LEAD_PROVEN &&
                    (walk_is_in_generated_code(caller)
                             ? ++n_generated > GENERATED_RETURNS_MAX
                             : !walk_code_address(caller, &address) || walk_find_rule(caller)->interrupts))
                        return false;

                Lead lead = call_site_leads_to(caller, walk);
                if (lead == LEAD_UNLIKELY && wanted != LEAD_PROVEN &&
                    candidate_holds(trial_init(&(Trial){}, caller), &end))
                        end = MIN(end, slot + STALE_FRAMES_BYTES);
                if (lead < wanted)
                        continue;

                if (candidate_holds(caller, &end) || wanted == LEAD_PROVEN) {
                        caller->needs_root |= wanted != LEAD_PROVEN;
                        trial_accept(&trial, walk);
                        return true;
                }
                memcpy(trial.machine.registers, walk->machine->registers, sizeof(trial.machine.registers));
        }
        return false;
}

/* A frame pointer may be that of a caller, so the words below it are searched first. Not so in a chain of generated
 * frames, nor in generated code that a runtime has declined: there that would cost much, and could only mislead. */
bool search_caller(Walk *walk) {
        bool is_generated = walk_is_in_generated_code(walk);
        uint64_t end = walk->machine->registers[REGISTER_SP] + FRAME_MAX_BYTES;
        Trial trial;
        bool has_chain = infer_by_frame_pointer(trial_init(&trial, walk));

        if (has_chain)
                end = MIN(end, walk->machine->registers[REGISTER_FP]);
        if (is_generated && (walk_has_runtime_frames(walk) || (has_chain && walk_is_in_generated_code(&trial.walk))))
                end = 0;

        if (!is_generated && search_frame(walk, end, LEAD_PROVEN))
                return true;
        if ((is_generated || (!has_chain && !walk->doubts_tables && infer_return_is_hidden(walk))) &&
            search_frame(walk, end, LEAD_POSSIBLE))
                return true;

        walk->machine->missed |= trial.machine.missed;
        if (has_chain)
                trial_accept(&trial, walk);
        return has_chain;
}
