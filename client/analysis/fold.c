#include "client/analysis/fold.h"

#include <fnmatch.h>

#include "client/analysis/cost.h"
#include "proto/base/text.h"
#include "proto/model/memory-events.h"

/* Start-up code lies within this many frames of the root. */
#define START_UP_MAX_FRAMES 6

typedef struct FrameTraits {
        ModuleId module;
        bool is_native, is_interpreted, is_unnamed, is_start_up, is_allocator, is_toucher, is_kept;
} FrameTraits;

void folder_deinit(Folder *folder) {
        array_deinit(&folder->traits);
        array_deinit(&folder->folded);
        array_deinit(&folder->frames);
}

/* Of glibc and musl. */
static bool is_start_up(const char *name) {
        static const char *const names[] = {
                "_start",
                "_start_c",
                "__libc_start_main",
                "__libc_start_main_impl",
                "__libc_start_call_main",
                "libc_start_main_stage2",
                "clone",
                "clone3",
                "__clone",
                "__clone3",
                "__GI___clone",
                "__GI___clone3",
                "thread_start",
                "start_thread",
        };

        for (size_t i = 0; i < ELEMENTSOF(names); i++)
                if (strcmp(name, names[i]) == 0)
                        return true;
        return false;
}

/* What only passes a request on to malloc(). */
static bool is_allocator(const char *name) {
        return text_after(name, "operator new") || strstr(name, "__rdl_") || strstr(name, "__rust_") ||
               text_after(name, "alloc::alloc::") || text_after(name, "<alloc::alloc::Global");
}

/* What touches pages for its caller: allocators, and the likes of memset(). */
static bool is_toucher(const char *module, const char *name) {
        static const char *const modules[] = {
                "libc.so", "libc-", "ld-musl", "libjemalloc", "libtcmalloc", "libjvm.so"
        };

        for (size_t i = 0; i < ELEMENTSOF(modules); i++)
                if (text_after(module, modules[i]))
                        return true;
        return is_allocator(name) || text_after(name, "runtime.");
}

static bool fits(const char *glob, const char *name) {
        return glob && (strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0);
}

static void add_traits(Folder *folder) {
        const Profile *profile = folder->profile;
        bool is_heap = profile_end(profile, ROW_EVENT) > 1 && event_is_heap(profile, 1);
        bool is_memory = memory_event_of(profile, 1) < MEMORY_EVENTS;

        for (FrameId id = (FrameId) folder->traits.n; id < profile_end(profile, ROW_FRAME); id++) {
                const Symbol *symbol = profile_frame_symbol(profile, id);
                const char *name = profile_string(profile, symbol->name);
                const Module *module = profile_module(profile, symbol->module);
                ModuleKind kind = module->kind;

                array_push(&folder->traits,
                           (FrameTraits){
                                   .module = symbol->module,
                                   .is_native = kind == MODULE_NATIVE && symbol->module,
                                   .is_interpreted = kind == MODULE_INTERPRETED && !symbol->unnamed,
                                   .is_unnamed = symbol->unnamed,
                                   .is_start_up = kind == MODULE_NATIVE && is_start_up(name),
                                   .is_allocator = is_heap && is_allocator(name),
                                   .is_toucher = is_memory && kind == MODULE_NATIVE &&
                                                 is_toucher(profile_string(profile, module->name), name),
                                   .is_kept = fits(folder->kept, name) ||
                                              fits(folder->kept, profile_frame_qualified(profile, id)),
                           });
        }
}

/* How many frames are inside the start-up code. A stripped C library has unnamed frames among and after its named. */
static size_t find_start_up(const FrameTraits *traits, Stack stack) {
        size_t n = stack.n;

        for (size_t i = stack.n; i-- > 1 && stack.n - i <= START_UP_MAX_FRAMES;) {
                const FrameTraits *frame = &traits[stack.frames[i]];

                if (frame->is_start_up ||
                    (frame->is_unnamed && n == i + 1 && n < stack.n && frame->module == traits[stack.frames[n]].module))
                        n = i;
                else if (!frame->is_unnamed)
                        break;
        }
        return n;
}

/* The module that calls the outermost interpreted frames; 0 if there is none. */
static ModuleId find_interpreter(const FrameTraits *traits, Stack stack) {
        for (size_t i = stack.n; i-- > 1;)
                if (traits[stack.frames[i]].is_native && traits[stack.frames[i - 1]].is_interpreted)
                        return traits[stack.frames[i]].module;
        return 0;
}

/* A stripped program that a library calls back is no part of the library's function, and stays. */
static size_t count_unnamed_leaves(const FrameTraits *traits, Stack stack) {
        const FrameTraits *leaf = &traits[stack.frames[0]];
        size_t n = 0;

        while (n < stack.n && traits[stack.frames[n]].is_native && traits[stack.frames[n]].is_unnamed &&
               !traits[stack.frames[n]].is_kept)
                n++;
        if (n == 0 || n == stack.n || traits[stack.frames[n]].is_unnamed)
                return 0;
        for (size_t i = n + 1; traits[stack.frames[n]].module != leaf->module && i < stack.n; i++)
                if (traits[stack.frames[i]].module == leaf->module && traits[stack.frames[i]].is_unnamed)
                        return 0;
        return n;
}

static StackId fold(Folder *folder, StackId id) {
        const FrameTraits *traits = folder->traits.items;
        Stack stack = profile_stack(folder->profile, id);
        size_t n_inside = find_start_up(traits, stack);
        ModuleId interpreter = find_interpreter(traits, stack);

        folder->frames.n = 0;
        for (size_t i = 0; i < stack.n; i++) {
                const FrameTraits *frame = &traits[stack.frames[i]];

                if (frame->is_kept ||
                    (i < n_inside && !frame->is_allocator && !(frame->is_toucher && folder->frames.n == 0) &&
                     !(interpreter && frame->module == interpreter)))
                        array_push(&folder->frames, stack.frames[i]);
        }
        if (folder->frames.n == 0)
                return id;

        Stack kept = { folder->frames.items, folder->frames.n };
        size_t n_leaves = folder->keeps_leaves ? 0 : count_unnamed_leaves(traits, kept);
        return kept.n - n_leaves == stack.n
                       ? id
                       : profile_add_stack(folder->profile, kept.frames + n_leaves, kept.n - n_leaves);
}

StackId folder_fold(Folder *folder, StackId id) {
        StackId *folded = array_reach(&folder->folded, id);

        if (id && !*folded) {
                add_traits(folder);
                *folded = fold(folder, id);
        }
        return *folded;
}

void folder_add_sample(Folder *folder, const Sample *sample) {
        folder_fold(folder, sample->user_stack);
        folder_fold(folder, profile_wait(folder->profile, sample->wait)->peer_user_stack);
}

bool profile_fold(Profile *profile, const char *kept) {
        _cleanup_(folder_deinit) Folder folder = { profile, kept };
        __typeof__(profile->samples) samples = EXCHANGE(profile->samples, (__typeof__(profile->samples)){});
        bool has_changed = false;

        index_deinit(&profile->sample_index);
        ARRAY_FOREACH(sample, &samples) {
                StackId folded = folder_fold(&folder, sample->user_stack);

                has_changed |= EXCHANGE(sample->user_stack, folded) != folded;
                profile_add_sample(profile, sample);
        }
        array_deinit(&samples);
        return has_changed;
}
