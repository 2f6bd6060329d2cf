/* With store.c, disk/util.c and net/util.c: static functions of one name in several files. */
#include "work.h"

void store(void), disk(void), net(void);

static INLINED void check(void) {
        WORK;
}

static DISTINCT void process(void) {
        WORK;
}

/* Its two halves have a symbol each. */
DISTINCT void whole(void) {
        WORK;
}

static void piece(void) __asm__("whole.cold");
static DISTINCT void piece(void) {
        WORK;
}

DISTINCT int main(void) {
        ROUNDS {
                process();
                check();
                shared();
                store();
                disk();
                net();
                whole();
                piece();
        }
        return 0;
}
