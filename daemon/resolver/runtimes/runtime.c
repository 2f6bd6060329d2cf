#include "daemon/resolver/runtimes/runtime.h"

extern const Runtime go_runtime, perf_map_runtime, python_runtime;

const Runtime *const runtimes[RUNTIME_COUNT] = {
        [RUNTIME_NONE] = &(const Runtime){},
        [RUNTIME_GO] = &go_runtime,
        [RUNTIME_PYTHON] = &python_runtime,
        [RUNTIME_PERF_MAP] = &perf_map_runtime,
};

RuntimeFile runtimes_detect(const Image *image) {
        for (size_t tag = 0; tag < RUNTIME_COUNT; tag++) {
                RuntimeFile file = { runtimes[tag] };

                if (file.row->detect && file.row->detect(image, &file))
                        return file;
        }
        return (RuntimeFile){ runtimes[RUNTIME_NONE] };
}
