/* Two threads work through a list. Each prepares its next item while the other finishes one, so a query that must add
 * its slices in order takes about half as long. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct Pipeline {
        size_t n_items;
        /* May run beside either function for another item. */
        void *(*prepare)(size_t position, void *userdata);
        /* Runs for one item at a time, in order, and takes it over. Returning false ends the run. */
        bool (*finish)(void *item, void *userdata);
        /* For an item that was prepared in vain. */
        void (*discard)(void *item);
        void *userdata;
} Pipeline;

/* The calling thread is one of the two, and works alone if there can be no other. */
void pipeline_run(const Pipeline *pipeline);
