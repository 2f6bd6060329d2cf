/* OpenTelemetry's profiles signal. */
#pragma once

#include "client/base/command.h"
#include "proto/model/profile.h"

#define OTLP_SCHEMA "v1development"

/* Appends an ExportProfilesServiceRequest for one host's CPU samples, with a resource for each process. `labels` are
 * "KEY=VALUE", and become attributes of each. */
void otlp_encode(const Profile *profile, const Words *labels, Bytes *request);
/* What an ExportProfilesServiceResponse complains of, allocated; or NULL. */
char *otlp_read_response(const Bytes *response, int64_t *ret_n_rejected);
