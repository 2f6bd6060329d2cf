#include "../work.h"

static DISTINCT void flush(void) {
        WORK;
}

DISTINCT void net(void) {
        flush();
}
