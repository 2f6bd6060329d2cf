/* A frame's unused words hold return addresses from earlier calls. Such a stale address leads on through stale frames
 * and then joins the true stack, where the call does not fit: so every step after a search is checked, and one that
 * does not fit sends the search on to the next candidate. A walk that merely cannot go on ends the search, as a
 * candidate further out would leave out true frames. */
#include "daemon/resolver/unwind/search.h"

#include "daemon/resolver/unwind/infer.h"

#define FRAME_MAX_BYTES (32 * KIB)
#define SEARCHES_MAX 1024 /* they recurse */
/* Return addresses into generated code cannot be checked, so they are passed over. More than this are taken to be a
 * runtime's own stack, which is not to be shown as one frame. */
#define GENERATED_RETURNS_MAX 2
/* A prologue saves the caller's registers within this distance of the return address. */
#define SAVED_REGISTERS_BYTES 256

typedef enum Outcome {
        OUTCOME_ROOT,
        OUTCOME_CONTRADICTION,
        OUTCOME_STUCK,
} Outcome;

/* The innermost frames' registers are known until a search passes over a frame that may have changed them. */
typedef struct Skipped {
        unsigned n_searches;
        uint32_t unknown; /* a bit for each register */
        uint64_t end;     /* the address of the return address that was last found */
} Skipped;

static Outcome walk_checked(Walk *walk, Skipped skipped, Trace *trace);

/* The function that changed the register has saved it. Of the values that fit, the lowest leaves out no frame. */
static bool walk_recover_base(Walk *walk, const Rule *rule, Skipped skipped) {
        uint64_t *base = &walk->machine->registers[rule->cfa.base], best = UINT64_MAX, value = *base;
        Trial trial;

        for (uint64_t below = 8; below <= SAVED_REGISTERS_BYTES; below += 8) {
                trial_init(&trial, walk);
                trial.machine.registers[rule->cfa.base] = value;
                if (value >= walk->machine->registers[REGISTER_SP] && value < best && walk_apply(&trial.walk, rule) &&
                    infer_step_fits(&trial.walk, walk))
                        best = value;
                machine_read(&trial.machine, skipped.end - below, 8, &value);
        }
        if (best != UINT64_MAX)
                *base = best;
        return best != UINT64_MAX;
}

static bool walk_apply_checked(Walk *walk, Rule rule, Skipped *skipped) {
        Trial trial;

        if (rule.cfa.kind == OPERAND_REGISTER && skipped->unknown & 1U << rule.cfa.base &&
            !walk_recover_base(walk, &rule, *skipped))
                return false;
        if (!walk_apply(trial_init(&trial, walk), &rule)) {
                walk->machine->missed = trial.machine.missed;
                return false;
        }
        if (!infer_step_fits(&trial.walk, walk))
                return false;

        for (size_t i = 0; i < rule.n_saved; i++)
                skipped->unknown &= ~(UINT64_C(1) << rule.saved[i].target);
        trial_accept(&trial, walk);
        return true;
}

/* Makes the word at `slot` the return address, if it points into code. */
static bool trial_return_from(Trial *trial, const Walk *walk, uint64_t slot) {
        Walk *caller = trial_init(trial, walk);

        caller->exact = caller->by_frame_pointer = false;
        caller->inferred = true;
        trial->machine.registers[REGISTER_SP] = slot + 8;
        trial->machine.missed = false;
        return machine_read(&trial->machine, slot, 8, &trial->machine.registers[REGISTER_PC]) && walk_locate(caller);
}

static Outcome search_frame(const Walk *walk, Lead wanted, Skipped skipped, Trace *trace) {
        uint64_t sp = walk->machine->registers[REGISTER_SP];
        size_t n_frames = trace->n_frames, n_generated = 0;
        Trial trial = {};

        for (uint64_t slot = sp; slot - sp < FRAME_MAX_BYTES && !trial.machine.missed; slot += 8) {
                if (--*walk->work_left < 0)
                        return OUTCOME_STUCK;
                if (!trial_return_from(&trial, walk, slot) || (wanted != LEAD_PROVEN && !walk_is_aligned(&trial.walk)))
                        continue;

                bool is_generated = walk_is_in_generated_code(&trial.walk);
                Lead lead = is_generated ? LEAD_NO_CALL : call_site_leads_to(&trial.walk, walk);
                uint64_t address;

                /* A signal frame, or a return to a file that cannot be read, may be true or stale. */
                if (is_generated ? ++n_generated > GENERATED_RETURNS_MAX
                                 : !walk_code_address(&trial.walk, &address) || walk_find_rule(&trial.walk)->interrupts)
                        break;
                if (lead != wanted)
                        continue;

                Outcome outcome = walk_checked(
                        &trial.walk, (Skipped){ skipped.n_searches + 1, ~(1U << REGISTER_SP), slot }, trace);
                if (outcome != OUTCOME_CONTRADICTION)
                        return outcome;
                trace->n_frames = n_frames;
        }
        return OUTCOME_CONTRADICTION;
}

static Outcome walk_search(const Walk *walk, Skipped skipped, Trace *trace) {
        Outcome outcome = OUTCOME_CONTRADICTION;

        if (skipped.n_searches == SEARCHES_MAX)
                return OUTCOME_STUCK;
        if (!walk_is_in_generated_code(walk))
                outcome = search_frame(walk, LEAD_PROVEN, skipped, trace);
        if (outcome == OUTCOME_CONTRADICTION)
                outcome = search_frame(walk, LEAD_POSSIBLE, skipped, trace);
        return outcome == OUTCOME_ROOT ? OUTCOME_ROOT : OUTCOME_STUCK;
}

static Outcome walk_checked(Walk *walk, Skipped skipped, Trace *trace) {
        while (trace->n_frames < STACK_FRAMES_MAX && --*walk->work_left > 0) {
                const Rule *rule = walk_find_rule(walk);
                bool has_tables = rule->kind == RULE_OPERANDS;
                Rule copy = {};

                trace_add(trace, walk, rule);
                if (rule->kind == RULE_ROOT || (!has_tables && infer_is_root(walk)))
                        return *walk->work_left > 0 ? OUTCOME_ROOT : OUTCOME_STUCK;
                if (walk->binary && walk->binary->runtime.row->step)
                        return OUTCOME_STUCK;

                walk->machine->missed = false;
                memcpy(&copy, rule, rule_size(rule));
                if ((has_tables && walk_apply_checked(walk, copy, &skipped)) || infer_by_instructions(walk))
                        continue;
                if (has_tables && skipped.n_searches > 0)
                        return walk->machine->missed ? OUTCOME_STUCK : OUTCOME_CONTRADICTION;
                return walk_search(walk, skipped, trace);
        }
        return OUTCOME_STUCK;
}

bool search_stack(Walk *walk, Trace *trace) {
        return walk_locate(walk) && walk_checked(walk, (Skipped){}, trace) == OUTCOME_ROOT;
}
