/* Nothing calls this, and its check() has no symbol. */
#include "work.h"

static INLINED void check(void) {
        WORK;
}

DISTINCT void unused(void) {
        check();
}
