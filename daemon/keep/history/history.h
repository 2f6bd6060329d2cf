/* Keeps the window's samples on disk: every ten seconds it hands the next slice to a thread.
 *
 * One cursor joins the two. What is before it is in the catalog, and what is after it in the window. It moves together
 * with the catalog, and only once a slice is safe; so a disk that fails for less than the window's length loses
 * nothing. */
#pragma once

#include "daemon/collect/collector.h"
#include "daemon/keep/history/ledger.h"
#include "proto/wire/message.h"

typedef struct History History;

/* A fault of the disk is no failure: history pauses, says why, and tries again with each slice. */
int history_new(sd_event *event, const Config *config, Collector *collector, History **ret_history, Error *error);
void history_free(History *history);
/* Follows the configuration that it was made with. */
void history_configure(History *history);

/* Writes what the window holds up to this time of CLOCK_BOOTTIME, and waits for the disk. */
void history_flush(History *history, uint64_t until_ns);

typedef struct HistoryView {
        Ledger *ledger;      /* NULL while history is off or cannot be opened */
        uint64_t unsaved_ns; /* CLOCK_BOOTTIME: the cursor */
        bool is_opening;
} HistoryView;

/* It holds until the event loop's next turn. */
HistoryView history_view(History *history);
void history_pack_status(const History *history, Packer *packer);
