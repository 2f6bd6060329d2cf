/* The ways to get a stream to a daemon: its socket, ssh, or a private daemon. Each returns the descriptor. */
#pragma once

#include "client/base/command.h"
#include "client/source/child.h"

/* The error says how to start a daemon. */
int transport_open_local(const Endpoint *endpoint, bool may_start_daemon, Child *ret_daemon, Error *error);
/* Runs `cpuprof bridge` on the Endpoint's host. Whether that worked shows only at the first reply. */
int transport_open_ssh(const Endpoint *endpoint, Child *ret_ssh, Error *error);
