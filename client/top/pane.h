/* A view with the user's place in it: its sums, its latest page, the order and the cursor. */
#pragma once

#include "client/top/view.h"

typedef enum Move {
        MOVE_UP,
        MOVE_DOWN,
        MOVE_LEFT,
        MOVE_RIGHT,
        MOVE_PAGE_UP,
        MOVE_PAGE_DOWN,
        MOVE_HOME,
        MOVE_END,
} Move;

typedef struct Pane {
        const View *view;
        void *state;
        Page page; /* its order stays when it is made anew */

        /* Until it is moved the cursor stays on the first row; from then on it follows its item. */
        bool follows;
        uint64_t key;
        size_t cursor;
        size_t reach;   /* how far down it is: its position, or in a graph its depth */
        size_t scroll;  /* the first row or level on the screen */
        size_t n_shown; /* rows or levels */
} Pane;

void pane_init(Pane *pane, const View *view);
void pane_deinit(Pane *pane);
/* Drops the sums and the page. */
void pane_clear(Pane *pane);
/* A SampleVisitor, for a Pane. */
void pane_add(void *userdata, const Selection *selection, const Sample *sample);

/* Makes the page anew. A height of 0 is for printing. */
void pane_list(Pane *pane, const Selection *selection, int width, int height);
/* NULL on an empty page. */
const Row *pane_row(const Pane *pane);

RowTarget pane_subject(const Pane *pane, const Selection *selection);
void pane_point(Pane *pane, size_t position);
void pane_rewind(Pane *pane);
void pane_move(Pane *pane, const Selection *selection, Move move);
/* Goes to the first match from `skip` rows after the cursor on, round the end. */
bool pane_search(Pane *pane, const Selection *selection, const Pattern *pattern, size_t skip);
bool pane_matches(const Pane *pane, const Selection *selection, const Row *row, const Pattern *pattern);
