/* Go's table of functions. */
#include "daemon/resolver/runtimes/go-table.h"
#include "daemon/resolver/runtimes/runtime.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        GoFunction function;
        GoTable table;

        if (!go_table_parse(&table, cursor_make(bytes, size), 0x1000))
                return 0;

        for (uint64_t address = table.text_address; address - table.text_address < 0x100; address += 7) {
                NamedFrame frame = {};
                Rule rule = {};

                if (!go_function_find(&table, address, &function))
                        continue;
                go_function_line(&table, &function, address, &frame);
                runtimes[RUNTIME_GO]->find_rule(&(RuntimeFile){ .state = &table }, address, &rule);
                if (strlen(function.name) > size || strlen(frame.file ?: "") > size)
                        abort();
        }
        return 0;
}
