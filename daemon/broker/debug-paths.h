/* Where debug files are looked for: the same places as gdb's. */
#pragma once

#include "daemon/broker/resolver.h"
#include "daemon/channel/messages.h"

#define BUILD_ID_TEXT_BYTES (2 * BUILD_ID_MAX_BYTES + 1)

const char *build_id_format(const BuildId *id, char buffer[BUILD_ID_TEXT_BYTES]);

/* Appends the candidates of a REQUEST_DEBUG_FILE. `holder` is the path of the file that has the link, which is to a
 * debug file or else to a supplement. */
void debug_paths_list(const Resolver *resolver, const Link *link, bool is_debug, const char *holder, Bytes *candidates);
/* Likewise for split DWARF. `debug_file` may be NULL. */
void debug_paths_list_split(const Link *link, const char *binary, const char *debug_file, Bytes *candidates);
