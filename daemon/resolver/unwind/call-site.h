/* Whether the call before a return address can have led to a frame, directly or through tail calls. x86-64 only. */
#pragma once

#include "daemon/resolver/unwind/walk.h"

typedef enum Lead {
        LEAD_NO_CALL,
        LEAD_ELSEWHERE,
        LEAD_UNLIKELY, /* as by way of a `switch` whose case is a tail call */
        LEAD_POSSIBLE,
        LEAD_PROVEN, /* its target gets there, with a frame of just this size */
} Lead;

/* Both walks have located their frames, and the caller's has an address. */
Lead call_site_leads_to(const Walk *caller, const Walk *callee);
/* The same of a call to the entry of the callee's function, if that is known. */
Lead frame_size_leads_to(const Walk *caller, const Walk *callee);
/* Where the frame's function starts, as linked, if its tables or its symbol tell. */
bool walk_find_entry(const Walk *walk, uint64_t *ret_entry);
/* CALL_NONE if the frame's address follows no call. */
CallSite call_site_find(const Walk *walk);
