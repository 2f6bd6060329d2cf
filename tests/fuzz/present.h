/* Takes a profile that a decoder accepted through everything that prints one. */
#pragma once

#include "client/commands/report/print.h"
#include "client/formats/format.h"

static inline void present_report(Profile *profile, Layout layout, const Warnings *warnings, FILE *file) {
        Report report;
        Error error;

        sort_keys_parse(&layout.keys, "comm,pid,dso,sym,cpu,srcline", &error);
        if (report_build(&report, &layout, profile, &error) == 0) {
                report_print_text(&report, &(Source){}, layout.graph, file);
                report_print_json(&report, warnings, file);
        }
        report_deinit(&report);
}

static inline void present_profile(Profile *profile) {
        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(profile, NULL);
        _cleanup_fclose_ FILE *file = fopen("/dev/null", "we");
        Dump dump = { profile, profile_end(profile, ROW_EVENT) > 1, &(Source){}, &warnings };
        Error error;

        /* The HTML page loads the whole dictionary, which would take nearly all of the time. */
        for (const Format *format = formats; format->name; format++)
                if (format->write != format_write_html)
                        format->write(&dump, file, &error);
        present_report(profile, (Layout){ .graph = true }, &warnings, file);
        present_report(profile, (Layout){ .graph = true, .children = CHILDREN_FIRST, .every_ns = 1 }, &warnings, file);
        present_report(profile, (Layout){ .callers = "*a*", .callees = "*a*" }, &warnings, file);
}
