/* Names for a place in a binary, from the best source that has one. */
#pragma once

#include "daemon/resolver/binary.h"

/* `naming` starts out blank. Its strings hold until the binary is next used. */
void binary_name(Binary *binary, const NameCommand *command, Naming *naming);
