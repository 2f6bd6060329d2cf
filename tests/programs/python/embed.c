/* A program with a name of its own, in which libpython runs a script. */
#include <Python.h>

int main(int argc, char **argv) {
        return Py_BytesMain(argc, argv) != 0;
}
