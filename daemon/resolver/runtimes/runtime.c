#include "daemon/resolver/runtimes/runtime.h"

extern const Runtime go_runtime, hotspot_runtime, perf_map_runtime, perl_runtime, php_runtime, python_runtime,
        ruby_runtime, v8_runtime;

static const Runtime no_runtime;

const Runtime *const runtimes[RUNTIME_COUNT] = {
        [RUNTIME_NONE] = &no_runtime,         [RUNTIME_GO] = &go_runtime,
        [RUNTIME_PYTHON] = &python_runtime,   [RUNTIME_PERF_MAP] = &perf_map_runtime,
        [RUNTIME_HOTSPOT] = &hotspot_runtime, [RUNTIME_V8] = &v8_runtime,
        [RUNTIME_RUBY] = &ruby_runtime,       [RUNTIME_PHP] = &php_runtime,
        [RUNTIME_PERL] = &perl_runtime,
};

RuntimeFile runtimes_detect(const Image *image) {
        for (size_t tag = 0; tag < RUNTIME_COUNT; tag++) {
                RuntimeFile file = { runtimes[tag] };

                if (file.row->detect && file.row->detect(image, &file))
                        return file;
        }
        return (RuntimeFile){ runtimes[RUNTIME_NONE] };
}
