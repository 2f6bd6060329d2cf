/* A JVM of a version that does not exist yet, as far as its tables tell. It spins in its own code. */
#include <stddef.h>
#include <stdint.h>

#include "../burn.h"

typedef struct Entry {
        const char *type, *name;
        uint64_t offset;
        const void *address;
} Entry;

static const int major = 99;
static const char *const release = "99.0.1+7";
static const Entry entries[] = {
        { "Abstract_VM_Version", "_vm_major_version", 0, &major },
        { "Abstract_VM_Version", "_s_vm_release", 0, &release },
        { "StubRoutines", "_call_stub_return_address", 0, &release },
        {},
};

const Entry *gHotSpotVMStructs = entries;
uint64_t gHotSpotVMStructEntryArrayStride = sizeof(Entry), gHotSpotVMStructEntryTypeNameOffset = offsetof(Entry, type),
         gHotSpotVMStructEntryFieldNameOffset = offsetof(Entry, name),
         gHotSpotVMStructEntryOffsetOffset = offsetof(Entry, offset),
         gHotSpotVMStructEntryAddressOffset = offsetof(Entry, address);

int main(void) {
        for (;;)
                BURN(1);
}
