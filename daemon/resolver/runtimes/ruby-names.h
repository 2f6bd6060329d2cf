/* The names of Ruby's IDs, from its memory. Methods in C have no other. */
#pragma once

#include "bpf/runtimes/ruby-layout.h"
#include "daemon/resolver/runtimes/process.h"

typedef struct RubyNames RubyNames;

RubyNames *ruby_names_new(Process *process, const struct ruby_layout *layout);
void ruby_names_free(void *state);

/* "" if it cannot be read. It holds as long as the names do. */
const char *ruby_name_id(RubyNames *names, uint64_t id);
/* For the `variable` of a ruby_method. */
bool ruby_is_class_name(RubyNames *names, uint64_t variable);
