#include "daemon/resolver/runtimes/process.h"

#include "daemon/resolver/elf/symbols.h"
#include "daemon/resolver/runtimes/memory.h"

bool process_read(Process *process, uint64_t address, void *ret_bytes, size_t size) {
        for (size_t done = 0, n; done < size; done += n) {
                Cursor block = size <= PROCESS_READ_MAX_BYTES ? memory_at(process->memory, address + done, size - done)
                                                              : CURSOR_FAILED;

                if (!block.bytes) {
                        memset(ret_bytes, 0, size);
                        process->failed = true;
                        return false;
                }
                n = MIN(block.left, size - done);
                memcpy((char *) ret_bytes + done, block.bytes, n);
        }
        return true;
}

uint64_t process_unsigned(Process *process, uint64_t address, size_t size) {
        uint64_t value = 0;

        process_read(process, address, &value, MIN(size, sizeof(value)));
        return value;
}

/* Block by block, as the page after its end may not be there. */
bool process_string(Process *process, uint64_t address, char *ret_text, size_t size) {
        ret_text[size - 1] = '\0';
        for (size_t done = 0, n; done < size - 1; done += n) {
                n = MIN(MEMORY_BLOCK_BYTES - (address + done) % MEMORY_BLOCK_BYTES, size - 1 - done);
                if (!process_read(process, address + done, ret_text + done, n)) {
                        ret_text[0] = '\0';
                        return false;
                }
                if (memchr(ret_text + done, 0, n))
                        break;
        }
        return true;
}

Cursor process_bytes(Process *process, uint64_t address, size_t size, Bytes *buffer) {
        buffer->n = 0;
        if (size > PROCESS_READ_MAX_BYTES) {
                process->failed = true;
                return CURSOR_FAILED;
        }
        array_reserve(buffer, size + 1);
        if (!process_read(process, address, buffer->items, size))
                return CURSOR_FAILED;
        buffer->n = size;
        return cursor_make(buffer->items, size);
}

void process_begin_gathering(Process *process) {
        process->memory->gathering = GATHERING;
}

bool process_end_gathering(Process *process) {
        return EXCHANGE(process->memory->gathering, NOT_GATHERING) == GATHERING_MISSED;
}

bool process_fetch_gathered(Process *process) {
        return memory_fetch_expected(process->memory);
}

void process_expire(Process *process, uint64_t address) {
        memory_expire(process->memory, address);
}

uint64_t process_symbol(const Process *process, const char *name) {
        ElfSymbol symbol;

        return symbol_find_exported(process->image, name, &symbol) ? symbol.address + process->bias : 0;
}
