/* Which queries reach back past the window, and what a worker is given to answer one. */
#include <fcntl.h>

#include "daemon/keep/history/history-state.h"
#include "proto/base/clock.h"

/* "--since -60s" is a little more than a full window of 60 s by the time it arrives. */
#define WINDOW_OVERHANG_NS (500 * NS_PER_MSEC)

/* In Unix time. What was written before the clock was set back lies in the future, for a range that starts there. */
static Range query_range(const Query *query, uint64_t now_ns) {
        uint64_t until_ns = query->since_ns <= now_ns ? MIN(query->until_ns ?: now_ns, now_ns) : query->until_ns ?: now_ns;

        return (Range){ MAX(query->since_ns, query->last_ns ? until_ns - MIN(until_ns, query->last_ns) : 0), until_ns };
}

static bool holds_any(const Catalog *catalog, uint64_t since_ns, uint64_t until_ns) {
        CATALOG_FOREACH(slice, catalog)
                if (slice_overlaps(slice, since_ns, until_ns))
                        return true;
        return false;
}

int history_is_needed(const History *history, const Query *query, uint64_t now_ns, Error *error) {
        uint64_t offset_ns = history->window->shared->unix_offset_ns;
        uint64_t window_ns = timeline_select(history->window, &(Query){}, now_ns).start_ns + offset_ns;
        Range range = query_range(query, now_ns + offset_ns);
        const Catalog *catalog = &history->dir.catalog;
        bool is_full = window_ns + history->window->shared->window_ns <= now_ns + offset_ns;
        bool is_future = range.start_ns > now_ns + offset_ns;

        if (!(query->since_ns || query->until_ns || query->last_ns) || range.start_ns >= range.end_ns ||
            (range.start_ns + (is_full ? WINDOW_OVERHANG_NS : 0) >= window_ns && !is_future && !query->from_history))
                return 0;
        if (history->dir.dir_fd < 0)
                return history->enabled && !*history->problem.message
                               ? error_set(error, EBUSY, "limit",
                                           "history is still being opened; try again in a moment")
                               : 0;

        uint64_t older_end_ns = is_future ? range.end_ns : MIN(range.end_ns, window_ns);
        int r = history_query_check(query, error);
        if (query->from_history || holds_any(catalog, range.start_ns, older_end_ns) ||
            (!is_future && MAX(range.start_ns, history_cursor_ns(history) + offset_ns) < older_end_ns))
                return r ?: 1;
        /* With nothing older in the range, history adds only the knowledge that the daemon was down, and costs detail.
         */
        return r == 0 && holds_any(catalog, 0, range.start_ns);
}

int history_snapshot_init(HistorySnapshot *snapshot, History *history, const Query *query, uint64_t now_ns,
                          Error *error) {
        uint64_t offset_ns = history->window->shared->unix_offset_ns;
        Range range = query_range(query, now_ns + offset_ns);
        uint64_t start_ns = MAX(history_cursor_ns(history) + offset_ns, range.start_ns);
        uint64_t end_ns = MAX(start_ns, MIN(range.end_ns, now_ns + offset_ns));

        *snapshot = (HistorySnapshot){ history, { fcntl(history->dir.dir_fd, F_DUPFD_CLOEXEC, 3) }, range };
        if (snapshot->dir.dir_fd < 0)
                return error_set(error, errno, "limit", "cannot read history: %m");
        catalog_copy(&snapshot->dir.catalog, &history->dir.catalog);
        snapshot->unsaved = history->read(history->userdata, (Range){ start_ns - offset_ns, end_ns - offset_ns });
        return 0;
}

void history_snapshot_deinit(HistorySnapshot *snapshot) {
        if (!snapshot->history)
                return;
        catalog_note_damage(&snapshot->history->dir.catalog, &snapshot->dir.catalog);
        history_dir_close(&snapshot->dir);
        snapshot_free(snapshot->unsaved);
}

int history_snapshot_export(HistorySnapshot *snapshot, const Access *access, const Query *query,
                            const atomic_bool *cancelled, Profile **ret_profile, Error *error) {
        _cleanup_(profile_freep) Profile *unsaved =
                snapshot_export(snapshot->unsaved, &ACCESS_ALL, &(Query){ .step_ns = query->step_ns ? 1 : 0 });
        HistoryQuery asked = { query, snapshot->range.start_ns, snapshot->range.end_ns, unsaved, access, cancelled };
        int r = history_query_run(&asked, &snapshot->dir, ret_profile, error);

        /* A range that is all gap has no slice to name the host. */
        if (r >= 0 && !(*ret_profile)->host)
                (*ret_profile)->host = profile_add_string(*ret_profile, profile_string(unsaved, unsaved->host));
        return r;
}
