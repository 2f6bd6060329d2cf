#include "../work.h"

static DISTINCT void flush(void) {
        WORK;
}

DISTINCT void disk(void) {
        flush();
}
