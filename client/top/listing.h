/* Draws a pane's page: fits the columns to the width, scrolls to the cursor, and asks the view for each cell. */
#pragma once

#include "client/top/canvas.h"
#include "client/top/pane.h"

/* Adds exactly as many lines as the page is high; or for text, as many as it takes. `search` marks what it matches. */
void listing_draw(Pane *pane, const Selection *selection, const Pattern *search, const char *if_empty, Canvas *canvas);
/* How many rows there are, and how many of them the last drawing left out. */
void listing_summarize(const Pane *pane, const Selection *selection, Line *line);
