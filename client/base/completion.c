#include "client/base/completion.h"

#include <string.h>

#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

void completion_offer(const char *partial, const char *candidate, const char *description) {
        if (text_after(candidate, partial))
                printf("%s\t%s\n", candidate, description);
}

void completion_offer_choices(const char *partial, const char *choices) {
        const char *comma = strrchr(partial, ',');
        int n_kept = comma ? (int) (comma + 1 - partial) : 0;

        while (choices && *choices) {
                int n = (int) strcspn(choices, " ");
                _cleanup_free_ char *candidate = string_format("%.*s%.*s", n_kept, partial, n, choices);

                completion_offer(partial, candidate, "");
                choices += n + (choices[n] == ' ');
        }
}

void completion_offer_argument(const char *partial, const Option *option) {
        static const struct {
                const char *argument, *directive;
        } kinds[] = {
                { "FILE", ":files" }, { "PATH", ":files" }, { "DIR", ":files" },  { "USER", ":users" },
                { "PID", ":pids" },   { "UNIT", ":units" }, { "HOST", ":hosts" },
        };

        completion_offer_choices(partial, option->choices);
        for (size_t i = 0; i < ELEMENTSOF(kinds); i++)
                if (strcmp(option->argument, kinds[i].argument) == 0)
                        puts(kinds[i].directive);
}
