#include "daemon/resolver/unwind/flow.h"

#include "daemon/resolver/unwind/instruction.h"

#define INSTRUCTIONS_MAX 10000
#define STORES_MAX 12
#define FLOWS_MAX 50000
#define OFFSET_MAX (1 << 30)

static const uint8_t preserved[FLOW_PRESERVED_REGISTERS] = { 3, 6, 12, 13, 14, 15 }; /* rbx, rbp and r12 to r15 */

enum {
        VALUE_UNKNOWN,
        VALUE_SUM,    /* register `base` plus `offset` */
        VALUE_LOADED, /* the word there */
};

/* In terms of the registers and the memory at the start. */
typedef struct Value {
        uint8_t kind, base;
        int32_t offset;
} Value;

typedef struct Path {
        uint64_t address;
        Value registers[NO_REGISTER + 1]; /* the last stays unknown */
        Value sp_at_call;
        size_t n_stores;
        struct {
                Value address, value;
        } stores[STORES_MAX];
} Path;

typedef ARRAY(Path) Paths;

/* Nothing shows that a call never returns, and what follows one that does not is other code. So paths with fewer calls
 * go first. */
typedef struct Explorer {
        const Image *image;
        uint64_t goal;
        Paths now, after_call;
        Table visited;
        Flow flow;
        Flow tail_call; /* serves if no path returns */
} Explorer;

static Value value_add(Value value, int64_t offset) {
        int64_t sum = value.offset + offset;

        if (offset == 0)
                return value;
        return value.kind == VALUE_SUM && llabs(sum) < OFFSET_MAX ? (Value){ VALUE_SUM, value.base, (int32_t) sum }
                                                                  : (Value){};
}

static bool values_share_base(Value a, Value b) {
        return a.kind == VALUE_SUM && b.kind == VALUE_SUM && a.base == b.base;
}

static size_t path_find_store(const Path *path, Value address) {
        size_t i = 0;

        while (i < path->n_stores &&
               !(values_share_base(path->stores[i].address, address) && path->stores[i].address.offset == address.offset))
                i++;
        return i;
}

static Value path_load(const Path *path, Value address) {
        size_t i = path_find_store(path, address);

        if (i < path->n_stores)
                return path->stores[i].value;
        return address.kind == VALUE_SUM ? (Value){ VALUE_LOADED, address.base, address.offset } : (Value){};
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

static void path_compute(Path *path, const Instruction *instruction) {
        Value *registers = path->registers, operand = value_add(registers[instruction->base], instruction->offset);
        Value value = registers[instruction->reg];

        switch (instruction->operation) {
        case OPERATION_SET:
                return path_set(path, instruction->reg, operand);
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
                path->sp_at_call = registers[REGISTER_SP];
                for (uint8_t reg = 0; reg < INSTRUCTION_REGISTERS; reg++)
                        if (reg != REGISTER_SP && !memchr(preserved, reg, sizeof(preserved)))
                                registers[reg] = (Value){};
                return;
        default:
                return;
        }
}

static void path_arrive(const Path *path, Flow *flow) {
        Value sp = path->registers[REGISTER_SP];

        flow->arrives = true;
        flow->base = sp.kind == VALUE_SUM ? sp.base : NO_REGISTER;
        flow->offset = sp.offset;
        for (size_t i = 0; i < ELEMENTSOF(preserved); i++) {
                Value value = path->registers[preserved[i]];

                flow->saved[i] = value.kind == VALUE_LOADED && value.base == sp.base ? value.offset - sp.offset - 8 : 0;
        }
}

/* A path that has run on into the next function returns with the stack pointer that it had at the last call. */
static bool path_can_return(const Path *path) {
        Value sp = path->registers[REGISTER_SP];

        return sp.kind == VALUE_SUM && path_find_store(path, sp) == path->n_stores &&
               !(values_share_base(sp, path->sp_at_call) && sp.offset <= path->sp_at_call.offset);
}

static void explorer_leave(Explorer *explorer, const Path *path, const Instruction *instruction) {
        Value sp = path->registers[REGISTER_SP];
        bool returns = (explorer->goal == FLOW_RETURN || explorer->goal == FLOW_RETURN_AFTER_CALL) &&
                       path_can_return(path);

        explorer->flow.is_open |= instruction->is_indirect || sp.kind != VALUE_SUM;
        if (returns && (!instruction->is_indirect || instruction->through_slot))
                path_arrive(path, &explorer->flow);
        else if (returns && !explorer->tail_call.arrives && (sp.base != REGISTER_SP || sp.offset > 0))
                path_arrive(path, &explorer->tail_call); /* it follows an epilogue, unlike the jump of a switch */
}

static void explorer_follow(Explorer *explorer, Path *path) {
        while (explorer->visited.n < INSTRUCTIONS_MAX) {
                bool *visited = table_put(&explorer->visited, &path->address);

                if (EXCHANGE(*visited, true))
                        return;
                if (path->address == explorer->goal)
                        return path_arrive(path, &explorer->flow);

                Instruction instruction = instruction_decode(image_at(explorer->image, path->address));
                if (instruction.operation == OPERATION_TRAP)
                        return;
                if (instruction.operation == OPERATION_RETURN ||
                    (instruction.operation == OPERATION_JUMP && instruction.is_indirect))
                        return explorer_leave(explorer, path, &instruction);

                path_compute(path, &instruction);
                path->address += instruction.size;
                if (instruction.operation == OPERATION_CALL) {
                        explorer->flow.makes_calls = true;
                        array_push(&explorer->after_call, *path);
                        return;
                }
                if (instruction.operation == OPERATION_BRANCH)
                        array_push(&explorer->now, *path);
                if (instruction.operation == OPERATION_BRANCH || instruction.operation == OPERATION_JUMP)
                        path->address += (uint64_t) instruction.offset;
        }
}

static Flow explore(const Image *image, FlowQuery query, int64_t *work_left) {
        Explorer explorer = { image, query.goal, .visited = TABLE_INIT(uint64_t, bool) };
        Path path = { query.start };

        for (uint8_t reg = 0; reg < INSTRUCTION_REGISTERS; reg++)
                path.registers[reg] = (Value){ VALUE_SUM, reg };
        if (query.goal == FLOW_RETURN_AFTER_CALL)
                path_compute(&path, &(Instruction){ OPERATION_CALL });

        for (array_push(&explorer.now, path); explorer.now.n > 0 && !explorer.flow.arrives;) {
                path = explorer.now.items[--explorer.now.n];
                explorer_follow(&explorer, &path);
                if (explorer.now.n == 0)
                        explorer.now = EXCHANGE(explorer.after_call, explorer.now);
        }

        explorer.flow.is_open |= explorer.visited.n == INSTRUCTIONS_MAX;
        *work_left -= (int64_t) explorer.visited.n;
        array_deinit(&explorer.now);
        array_deinit(&explorer.after_call);
        table_deinit(&explorer.visited);
        return !explorer.flow.arrives && explorer.tail_call.arrives ? explorer.tail_call : explorer.flow;
}

bool flow_follow(Table *cache, const Image *image, FlowQuery query, int64_t *work_left, Flow *ret_flow) {
        const Flow *cached = table_get(cache, &query);

        if (!cached && *work_left <= 0)
                return false;

        *ret_flow = cached ? *cached : explore(image, query, work_left);
        if (!cached && cache->n >= FLOWS_MAX)
                table_deinit(cache);
        if (!cached)
                *(Flow *) table_put(cache, &query) = *ret_flow;
        return true;
}

void flow_make_rule(const Flow *flow, Rule *rule) {
        rule_set_cfa(rule, RULE_OPERANDS, flow->base, (int64_t) flow->offset + 8);
        rule_save(rule, REGISTER_PC, -8);
        for (size_t i = 0; i < ELEMENTSOF(preserved); i++)
                if (flow->saved[i] < 0)
                        rule_save(rule, preserved[i], flow->saved[i]);
}
