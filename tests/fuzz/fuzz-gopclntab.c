/* Go's table of functions. */
#include "daemon/resolver/runtimes/go-table.h"
#include "daemon/resolver/runtimes/runtime.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        GoFunction function;
        GoTable table;

        if (!go_table_parse(&table, cursor_make(bytes, size)))
                return 0;
        table.function_data = cursor_make(bytes, size);

        for (uint64_t address = table.text_address; address - table.text_address < 0x100; address += 7) {
                NamedFrame frames[NAME_FRAMES_MAX];
                Rule rule = {};

                if (!go_function_find(&table, address, &function))
                        continue;
                runtimes[RUNTIME_GO]->find_rule(&(RuntimeFile){ .state = &table }, address, &rule);
                for (size_t n = go_function_frames(&table, &function, address, frames); n-- > 0;)
                        if (strlen(frames[n].name ?: "") > size || strlen(frames[n].file ?: "") > size)
                                abort();
        }
        return 0;
}
