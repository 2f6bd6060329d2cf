/* phases STEADY CHANGING: burns that many seconds in each of two functions, turn by turn. */
#include <stdlib.h>

#include "burn.h"

#define TURNS 4

static DISTINCT void steady(double seconds) {
        BURN(seconds);
}

static DISTINCT void changing(double seconds) {
        BURN(seconds);
}

int main(int argc, char **argv) {
        if (argc != 3)
                return 2;
        for (int i = 0; i < TURNS; i++) {
                steady(strtod(argv[1], NULL) / TURNS);
                changing(strtod(argv[2], NULL) / TURNS);
        }
        return 0;
}
