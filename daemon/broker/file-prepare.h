/* Taking a file through its stages, until the child has all that names can come from. */
#pragma once

#include "daemon/broker/file.h"
#include "daemon/broker/opener/opener.h"

/* Starts the next step. Returns true once there is none: the file is ready, or its failure or absence tells why not. */
bool file_prepare(File *file);
/* Looks again for a debug file that was missing, or for more in a perf map. */
void file_probe(File *file);

/* The child has said that it wants a .dwo or .dwp file, for this one or for another. */
void file_find_split(File *file);

/* The handler is given a reference to the file, and calls file_note_result(). */
void file_request(File *file, RequestType type, OpenRequest *request, const void *text, size_t text_size,
                  OpenedHandler handler);
void file_note_result(File *file, const OpenResult *result);

/* Whether this user could read what the names come from. */
bool file_shows_debug(const File *file, uid_t uid);
bool file_shows_dwarf(const File *file, uid_t uid);

int files_on_described(Resolver *resolver, const Packet *packet);
