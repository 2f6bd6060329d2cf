/* host SECONDS keep|unload LIBRARY...: calls outer() in each library in turn. Unloaded, they land on the same
 * addresses. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
        for (int i = 3; i < argc; i++) {
                void *library = dlopen(argv[i], RTLD_NOW);

                if (!library)
                        return 1;
                ((void (*)(double)) dlsym(library, "outer"))(strtod(argv[1], NULL));
                if (strcmp(argv[2], "unload") == 0)
                        dlclose(library);
        }
        return 0;
}
