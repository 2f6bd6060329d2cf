/* A new method takes a dozen reads that each wait for the last, and a young JVM shows several in every sample. So a
 * quick walk, which checks nothing, goes ahead of the true one, and reads for all frames side by side. */
#pragma once

#include "daemon/resolver/runtimes/hotspot/frame.h"

void jvm_prefetch(Jvm *jvm, const Walk *walk, FrameRegisters first);
