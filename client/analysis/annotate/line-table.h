/* The source lines of the instructions that were never sampled, of which a profile knows nothing. The file may be
 * anyone's, so its DWARF is read in a child that has a time limit and never has root's rights. */
#pragma once

#include "client/analysis/annotate/annotation.h"
#include "client/analysis/annotate/binary.h"

/* Does what it can: without a line table, the instructions stay as they are. */
void line_table_fill(Annotation *annotation, const Binary *binary);
