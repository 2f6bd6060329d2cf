/* The names that only Ruby's own tables have: those of classes, and of methods that are written in C. */
#pragma once

#include "bpf/runtimes/ruby-layout.h"
#include "daemon/resolver/runtimes/process.h"

typedef struct RubyNames RubyNames;

RubyNames *ruby_names_new(Process *process, const struct ruby_layout *layout);
void ruby_names_free(void *state);

/* These give "" for what cannot be read. A result holds as long as the names do. */
const char *ruby_name_id(RubyNames *names, uint64_t id);
/* What goes before the method's name: "CLASS#", or "CLASS." for one of the class itself. */
const char *ruby_name_owner(RubyNames *names, const struct ruby_method *method);
