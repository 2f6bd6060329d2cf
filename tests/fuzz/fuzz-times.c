/* Times, ranges and the other values that people type after an option. */
#include "client/base/times.h"
#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/parse.h"

#define NOW_NS (UINT64_C(1772438400) * NS_PER_SEC)

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        _cleanup_free_ char *text = memory_copy(bytes, size);
        _cleanup_(array_cleanup) CpuList cpus = {};
        char formatted[TIME_TEXT_MAX_BYTES];
        TimeRange range;
        uint64_t value;
        Error error;

        if (time_range_from_ends(text, NULL, NOW_NS, &range, &error) == 0 &&
            (range.since_ns == 0 || !*time_format(range.since_ns, formatted)))
                abort();
        if (time_range_parse(text, NOW_NS, &range, &error) == 0 && range.until_ns && range.since_ns >= range.until_ns)
                abort();
        parse_duration(text, &value);
        parse_size(text, &value);
        parse_cpu_list(text, &cpus);
        return 0;
}
