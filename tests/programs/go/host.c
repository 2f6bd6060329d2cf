/* host LIBRARY: calls its function Work. */
#include <dlfcn.h>

int main(int argc, char **argv) {
        void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : 0;

        if (!library)
                return 1;
        ((void (*)(void)) dlsym(library, "Work"))();
        return 0;
}
