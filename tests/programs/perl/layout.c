/* Built against one Perl's headers. Prints each number in bpf/runtimes/perl-layout.h beside what they say. */
#define PERL_NO_INLINE_FUNCTIONS
#include <EXTERN.h>
#include <perl.h>

#include "../../../bpf/runtimes/perl-layout.h"
#include "../layout-check.h"

int main(void) {
        SHOW(perl_is_known(INTERPRETER_VERSION(PERL_REVISION, PERL_VERSION)), 1);
        SHOW(PERL_INTERPRETER_STATE + offsetof(struct perl_state, statement), offsetof(PerlInterpreter, Icurcop));
        SHOW(PERL_INTERPRETER_STATE + offsetof(struct perl_state, values), offsetof(PerlInterpreter, Icurstack));
        SHOW(PERL_INTERPRETER_STATE + offsetof(struct perl_state, stack), offsetof(PerlInterpreter, Icurstackinfo));

        SHOW_FIELD(perl_stack, values, PERL_SI, si_stack);
        SHOW_FIELD(perl_stack, contexts, PERL_SI, si_cxstack);
        SHOW_FIELD(perl_stack, previous, PERL_SI, si_prev);
        SHOW_FIELD(perl_stack, last_call, PERL_SI, si_cxsubix);
        SHOW_FIELD(perl_stack, type, PERL_SI, si_type);
        SHOW(PERL_STACK_SORT, PERLSI_SORT);

        SHOW(PERL_CONTEXT_BYTES, sizeof(PERL_CONTEXT));
        SHOW_FIELD(perl_context, type, PERL_CONTEXT, cx_type);
        SHOW_FIELD(perl_context, statement, PERL_CONTEXT, blk_oldcop);
        SHOW_FIELD(perl_context, return_op, PERL_CONTEXT, blk_sub.retop);
        SHOW_FIELD(perl_context, return_op, PERL_CONTEXT, blk_eval.retop);
        SHOW_FIELD(perl_context, previous_call, PERL_CONTEXT, blk_sub.old_cxsubix);
        SHOW_FIELD(perl_context, previous_call, PERL_CONTEXT, blk_eval.old_cxsubix);
        SHOW_FIELD(perl_context, code, PERL_CONTEXT, blk_sub.cv);
        SHOW_FIELD(perl_context, code, PERL_CONTEXT, blk_format.cv);
        SHOW(PERL_CONTEXT_TYPE, CXTYPEMASK);
        SHOW(PERL_CONTEXT_EVAL, CXt_EVAL);
        SHOW(PERL_CONTEXT_EVAL_BLOCK, CXp_EVALBLOCK);
        SHOW(PERL_CONTEXT_IN_PATTERN, CXp_SUB_RE_FAKE);

        SHOW(PERL_STATEMENT_LINE, offsetof(COP, cop_line));
        SHOW(PERL_STATEMENT_FILE, offsetof(COP, cop_file));
        SHOW_FIELD(perl_code, package, XPVCV, xcv_stash);
        SHOW_FIELD(perl_code, name, XPVCV, xcv_gv_u);
        SHOW_FIELD(perl_code, file, XPVCV, xcv_file);
        SHOW_FIELD(perl_code, flags, XPVCV, xcv_flags);
        SHOW_FIELD(perl_code, depth, XPVCV, xcv_depth);
        SHOW(PERL_CODE_NAMED, CVf_NAMED);
        SHOW_FIELD(perl_glob, name, XPVGV, xiv_u.xivu_namehek);
        SHOW_FIELD(perl_glob, package, XPVGV, xnv_u.xgv_stash);
        SHOW_FIELD(perl_package, name, struct xpvhv_with_aux, xhv_aux.xhv_name_u);
        SHOW_FIELD(perl_package, n_names, struct xpvhv_with_aux, xhv_aux.xhv_name_count);
        SHOW(PERL_KEY_BYTES, offsetof(HEK, hek_key));
        return 0;
}
