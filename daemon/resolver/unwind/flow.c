#include "daemon/resolver/unwind/flow.h"

#include "daemon/resolver/unwind/instruction.h"

#define INSTRUCTIONS_MAX 10000
#define STORES_MAX 12
#define FLOWS_MAX 49000
#define PROBE_LOOP_MAX_BYTES 24
#define PROBE_STEP_BYTES 4096
#define OFFSET_MAX (1 << 30)

static const uint8_t preserved[FLOW_RULE_OPERANDS - 1] = { 3, 6, 12, 13, 14, 15 }; /* rbx, rbp and r12 to r15 */

enum {
        VALUE_UNKNOWN,
        VALUE_SUM,    /* register `base` plus `offset` */
        VALUE_LOADED, /* the word at such a sum that is itself indirect */
        VALUE_ADDED,  /* the sum of two registers, as is the target of a `switch` in position-independent code */
};

/* In terms of the registers and the memory at the start. */
typedef struct Value {
        uint8_t kind, base;
        bool is_indirect; /* the word at the register plus `slot` takes its place, as where a stack is realigned */
        int32_t slot, offset;
} Value;

typedef struct Path {
        uint64_t address;
        Value registers[REGISTER_COUNT]; /* that of NO_REGISTER stays unknown */
        Value sp_at_call;                /* the highest */
        size_t n_stores;
        struct {
                Value address, value;
        } stores[STORES_MAX];
} Path;

typedef ARRAY(Path) Paths;

/* Nothing shows that a call never returns, and what follows one that does not is other code. So paths with fewer calls
 * go first. The targets of a `switch` or of an interpreter's dispatch are not known, but the code after the jump is
 * nearly always one of them: that is the last resort. */
typedef struct Explorer {
        const Image *image;
        uint64_t goal;
        Paths now, after_call, after_jump;
        Table visited;
        size_t n_instructions;
        Flow flow;
        Flow tail_call; /* serves if no path returns */
} Explorer;

static Value value_add(Value value, int64_t offset) {
        if (offset == 0)
                return value;
        if (value.kind != VALUE_SUM || offset <= -OFFSET_MAX - value.offset || offset >= OFFSET_MAX - value.offset)
                return (Value){};
        value.offset += (int32_t) offset;
        return value;
}

static Value value_load(Value address) {
        if (address.kind != VALUE_SUM)
                return (Value){};
        if (!address.is_indirect)
                return (Value){ VALUE_SUM, address.base, true, address.offset };
        address.kind = VALUE_LOADED;
        return address;
}

static bool values_share_base(Value a, Value b) {
        return a.kind == b.kind && (a.kind == VALUE_SUM || a.kind == VALUE_LOADED) && a.base == b.base &&
               a.is_indirect == b.is_indirect && a.slot == b.slot;
}

static bool values_equal(Value a, Value b) {
        return values_share_base(a, b) && a.offset == b.offset;
}

static Value value_of_register(uint8_t reg) {
        return (Value){ VALUE_SUM, reg };
}

/* Of a sum. */
static Operand value_operand(Value value, uint8_t target) {
        return (Operand){ value.is_indirect ? OPERAND_INDIRECT : OPERAND_REGISTER, target, value.base,
                          .slot = value.slot, .offset = value.offset };
}

static size_t path_find_store(const Path *path, Value address) {
        size_t i = 0;

        while (i < path->n_stores && !values_equal(path->stores[i].address, address))
                i++;
        return i;
}

static Value path_load(const Path *path, Value address) {
        size_t i = path_find_store(path, address);

        return i < path->n_stores ? path->stores[i].value : value_load(address);
}

/* Only the first few are kept, which are those of a prologue. */
static void path_store(Path *path, Value address, Value value) {
        size_t i = path_find_store(path, address);

        if (address.kind != VALUE_SUM || i == STORES_MAX)
                return;
        path->n_stores = MAX(path->n_stores, i + 1);
        path->stores[i].address = address;
        path->stores[i].value = value;
}

static void path_set(Path *path, uint8_t reg, Value value) {
        if (reg != NO_REGISTER)
                path->registers[reg] = value;
}

static void path_pop(Path *path, uint8_t reg) {
        Value value = path_load(path, path->registers[REGISTER_SP]);

        path->registers[REGISTER_SP] = value_add(path->registers[REGISTER_SP], 8);
        path_set(path, reg, value);
}

static bool path_is_above_calls(const Path *path) {
        Value sp = path->registers[REGISTER_SP];

        return !values_share_base(sp, path->sp_at_call) || sp.offset > path->sp_at_call.offset;
}

static void path_compute(Path *path, const Instruction *instruction) {
        Value *registers = path->registers, operand = value_add(registers[instruction->base], instruction->offset);
        Value value = registers[instruction->reg];

        switch (instruction->operation) {
        case OPERATION_SET:
                return path_set(path, instruction->reg, operand);
        case OPERATION_ADD:
                return path_set(path, instruction->reg, (Value){ VALUE_ADDED });
        case OPERATION_LOAD:
                return path_set(path, instruction->reg, path_load(path, operand));
        case OPERATION_STORE:
                return path_store(path, operand, value);
        case OPERATION_PUSH:
                registers[REGISTER_SP] = value_add(registers[REGISTER_SP], -8);
                return path_store(path, registers[REGISTER_SP], value);
        case OPERATION_POP:
                return path_pop(path, instruction->reg);
        case OPERATION_LEAVE:
                registers[REGISTER_SP] = registers[REGISTER_FP];
                return path_pop(path, REGISTER_FP);
        case OPERATION_CALL:
                if (!path->sp_at_call.kind || path_is_above_calls(path))
                        path->sp_at_call = registers[REGISTER_SP];
                for (uint8_t reg = 0; reg < INSTRUCTION_REGISTERS; reg++)
                        if (reg != REGISTER_SP && !memchr(preserved, reg, sizeof(preserved)))
                                registers[reg] = (Value){};
                return;
        default:
                return;
        }
}

static void path_measure(const Path *path, Flow *flow) {
        Value sp = path->registers[REGISTER_SP];

        flow->has_size = values_share_base(sp, value_of_register(REGISTER_SP));
        flow->size_bytes = -sp.offset;
        flow->has_frame_pointer =
                values_equal(path->registers[REGISTER_FP], value_add(value_of_register(REGISTER_SP), -8));
}

static void flow_save(Flow *flow, uint8_t target, int64_t offset) {
        flow->saved[flow->n_saved++] = (Operand){ OPERAND_AT_CFA, target, .offset = offset };
}

/* The caller's registers are where the prologue has stored them. */
static void path_reach_goal(const Path *path, Flow *flow) {
        flow->arrives = true;
        path_measure(path, flow);
        if (!flow->has_size || flow->has_frame_pointer)
                return;

        flow->cfa = (Operand){ OPERAND_REGISTER, .base = REGISTER_SP, .offset = flow->size_bytes + 8 };
        flow_save(flow, REGISTER_PC, -8);
        for (size_t i = 0; i < ELEMENTSOF(preserved); i++)
                for (size_t k = 0; k < path->n_stores; k++)
                        if (values_equal(path->stores[k].value, value_of_register(preserved[i])) &&
                            values_share_base(path->stores[k].address, path->registers[REGISTER_SP])) {
                                flow_save(flow, preserved[i], path->stores[k].address.offset - 8);
                                break;
                        }
}

/* The caller's registers are what the epilogue has made of them. */
static void path_return(const Path *path, Flow *flow) {
        Value sp = path->registers[REGISTER_SP];

        flow->arrives = true;
        flow->cfa = value_operand(sp, REGISTER_SP);
        flow->cfa.offset += 8;
        for (size_t i = 0; i < FLOW_RULE_OPERANDS; i++) {
                uint8_t target = i == 0 ? REGISTER_PC : preserved[i - 1];
                Value value = i == 0 ? path_load(path, sp) : path->registers[target];

                if (value.kind == VALUE_SUM && !values_equal(value, value_of_register(target)))
                        flow->saved[flow->n_saved++] = value_operand(value, target);
                else if (values_share_base(value, value_load(sp)))
                        flow_save(flow, target, (int64_t) value.offset - sp.offset - 8);
        }
}

/* The return address may have been popped into a register, as in vfork(). A path that has run on into the next function
 * returns with the stack pointer that it had at a call. */
static bool path_can_return(const Path *path) {
        Value sp = path->registers[REGISTER_SP], target = path_load(path, sp);
        bool was_popped = values_equal(target, value_of_register(target.base)) && !path->sp_at_call.kind;

        return (values_equal(target, value_load(sp)) || was_popped) && path_is_above_calls(path);
}

static bool explorer_seeks_return(const Explorer *explorer) {
        return explorer->goal == FLOW_RETURN || explorer->goal == FLOW_RETURN_AFTER_CALL;
}

static void explorer_pass_jump(Explorer *explorer, const Path *path) {
        if (explorer_seeks_return(explorer))
                array_push(&explorer->after_jump, *path);
}

static void explorer_leave(Explorer *explorer, Path *path, const Instruction *instruction) {
        Value *sp = &path->registers[REGISTER_SP], target = path->registers[instruction->reg];
        bool is_jump = instruction->is_indirect;
        Flow *flow = &explorer->flow;

        if (is_jump && (instruction->through_table || target.kind == VALUE_ADDED)) {
                if (!EXCHANGE(flow->has_switch, true))
                        path_measure(path, flow);
                return explorer_pass_jump(explorer, path);
        }
        if (is_jump && values_equal(target, value_load(value_add(*sp, -8)))) { /* a return, by a pop and a jump */
                *sp = value_add(*sp, -8);
                is_jump = false;
        }
        flow->jumps_away |= is_jump || !values_equal(path_load(path, *sp), value_load(*sp));
        flow->jumps_by_pointer |= is_jump && !instruction->through_slot;
        flow->jumps_in_frame |= is_jump && !values_equal(*sp, value_of_register(REGISTER_SP));

        if (is_jump && !instruction->through_slot &&
            (values_equal(*sp, value_of_register(REGISTER_SP)) || !path_can_return(path)))
                return explorer_pass_jump(explorer, path);
        if (!explorer_seeks_return(explorer) || !path_can_return(path))
                return;
        if (!is_jump || instruction->through_slot)
                path_return(path, flow);
        else if (!explorer->tail_call.arrives)
                path_return(path, &explorer->tail_call); /* it follows an epilogue, unlike an interpreter's jump */
}

/* With -fstack-clash-protection, a large frame grows by a page at a time, in a short loop that ends at r11. */
static void path_finish_probes(Path *path, const Instruction *branch) {
        Value *sp = &path->registers[REGISTER_SP], end = path->registers[11];

        if (branch->offset < 0 && branch->offset >= -PROBE_LOOP_MAX_BYTES && values_share_base(*sp, end) &&
            end.offset < sp->offset && (sp->offset - end.offset) % PROBE_STEP_BYTES == 0)
                *sp = end;
}

static bool instruction_transfers_control(const Instruction *instruction) {
        return instruction->operation == OPERATION_RETURN || instruction->operation == OPERATION_JUMP ||
               instruction->operation == OPERATION_CALL || instruction->operation == OPERATION_BRANCH;
}

/* Paths that have met end at the next transfer of control: to note every instruction would cost more than it saves. */
static void explorer_follow(Explorer *explorer, Path *path) {
        while (explorer->n_instructions < INSTRUCTIONS_MAX) {
                explorer->n_instructions++;
                if (path->address == explorer->goal)
                        return path_reach_goal(path, &explorer->flow);

                Instruction instruction = instruction_decode(image_at(explorer->image, path->address));
                if (instruction_transfers_control(&instruction) &&
                    EXCHANGE(*(bool *) table_put(&explorer->visited, &path->address), true))
                        return;
                path->address += instruction.size;
                if (instruction.operation == OPERATION_TRAP)
                        return;
                if (instruction.operation == OPERATION_RETURN ||
                    (instruction.operation == OPERATION_JUMP && instruction.is_indirect))
                        return explorer_leave(explorer, path, &instruction);

                path_compute(path, &instruction);
                if (instruction.operation == OPERATION_CALL) {
                        explorer->flow.makes_calls = true;
                        array_push(&explorer->after_call, *path);
                        return;
                }
                if (instruction.operation == OPERATION_BRANCH) {
                        path_finish_probes(path, &instruction);
                        array_push(&explorer->now, *path);
                }
                if (instruction.operation == OPERATION_BRANCH || instruction.operation == OPERATION_JUMP)
                        path->address += (uint64_t) instruction.offset;
        }
}

static Flow explore(const Image *image, FlowQuery query, int64_t *work_left) {
        Explorer explorer = { image, query.goal, .visited = TABLE_INIT(uint64_t, bool) };
        Path path = { query.start };

        for (uint8_t reg = 0; reg < INSTRUCTION_REGISTERS; reg++)
                path.registers[reg] = value_of_register(reg);
        if (query.goal == FLOW_RETURN_AFTER_CALL)
                path_compute(&path, &(Instruction){ OPERATION_CALL });

        for (array_push(&explorer.now, path); explorer.now.n > 0 && !explorer.flow.arrives;) {
                path = explorer.now.items[--explorer.now.n];
                explorer_follow(&explorer, &path);
                if (explorer.now.n == 0)
                        explorer.now = EXCHANGE(explorer.after_call, explorer.now);
                if (explorer.now.n == 0 && !explorer.tail_call.arrives)
                        explorer.now = EXCHANGE(explorer.after_jump, explorer.now);
        }

        explorer.flow.is_too_long = explorer.n_instructions == INSTRUCTIONS_MAX;
        *work_left -= (int64_t) explorer.n_instructions;
        array_deinit(&explorer.now);
        array_deinit(&explorer.after_call);
        array_deinit(&explorer.after_jump);
        table_deinit(&explorer.visited);
        return !explorer.flow.arrives && explorer.tail_call.arrives ? explorer.tail_call : explorer.flow;
}

void flow_cache_deinit(FlowCache *cache) {
        table_deinit(&cache->by_query);
        pool_deinit(&cache->flows);
}

bool flow_follow(FlowCache *cache, const Image *image, FlowQuery query, int64_t *work_left, Flow *ret_flow) {
        const uint32_t *cached = table_get(&cache->by_query, &query);

        if (cached) {
                *ret_flow = *(const Flow *) pool_get(&cache->flows, *cached);
                return true;
        }
        if (*work_left <= 0)
                return false;
        if (cache->by_query.n >= FLOWS_MAX)
                flow_cache_deinit(cache);

        *ret_flow = explore(image, query, work_left);
        *(uint32_t *) table_put(&cache->by_query, &query) = pool_add(&cache->flows, ret_flow, sizeof(*ret_flow));
        return true;
}

bool flow_make_rule(const Flow *flow, Rule *rule) {
        if (flow->n_saved == 0)
                return false;

        rule->kind = RULE_OPERANDS;
        rule->cfa = flow->cfa;
        rule->n_saved = flow->n_saved;
        memcpy(rule->saved, flow->saved, sizeof(flow->saved));
        return true;
}
