#include "daemon/resolver/runtimes/perf-map.h"

#include <ctype.h>

#include "proto/base/memory.h"
#include "proto/base/search.h"
#include "proto/base/table.h"
#include "proto/model/reason.h"

/* Beyond these, the oldest entries go. */
#define ENTRIES_MAX 400000
#define BACKLOG_MAX_BYTES (128 * MIB)

#define CHUNK_BYTES (64 * KIB)
#define UNSORTED_MAX 1024
#define FINGERPRINT_BYTES 1024

typedef struct Entry {
        uint64_t start;
        uint64_t reach; /* the furthest end of this entry and those sorted before it */
        uint64_t name_offset;
        uint32_t size;
} Entry;

struct PerfMap {
        int fd;
        uint64_t n_read;      /* bytes, up to the start of a line unless `in_line` */
        bool in_line;         /* the rest of a line is to be passed over */
        uint64_t size;        /* when it was last read */
        uint64_t fingerprint; /* of the first and last bytes then */
        ARRAY(Entry) entries;
        size_t n_sorted;
        Entry unfinished; /* from a last line without a newline */
        bool unloaded;
};

PerfMap *perf_map_new(int fd) {
        return memory_copy(&(PerfMap){ .fd = fd }, sizeof(PerfMap));
}

/* Frees the entries, until they are next needed. */
static void perf_map_unload(void *state) {
        PerfMap *map = state;

        array_deinit(&map->entries);
        *map = (PerfMap){ .fd = map->fd, .unloaded = true };
}

void perf_map_free(void *map) {
        perf_map_unload(map);
        closep(&((PerfMap *) map)->fd);
        free(map);
}

/* Moves past the number and the blanks that must follow it. */
static bool hex_parse(const char **text, const char *end, uint64_t *ret_value) {
        const char *at = *text, *digits;

        if (end - at > 2 && at[0] == '0' && tolower(at[1]) == 'x')
                at += 2;
        for (digits = at, *ret_value = 0; at < end && isxdigit((unsigned char) *at); at++) {
                if (*ret_value >> 60)
                        return false;
                *ret_value = *ret_value << 4 | (unsigned) (*at <= '9' ? *at - '0' : tolower(*at) - 'a' + 10);
        }
        if (at == digits || at == end || !isblank((unsigned char) *at))
                return false;

        while (at < end && isblank((unsigned char) *at))
                at++;
        *text = at;
        return true;
}

/* A line that is not an entry gives one of size 0. */
static Entry line_parse(const char *line, const char *end, uint64_t offset) {
        const char *at = line;
        uint64_t start, size;

        if (!hex_parse(&at, end, &start) || !hex_parse(&at, end, &size) || at == end || *at == '\r' ||
            size > UINT32_MAX || start + size < start)
                return (Entry){};
        return (Entry){ .start = start, .size = (uint32_t) size, .name_offset = offset + (size_t) (at - line) };
}

static int entry_compare_age(const void *a, const void *b) {
        return COMPARE(((const Entry *) a)->name_offset, ((const Entry *) b)->name_offset);
}

static int entry_compare(const void *a, const void *b) {
        return COMPARE(((const Entry *) a)->start, ((const Entry *) b)->start) ?: entry_compare_age(a, b);
}

/* Drops the entries that a later one at the same address hides. */
static void perf_map_sort(PerfMap *map) {
        Entry *entries = map->entries.items;
        uint64_t reach = 0;
        size_t n = 0;

        array_sort(&map->entries, entry_compare);
        for (size_t i = 0; i < map->entries.n; i++) {
                if (i + 1 < map->entries.n && entries[i + 1].start == entries[i].start &&
                    entries[i + 1].size >= entries[i].size)
                        continue;
                entries[i].reach = reach = MAX(reach, entries[i].start + entries[i].size);
                entries[n++] = entries[i];
        }
        map->entries.n = map->n_sorted = n;
}

static void perf_map_add(PerfMap *map, Entry entry) {
        if (map->entries.n == ENTRIES_MAX) {
                perf_map_sort(map);
                array_sort(&map->entries, entry_compare_age);
                if (map->entries.n > ENTRIES_MAX / 2)
                        array_remove(&map->entries, 0, map->entries.n - ENTRIES_MAX / 2);
                map->n_sorted = 0;
        }
        if (entry.size > 0)
                array_push(&map->entries, entry);
}

/* Returns false at the end. */
static bool perf_map_read_chunk(PerfMap *map) {
        char chunk[CHUNK_BYTES];
        ssize_t n = pread(map->fd, chunk, MIN(sizeof(chunk), map->size - map->n_read), (off_t) map->n_read);
        const char *line = chunk, *end = chunk + MAX(n, 0);

        for (const char *newline; (newline = memchr(line, '\n', (size_t) (end - line))); line = newline + 1)
                if (!EXCHANGE(map->in_line, false))
                        perf_map_add(map, line_parse(line, newline, map->n_read + (size_t) (line - chunk)));
        map->n_read += (size_t) (line - chunk);

        Entry rest = map->in_line ? (Entry){} : line_parse(line, end, map->n_read);
        if (n < (ssize_t) sizeof(chunk)) {
                map->unfinished = rest;
                return false;
        }
        if (line == chunk) {
                perf_map_add(map, rest);
                map->in_line = true;
                map->n_read += sizeof(chunk);
        }
        return true;
}

static uint64_t perf_map_fingerprint(const PerfMap *map) {
        char ends[2][FINGERPRINT_BYTES] = {};
        size_t size = MIN(map->size, sizeof(ends[0]));

        if (pread(map->fd, ends[0], size, 0) < 0 || pread(map->fd, ends[1], size, (off_t) (map->size - size)) < 0)
                return 0;
        return hash_bytes(ends, sizeof(ends));
}

bool perf_map_update(PerfMap *map) {
        uint64_t size = (uint64_t) MAX(lseek(map->fd, 0, SEEK_END), 0);
        bool rewritten = map->size > 0 && (size < map->size || perf_map_fingerprint(map) != map->fingerprint);

        if (rewritten)
                perf_map_unload(map);
        map->unloaded = false;
        if (size == map->size)
                return rewritten;

        if (size - map->n_read > BACKLOG_MAX_BYTES) {
                map->n_read = size - BACKLOG_MAX_BYTES;
                map->in_line = true;
        }
        map->size = size;
        map->fingerprint = perf_map_fingerprint(map);
        while (perf_map_read_chunk(map))
                ;
        if (map->entries.n - map->n_sorted > UNSORTED_MAX)
                perf_map_sort(map);
        return true;
}

static void entry_consider(const Entry *entry, uint64_t address, uint64_t *name_offset) {
        if (address - entry->start < entry->size)
                *name_offset = MAX(*name_offset, entry->name_offset);
}

bool perf_map_find(PerfMap *map, uint64_t address, char ret_name[NAME_MAX_BYTES]) {
        uint64_t name_offset = 0;

        if (map->unloaded)
                perf_map_update(map);

        const Entry *entries = map->entries.items;
        for (size_t n = COUNT_WHILE(i, map->n_sorted, entries[i].start <= address);
             n > 0 && entries[n - 1].reach > address; n--)
                entry_consider(&entries[n - 1], address, &name_offset);
        for (size_t i = map->n_sorted; i < map->entries.n; i++)
                entry_consider(&entries[i], address, &name_offset);
        entry_consider(&map->unfinished, address, &name_offset);

        ssize_t n = name_offset ? pread(map->fd, ret_name, NAME_MAX_BYTES - 1, (off_t) name_offset) : 0;
        ret_name[MAX(n, 0)] = '\0';
        ret_name[strcspn(ret_name, "\r\n")] = '\0';
        return ret_name[0];
}

static bool perf_map_read(RuntimeFile *file, int fd) {
        file->state = file->state ?: perf_map_new(fd);
        return perf_map_update(file->state) || fd >= 0;
}

static bool perf_map_name(const RuntimeFile *file, uint64_t address, NameLevel level, Naming *naming) {
        if (perf_map_find(file->state, address, naming->buffer))
                naming->frames[0].name = naming->buffer;
        else
                naming->answer.unnamed = REASON_NOT_IN_PERF_MAP;
        return true;
}

const Runtime perf_map_runtime = {
        .read = perf_map_read,
        .trim = perf_map_unload,
        .free = perf_map_free,
        .name = perf_map_name,
};
