/* A query as the parameters of a request. */
#pragma once

#include "proto/model/query.h"
#include "proto/wire/message.h"

/* Adds its keys to the open map. */
void query_encode(const Query *query, Packer *packer);
/* `query` needs query_deinit() whether this fails or not. */
int query_decode(const msgpack_object *params, Query *query, Error *error);

/* Detail as a list of names. `ret_unknown`, if given, tells whether any was not understood. */
void detail_encode(unsigned detail, Packer *packer);
unsigned detail_decode(const msgpack_object *names, bool *ret_unknown);
