/* CSV, made from a command's JSON, so that the two always have the same columns. No cell can run as a formula. */
#pragma once

#include <stdio.h>

/* Returns a file to write one JSON object to. When it is closed, the objects in the array `table` go to `to` as rows,
 * below their keys. A list of strings becomes one cell, with ";" between them; deeper values are left out. With no
 * rows, the header is `main_keys`. */
FILE *csv_open(FILE *to, const char *table, const char *main_keys);
/* For _cleanup_(); the file may be NULL. */
void csv_closep(FILE **file);
