/* With unused.c. */
#include "work.h"

static INLINED void check(void) {
        WORK;
}

DISTINCT int main(void) {
        ROUNDS {
                check();
                shared();
        }
        return 0;
}
