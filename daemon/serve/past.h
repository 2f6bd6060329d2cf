/* Answers the queries that reach back past the window, on a thread. One runs at a time, which bounds their memory; the
 * others wait, and then take their users' turns like all work. */
#pragma once

#include "daemon/serve/call.h"

typedef struct Past Past;

int past_new(sd_event *event, Past **ret_past, Error *error);
/* After every call has been freed. */
void past_free(Past *past);

/* Fails a query that history will refuse, before the resolver is set to find the lines that it asks for. */
int past_check_call(const Call *call, Error *error);
/* For a call that is synced. Returns false if the window alone should answer it. Otherwise the call is answered, now or
 * later; or its step runs again, once the thread is free. */
bool past_take_call(Past *past, Call *call);
void past_forget_call(Past *past, const Call *call);
