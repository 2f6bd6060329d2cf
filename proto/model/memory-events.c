#include "proto/model/memory-events.h"

#include "proto/base/memory.h"

const char *memory_event_name(MemoryEvent event) {
        static const char *const names[MEMORY_EVENTS] = {
                [MEMORY_TOUCHED] = "memory",  [MEMORY_ANON] = "rss-anon",     [MEMORY_FILE] = "rss-file",
                [MEMORY_SHMEM] = "rss-shmem", [MEMORY_SWAP] = "swap",         [MEMORY_LIMIT] = "memory-limit",
                [MEMORY_GROWN] = "rss-grown", [MEMORY_SHRUNK] = "rss-shrunk", [MEMORY_KILLED] = "oom-kill",
        };

        return names[event];
}

MemoryEvent memory_event_find(const char *name) {
        MemoryEvent event = 0;

        while (event < MEMORY_EVENTS && strcmp(name, memory_event_name(event)) != 0)
                event++;
        return event;
}

MemoryEvent memory_event_of(const Profile *profile, EventId id) {
        return id < profile_end(profile, ROW_EVENT)
                       ? memory_event_find(profile_string(profile, profile_event(profile, id)->name))
                       : MEMORY_EVENTS;
}

bool query_wants_memory(const Query *query) {
        ARRAY_FOREACH(term, &query->terms[FILTER_EVENT])
                if (memory_event_find(term->text) < MEMORY_EVENTS)
                        return true;
        return false;
}

void query_select_memory(Query *query) {
        ARRAY_FOREACH(term, &query->terms[FILTER_EVENT])
                free(term->text);
        query->terms[FILTER_EVENT].n = 0;
        for (MemoryEvent event = 0; event < MEMORY_EVENTS; event++)
                array_push(&query->terms[FILTER_EVENT], (Term){ .text = string_copy(memory_event_name(event)) });
}
