/* Stacks as people want to read them. Folding takes three kinds of frame out of a user stack, and their cost goes to
 * the nearest caller that stays:
 *
 *   - the C library's start of a program or thread, from `_start` to just before `main`;
 *   - where there are interpreted frames, the interpreter's own native ones;
 *   - innermost frames with no name, if a caller has one.
 *
 * In a heap profile, so are wrappers of the allocator such as `operator new`. In one of first touches, so
 * are the innermost frames in an allocator, in the C library, or in the runtime of Go or Java.
 *
 * Only what is shown is folded. JSON and exports stay whole. */
#pragma once

#include "proto/model/profile.h"
#include "proto/model/query.h"

#define FOLD_OPTION_HELP "Also show start-up code, interpreters' own functions and unnamed leaves"

/* The caller sets the first three fields. The profile may grow between calls. */
typedef struct Folder {
        Profile *profile;
        const char *kept; /* a name or glob of functions that always stay; or NULL */
        bool keeps_leaves;

        ARRAY(struct FrameTraits) traits; /* by FrameId */
        ARRAY(StackId) folded;            /* by StackId; 0 until it is asked for */
        ARRAY(FrameId) frames;
} Folder;

void folder_deinit(Folder *folder);
/* Adds the folded stack to the profile. Its frames are some of the whole one's, and never none. */
StackId folder_fold(Folder *folder, StackId id);

/* Folds its user stack and that of its wait's peer, for folder_get(). */
void folder_add_sample(Folder *folder, const Sample *sample);

/* A stack that was never folded stays as it is. */
static inline StackId folder_get(const Folder *folder, StackId id) {
        return (folder && id < folder->folded.n ? folder->folded.items[id] : 0) ?: id;
}

/* Folds every sample, in place. Returns whether any changed. */
bool profile_fold(Profile *profile, const char *kept);

/* Samples that were selected by their innermost module must keep it. */
static inline bool fold_suits(const Query *query) {
        return query->terms[FILTER_DSO].n == 0;
}
