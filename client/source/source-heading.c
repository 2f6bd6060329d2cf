#include <inttypes.h>

#include "client/base/output.h"
#include "client/base/times.h"
#include "client/source/source.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

#define HOSTS_NAMED_MAX 12u

static void print_selection(const Query *query, FILE *file) {
        if (!query_narrows(query) && query->terms[FILTER_CPU].n + query->terms[FILTER_EVENT].n == 0)
                return;
        fputs("# Only:  ", file);
        for (Filter filter = 0; filter < FILTER_MAX; filter++)
                ARRAY_FOREACH(term, &query->terms[filter]) {
                        if (term == query->terms[filter].items)
                                fprintf(file, " %s=", filter_name(filter));
                        else
                                fputc(',', file);
                        if (term->text)
                                text_print(term->text, file);
                        else
                                fprintf(file, "%u", term->number);
                }
        fprintf(file, "%s%s\n", query->kernel_only ? " kernel code" : "", query->user_only ? " user code" : "");
}

static uint64_t count_inferred(const Profile *profile) {
        uint64_t n = 0;

        ARRAY_FOREACH(sample, &profile->samples)
                n += profile_stack_is_inferred(profile, sample->user_stack) ? sample->count : 0;
        return n;
}

static void print_source(const Source *source, const Profile *profile, FILE *file) {
        _cleanup_(array_cleanup) Hosts hosts = profile_hosts(profile);
        _cleanup_free_ char *files = source_name(source);

        print_line(file, "# Source: %s%s on %s", files,
                   source->input              ? ", saved"
                   : source->fleet.server.url ? ", pushed"
                   : hosts.n > 1              ? "the live daemons"
                                              : "the live daemon",
                   profile->host ? profile_host_name(profile, 0) : "no host");
        if (hosts.n < 2)
                return;
        fputs("# Hosts: ", file);
        for (size_t i = 0; i < MIN(hosts.n, HOSTS_NAMED_MAX); i++) {
                fputc(' ', file);
                text_print(hosts.items[i].name, file);
        }
        fputs(hosts.n > HOSTS_NAMED_MAX ? " ...\n" : "\n", file);
}

void source_print_heading(const Source *source, const Profile *profile, FILE *file) {
        char range[RANGE_TEXT_MAX_BYTES];
        ProfileTotals totals = profile_totals(profile, 0);
        uint64_t n_inferred = count_inferred(profile);

        print_source(source, profile, file);
        if (profile->is_sum && !profile->host)
                return; /* no host was taken, so there is no range */
        fprintf(file, "# Range:  %s, %.*f s sampled", time_range_format(profile->start_ns, profile->end_ns, range),
                totals.span.covered_ns && totals.span.covered_ns < NS_PER_SEC ? 3 : 1,
                ns_to_seconds(totals.span.covered_ns));
        if (profile->resolution_ns)
                fprintf(file, ", at a resolution of %g s", ns_to_seconds(profile->resolution_ns));
        fputc('\n', file);
        ARRAY_FOREACH(label, &source->fleet.labels)
                print_line(file, "# Label:  %s", *label);
        print_selection(&source->query, file);
        if (totals.hidden)
                fprintf(file, "# Hidden: %" PRIu64 " samples of other users' work\n", totals.hidden);
        if (totals.lost)
                fprintf(file, "# Lost:   %" PRIu64 " samples\n", totals.lost);
        if (totals.incomplete)
                fprintf(file, "# Cut:    %" PRIu64 " samples have a stack that stops short\n", totals.incomplete);
        if (n_inferred)
                fprintf(file,
                        "# Note:   %" PRIu64 " of the samples have frames that were inferred, without unwind tables\n",
                        n_inferred);
}
