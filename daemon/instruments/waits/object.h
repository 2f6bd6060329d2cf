/* The file or socket that a thread sleeps on. */
#pragma once

#include <stdbool.h>

#include "bpf/waits/record.h"

typedef struct Object {
        char name[WAIT_OBJECT_MAX_BYTES]; /* padded with zeroes; a path that is too long loses its start */
        bool brings_work;                 /* to wait for input from it is to rest: a server's socket, a terminal */
} Object;

Object object_from_record(const struct record_object *record);
