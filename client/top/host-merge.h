/* The viewer counts samples in slices of one machine's time. This makes several hosts look like one such machine. */
#pragma once

#include "client/source/hosts.h"

/* Counts are brought to one rate, CPUs are numbered on from host to host, and the hosts' spans share the time that they
 * have in common. `cpu_numbers` starts empty, and keeps the numbers the same from one profile to the next. Nothing may
 * be added to the profile afterwards. */
void hosts_merge(Profile *profile, Pool *cpu_numbers);

/* Live profiles are put on this machine's clock, as the hosts' clocks differ. A first reply is moved to end now. An
 * update becomes one slice, from `since_ns` until now. Either comes before hosts_merge(). */
void hosts_align_reply(Profile *profile);
void hosts_align_update(Profile *profile, uint64_t since_ns);
