/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The runtimes whose memory the daemon reads, each by a symbol that its file exports. The daemon looks for the name
 * itself, so a resolver that has been taken over cannot make it read any other process. */
#pragma once

#include "bpf/runtimes/table.h"

static const char *const runtime_signatures[RUNTIME_COUNT] = {
        [RUNTIME_HOTSPOT] = "gHotSpotVMStructs", [RUNTIME_V8] = "node_module_register",
        [RUNTIME_RUBY] = "ruby_version",         [RUNTIME_PHP] = "zend_execute",
        [RUNTIME_PERL] = "Perl_runops_standard",
};
