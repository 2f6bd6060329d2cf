/* A Node with a V8 that does not exist yet, as far as its symbols tell. It spins in its own code. */
#include "../burn.h"

const int major __asm__("_ZN2v88internal7Version6major_E") = 99, minor __asm__("_ZN2v88internal7Version6minor_E") = 1;

void node_module_register(void) {
}

int main(void) {
        for (;;)
                BURN(1);
}
