#include "client/commands/doctor/symbols.h"

#include <sys/stat.h>

#include "client/analysis/warnings.h"
#include "client/base/output.h"
#include "client/commands/doctor/packages.h"
#include "proto/base/clock.h"
#include "proto/model/reason.h"

/* The same path in a container, or on another machine, is another file. */
static bool module_is_here(const Profile *profile, const Module *module) {
        struct stat status;

        return stat(profile_string(profile, module->path), &status) == 0 && (uint64_t) status.st_size == module->size &&
               timespec_ns(status.st_mtim) == module->mtime_ns;
}

static void notice_name_package(Notice *notice, const Profile *profile, Packages *packages) {
        const Module *module = profile_module(profile, notice->module);
        char *fix;

        if (notice->is_cut || reason_find(notice->code) != reason_info(REASON_NO_SYMBOLS) ||
            !module_is_here(profile, module))
                return;

        fix = packages_debug_fix(packages, profile_string(profile, module->path),
                                 profile_string(profile, module->build_id));
        if (fix)
                free(EXCHANGE(notice->fix, fix));
}

static const char *notice_place(const Notice *notice, const Profile *profile) {
        const Module *module = profile_module(profile, notice->module);

        return profile_string(profile, module->path ?: module->name);
}

static void print_notice(const Notice *notice, const Profile *profile) {
        const ReasonInfo *reason = reason_find(notice->code);

        print_line(stdout, "%5.1f%%  %-9s%s", notice->percent, notice->is_cut ? "cut" : "unnamed",
                   notice_place(notice, profile));
        print_line(stdout, "%17s%s: %s", "", notice->code, reason ? reason->message : "");
        if (*notice->fix)
                print_line(stdout, "%17s%s", "fix: ", notice->fix);
}

static void print_text(const Warnings *warnings, const Profile *profile, const Source *source) {
        _cleanup_free_ char *description = source_describe(source, profile, 0);
        ProfileTotals totals = profile_totals(profile, 0);
        size_t n = 0;

        print_line(stdout, "%s", description);
        putchar('\n');
        ARRAY_FOREACH(notice, warnings) {
                if (notice->severity != SEVERITY_NAMES)
                        continue;
                if (n++ == 0)
                        printf("%6s  %-9s%s\n", "Share", "Flaw", "Where");
                print_notice(notice, profile);
        }
        if (n == 0 && totals.user + totals.kernel > 0)
                printf("Every frame has a name, and every stack is complete.\n");
}

static void print_json(const Warnings *warnings, const Profile *profile) {
        JsonWriter writer = { stdout }, *json = &writer;

        JSON_OBJECT(json)
                JSON_ARRAY(json_key(json, "flaws"))
                        ARRAY_FOREACH(notice, warnings) {
                                if (notice->severity != SEVERITY_NAMES)
                                        continue;
                                JSON_OBJECT(json) {
                                        json_string(json_key(json, "flaw"), notice->is_cut ? "cut" : "unnamed");
                                        json_string(json_key(json, "code"), notice->code);
                                        json_string(json_key(json, "path"), notice_place(notice, profile));
                                        json_string(json_key(json, "build_id"),
                                                    profile_string(profile,
                                                                   profile_module(profile, notice->module)->build_id));
                                        json_uint(json_key(json, "samples"), notice->samples);
                                        json_double(json_key(json, "percent"), notice->percent);
                                        json_string(json_key(json, "message"), notice->message);
                                        json_string(json_key(json, "fix"), notice->fix);
                                }
                        }
}

int doctor_symbols(Source *source, const Endpoint *endpoint, bool as_json) {
        _cleanup_(packages_deinit) Packages packages = {};
        _cleanup_(profile_freep) Profile *profile = NULL;
        Error error;

        source->optional_detail |= DETAIL_ADDRESSES;
        if (source_load(source, endpoint, &profile, &error) < 0)
                return command_fail(&error);

        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(profile, &source->query);
        ARRAY_FOREACH(notice, &warnings)
                if (notice->severity == SEVERITY_NAMES)
                        notice_name_package(notice, profile, &packages);

        if (as_json)
                print_json(&warnings, profile);
        else
                print_text(&warnings, profile, source);
        warnings_print(&warnings, SEVERITY_NOTE);
        return warnings_status(&warnings, source->strict);
}
