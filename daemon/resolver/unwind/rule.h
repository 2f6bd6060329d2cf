/* How to get from a frame's registers to its caller's, in a form that call-frame tables, a runtime's tables and guesses
 * from machine code all come down to. The CFA is the stack pointer as it was before the call. */
#pragma once

#include <elfutils/libdw.h>
#include <stdint.h>

#include "bpf/record.h"

typedef enum OperandKind {
        OPERAND_REGISTER,      /* register `base` plus `offset` */
        OPERAND_INDIRECT,      /* the word at register `base` plus `slot`, plus `offset` */
        OPERAND_CFA,           /* the CFA plus `offset` */
        OPERAND_AT_CFA,        /* the word there */
        OPERAND_EXPRESSION,    /* the value of `ops` */
        OPERAND_AT_EXPRESSION, /* the word there */
} OperandKind;

typedef struct Operand {
        uint8_t kind;
        uint8_t target; /* the caller's register that this gives */
        uint8_t base;
        uint8_t unused;
        union {
                uint32_t n_ops;
                int32_t slot;
        };
        union {
                int64_t offset;
                const Dwarf_Op *ops;
        };
} Operand;

typedef enum RuleKind {
        RULE_UNKNOWN,  /* there are no tables: try the frame pointer */
        RULE_LEAF,     /* likewise, but it seems to have no frame: try that first */
        RULE_OPERANDS, /* what the operands say */
        RULE_ROOT,     /* nothing called this */
        RULE_RUNTIME,  /* operands, which the file's runtime applies in its own way */
} RuleKind;

/* Stored without the unused end of `saved`. */
typedef struct Rule {
        uint8_t kind;
        uint8_t interrupts;    /* the caller did not call: it stopped before the instruction at its address */
        uint8_t is_trampoline; /* it is returned to, but has made no call */
        uint8_t n_saved;
        uint16_t variant;   /* of a RULE_RUNTIME */
        uint16_t is_folded; /* several functions may share the code, so that its name depends on the caller */
        Operand cfa;
        Operand saved[REGISTER_COUNT]; /* REGISTER_PC is one; those that are missing keep their values */
} Rule;

static inline size_t rule_size(const Rule *rule) {
        return offsetof(Rule, saved) + rule->n_saved * sizeof(Operand);
}

static inline void rule_set_cfa(Rule *rule, RuleKind kind, unsigned base, int64_t offset) {
        rule->kind = kind;
        rule->cfa = (Operand){ .kind = OPERAND_REGISTER, .base = base, .offset = offset };
}

static inline void rule_save(Rule *rule, unsigned target, int64_t offset) {
        rule->saved[rule->n_saved++] = (Operand){ .kind = OPERAND_AT_CFA, .target = target, .offset = offset };
}
