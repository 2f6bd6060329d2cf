/* main → a chain of functions whose symbols each need some work to become a name. */
#include "../burn.h"

#define LINK(function, symbol, next)         \
        void function(void) __asm__(symbol); \
        DISTINCT void function(void) {       \
                next;                        \
        }

LINK(last, "piece.constprop.0.isra.0", BURN(0.15))
LINK(hashed, "hashed.llvm.1234567890", last())
LINK(ocaml_5, "camlShop.$2b$2b_271", hashed())
LINK(ocaml_4, "camlStdlib__List__map_482", ocaml_5())
LINK(d_method, "_D4shop4Cart5totalMxFiZi", ocaml_4())
LINK(rust_v0, "_RNvNtCs1234_7mycrate6parser5parse", d_method())
LINK(rust_legacy, "_ZN7mycrate5lexer4next17h0123456789abcdefE", rust_v0())
LINK(cpp_template, "_ZN5shape4areaIdEET_S1_", rust_legacy())
LINK(cpp_method, "_ZNK5shape6Circle4drawEi.cold", cpp_template())
LINK(aliased, "__libc_allocate", cpp_method())

void allocate(void) __attribute__((weak, alias("__libc_allocate")));
static void __GI___libc_allocate(void) __attribute__((used, alias("__libc_allocate")));
void allocate64(void) __attribute__((alias("__libc_allocate")));

DISTINCT int main(void) {
        allocate();
        return 0;
}
