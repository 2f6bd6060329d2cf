#include "proto/model/coarse.h"

const char *query_needs_detail(const Query *query) {
        if (query->detail & DETAIL_TIME)
                return "single samples (--events, script)";
        if (query->terms[FILTER_TID].n > 0)
                return "thread IDs (--tid; --comm and --pid work)";
        if (query->terms[FILTER_CPU].n > 0 || query->detail & DETAIL_CPU)
                return "the CPU of each sample (--cpu)";
        return query->detail ? "source lines or addresses" : NULL;
}

bool profile_has_merged_processes(const Profile *profile) {
        for (ProcessId id = 1; id < profile_end(profile, ROW_PROCESS); id++)
                if (profile_process(profile, id)->pid == 0 &&
                    strcmp(profile_string(profile, profile_process(profile, id)->name), "[kernel]") != 0)
                        return true;
        return false;
}
