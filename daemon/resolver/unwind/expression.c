#include "daemon/resolver/unwind/expression.h"

#include <dwarf.h>

#include "daemon/resolver/arch.h"

#define STEPS_MAX 1000
#define DEPTH_MAX 64

typedef struct Evaluation {
        Machine *machine;
        uint64_t values[DEPTH_MAX];
        size_t depth;
        bool failed;
} Evaluation;

static uint64_t fail(Evaluation *evaluation) {
        evaluation->failed = true;
        return 0;
}

static void push(Evaluation *evaluation, uint64_t value) {
        if (evaluation->depth < DEPTH_MAX)
                evaluation->values[evaluation->depth++] = machine_word(evaluation->machine, value);
        else
                fail(evaluation);
}

static uint64_t pop(Evaluation *evaluation) {
        return evaluation->depth > 0 ? evaluation->values[--evaluation->depth] : fail(evaluation);
}

static uint64_t peek(Evaluation *evaluation, uint64_t below) {
        return below < evaluation->depth ? evaluation->values[evaluation->depth - 1 - below] : fail(evaluation);
}

static uint64_t register_value(Evaluation *evaluation, uint64_t number) {
        int place = arch_register(evaluation->machine->word_size, number);

        return place >= 0 ? evaluation->machine->registers[place] : fail(evaluation);
}

static uint64_t dereference(Evaluation *evaluation, uint64_t size) {
        uint64_t address = pop(evaluation), value;

        if (size < 1 || size > 8 || !machine_read(evaluation->machine, address, size, &value))
                return fail(evaluation);
        return value;
}

static int64_t as_signed(const Evaluation *evaluation, uint64_t value) {
        return sign_extend(value, 8 * evaluation->machine->word_size);
}

static uint64_t combine(Evaluation *evaluation, uint8_t atom) {
        uint64_t right = pop(evaluation), left = pop(evaluation);
        int64_t signed_left = as_signed(evaluation, left), signed_right = as_signed(evaluation, right);

        switch (atom) {
        case DW_OP_and:
                return left & right;
        case DW_OP_or:
                return left | right;
        case DW_OP_xor:
                return left ^ right;
        case DW_OP_plus:
                return left + right;
        case DW_OP_minus:
                return left - right;
        case DW_OP_mul:
                return left * right;
        case DW_OP_div:
                if (signed_right == 0)
                        return fail(evaluation);
                return signed_right == -1 ? -left : (uint64_t) (signed_left / signed_right);
        case DW_OP_mod:
                return right ? left % right : fail(evaluation);
        case DW_OP_shl:
                return right < 64 ? left << right : 0;
        case DW_OP_shr:
                return right < 64 ? left >> right : 0;
        case DW_OP_shra:
                return (uint64_t) (signed_left >> MIN(right, UINT64_C(63)));
        case DW_OP_eq:
                return left == right;
        case DW_OP_ne:
                return left != right;
        case DW_OP_lt:
                return signed_left < signed_right;
        case DW_OP_le:
                return signed_left <= signed_right;
        case DW_OP_gt:
                return signed_left > signed_right;
        case DW_OP_ge:
                return signed_left >= signed_right;
        default:
                return fail(evaluation);
        }
}

/* Sinks the top value below the `n - 1` that follow it. */
static void rotate(Evaluation *evaluation, size_t n) {
        if (evaluation->depth < n) {
                fail(evaluation);
                return;
        }

        uint64_t *values = evaluation->values + evaluation->depth - n, top = values[n - 1];
        memmove(values + 1, values, (n - 1) * sizeof(*values));
        values[0] = top;
}

/* What an operation pushes. */
static uint64_t compute(Evaluation *evaluation, const Dwarf_Op *op, uint64_t cfa) {
        uint64_t value;

        switch (op->atom) {
        case DW_OP_lit0 ... DW_OP_lit31:
                return op->atom - DW_OP_lit0;
        case DW_OP_const1u ... DW_OP_consts:
                return op->number;
        case DW_OP_breg0 ... DW_OP_breg31:
                return register_value(evaluation, op->atom - DW_OP_breg0) + op->number;
        case DW_OP_bregx:
                return register_value(evaluation, op->number) + op->number2;
        case DW_OP_call_frame_cfa:
                return cfa;
        case DW_OP_dup:
                return peek(evaluation, 0);
        case DW_OP_over:
                return peek(evaluation, 1);
        case DW_OP_pick:
                return peek(evaluation, op->number);
        case DW_OP_deref:
                return dereference(evaluation, evaluation->machine->word_size);
        case DW_OP_deref_size:
                return dereference(evaluation, op->number);
        case DW_OP_plus_uconst:
                return pop(evaluation) + op->number;
        case DW_OP_neg:
                return -pop(evaluation);
        case DW_OP_not:
                return ~pop(evaluation);
        case DW_OP_abs:
                value = pop(evaluation);
                return as_signed(evaluation, value) < 0 ? -value : value;
        default:
                return combine(evaluation, op->atom);
        }
}

/* A jump counts bytes from its own end. Past the last operation is the end of the expression. */
static size_t jump_target(const Dwarf_Op *ops, size_t n_ops, const Dwarf_Op *jump) {
        uint64_t offset = jump->offset + 3 + (uint64_t) sign_extend(jump->number, 16);
        size_t i = 0;

        while (i < n_ops && ops[i].offset != offset)
                i++;
        return i;
}

bool expression_evaluate(const Dwarf_Op *ops, size_t n_ops, Machine *machine, uint64_t cfa, uint64_t *ret_value) {
        Evaluation evaluation = { .machine = machine };

        for (size_t next = 0, steps = 0; next < n_ops && !evaluation.failed; steps++) {
                const Dwarf_Op *op = &ops[next++];

                if (steps == STEPS_MAX)
                        return false;

                switch (op->atom) {
                case DW_OP_nop:
                        break;
                case DW_OP_drop:
                        pop(&evaluation);
                        break;
                case DW_OP_swap:
                        rotate(&evaluation, 2);
                        break;
                case DW_OP_rot:
                        rotate(&evaluation, 3);
                        break;
                case DW_OP_bra:
                case DW_OP_skip:
                        if (op->atom == DW_OP_skip || pop(&evaluation))
                                next = jump_target(ops, n_ops, op);
                        break;
                default:
                        push(&evaluation, compute(&evaluation, op, cfa));
                }
        }

        *ret_value = pop(&evaluation);
        return !evaluation.failed;
}
