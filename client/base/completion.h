/* `cpuprof complete WORD... PARTIAL` serves the shells. It prints what PARTIAL could become, a line for each:
 * "CANDIDATE<tab>DESCRIPTION". Or it prints one line that leaves the work to the shell: ":files", ":users", ":hosts",
 * ":pids", ":units", or ":command N" when the last N words are a command line of their own. */
#pragma once

#include "client/base/options.h"

/* Prints `candidate` if it starts with `partial`. */
void completion_offer(const char *partial, const char *candidate, const char *description);
/* `choices` has spaces between its words, or is NULL. The last item of a list with commas is completed. */
void completion_offer_choices(const char *partial, const char *choices);
void completion_offer_argument(const char *partial, const Option *option);
