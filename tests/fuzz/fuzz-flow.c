/* The decoder of instructions and the analysis of their flow, on arbitrary code. The first two bytes give the goal. */
#include "daemon/resolver/unwind/flow.h"

#define ADDRESS 0x1000

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        GElf_Phdr segment = { PT_LOAD, PF_X, .p_vaddr = ADDRESS, .p_filesz = size, .p_memsz = size };
        Image image = { .bytes = (uint8_t *) bytes, .size = size, .segments = { .items = &segment, .n = 1 } };
        uint64_t goals[] = { FLOW_RETURN, FLOW_RETURN_AFTER_CALL, ADDRESS + cursor_peek(image_bytes(&image), 0, 2) };
        FlowCache cache = FLOW_CACHE_INIT;

        for (size_t i = 0; i < ELEMENTSOF(goals); i++) {
                int64_t work_left = 1;
                Rule rule = {};
                Flow flow;

                if (!flow_follow(&cache, &image, (FlowQuery){ ADDRESS + 2, goals[i] }, &work_left, &flow))
                        abort();
                if (flow_make_rule(&flow, &rule) &&
                    (rule.cfa.base >= REGISTER_PC || rule.saved[0].target != REGISTER_PC))
                        abort();
        }
        flow_cache_deinit(&cache);
        return 0;
}
