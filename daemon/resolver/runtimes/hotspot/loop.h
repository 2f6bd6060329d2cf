/* An inlined method that has no safepoint leaves no record at all, so its time is its caller's. In one case the
 * bytecode tells otherwise: if the caller is a loop that does nothing but call it, there is nothing else to be doing,
 * short of counting. */
#pragma once

#include "daemon/resolver/runtimes/hotspot/blob.h"

/* That method, if the scope's is such a loop; else NULL. */
const JavaMethod *loop_infer_callee(Jvm *jvm, Blob *blob, uint32_t scope);
