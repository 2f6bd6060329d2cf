/* Takes a profile that a decoder accepted through everything that prints one. */
#pragma once

#include "client/formats/format.h"
#include "client/report/print.h"
#include "client/top/keys.h"
#include "client/top/screen.h"
#include "proto/base/memory.h"

static inline void present_report(Profile *profile, Layout layout, const Warnings *warnings, FILE *file) {
        Report report;
        Error error;

        sort_keys_parse(&layout.keys, "comm,pid,dso,sym,cpu,srcline", &error);
        if (report_build(&report, &layout, profile, &error) == 0) {
                report_print_text(&report, &(Source){}, file);
                report_print_json(&report, warnings, file);
        }
        report_deinit(&report);
}

/* Every view in each of its shapes, narrowed too, on a screen and as text. */
static inline void present_viewer(const Profile *profile) {
        _cleanup_(dictionary_freep) Dictionary *dictionary = memory_new(Dictionary, 1);
        _cleanup_(viewer_deinit) Viewer viewer = {};
        _cleanup_(canvas_deinit) Canvas canvas = {};

        viewer_init(&viewer, dictionary, &(Endpoint){}, &(Source){ .input = "file" }, 1);

        _cleanup_(instalment_deinit) Instalment whole = catalog_copy(&viewer.catalog, profile);
        reel_begin(&viewer.feed.streams[STREAM_MAIN].reel, &viewer.catalog, &whole, 0);
        for (const char *key = "1gT2cf345TTbt[4\n"; *key; key++) {
                keys_press(&viewer, *key);
                screen_compose(&viewer, 60, *key == 'T' ? 0 : 16, &canvas);
        }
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
        present_viewer(profile);
}
