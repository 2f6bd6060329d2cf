/* spin SECONDS [NAME]: burns in main → spin_outer → spin_inner, under the thread name NAME. */
#include <stdlib.h>
#include <sys/prctl.h>

#include "burn.h"

static DISTINCT void spin_inner(double seconds) {
        BURN(seconds);
}

static DISTINCT void spin_outer(double seconds) {
        spin_inner(seconds);
}

int main(int argc, char **argv) {
        if (argc > 2)
                prctl(PR_SET_NAME, argv[2]);
        spin_outer(argc > 1 ? strtod(argv[1], NULL) : 1);
        return 0;
}
