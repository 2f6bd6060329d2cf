#include "work.h"

static INLINED void check(void) {
        WORK;
}

static DISTINCT void process(void) {
        WORK;
}

DISTINCT void store(void) {
        process();
        check();
        shared();
}
