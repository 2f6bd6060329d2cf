/* Stacks merged by their common beginnings, in either direction. The tree grows only where it is read: a large profile
 * has millions of nodes and a screen or a report shows hundreds. So samples stay at the deepest node that exists, and
 * move down when its children are first asked for. */
#pragma once

#include "client/analysis/cost.h"

/* Paths are cut here, far beyond what the daemon unwinds, as the tree is walked by recursion. */
#define CALL_TREE_MAX_DEPTH 4096

/* A sample's kernel and user frames as one list, innermost first. */
typedef ARRAY(FrameId) CallChain;

/* Replaces what `chain` held. A sample with no stack gets the blank frame. */
void call_chain_load(CallChain *chain, const Profile *profile, const Sample *sample);

/* A SymbolId, or one of these. */
typedef uint32_t CallLabel;
#define LABEL_PROGRAM (UINT32_C(1) << 31) /* plus the StringId of its name */
#define LABEL_INCOMPLETE (LABEL_PROGRAM - 1)
#define LABEL_ROOT (LABEL_PROGRAM - 2)

static inline bool label_is_symbol(CallLabel label) {
        return label < LABEL_ROOT;
}

/* The labels that a sample has yet to pass. From the innermost on: kernel frames, user frames, LABEL_INCOMPLETE if it
 * is cut, and the program unless that is 0. */
typedef struct CallPath {
        const FrameId *kernel, *user;
        uint16_t n_kernel, n_user : 15, is_cut : 1;
        CallLabel program;
        Cost cost; /* negated, it takes the sample away again */
} CallPath;

/* With the sample's frames alone. */
CallPath call_path_of(const Profile *profile, const Sample *sample);

typedef enum CallDirection {
        TO_CALLEES,
        TO_CALLERS,
} CallDirection;

typedef uint32_t CallId; /* a position in CallTree.nodes; the first root is 0 */

typedef struct CallNode {
        CallLabel label;
        CallId parent;
        uint32_t depth;
        CallDirection direction;
        uint64_t key; /* a hash of the labels down to it */
        Cost cost;    /* of the samples that pass through it */
        bool is_expanded;
        ARRAY(CallId) children;
        ARRAY(CallPath) pending; /* until it is expanded */
} CallNode;

/* The caller sets the first group of fields. It can have several roots. A pointer to a node holds until the next call.
 */
typedef struct CallTree {
        const FrameSymbols *symbols;
        bool merges_recursion; /* a function that calls itself is one node */
        bool ties_by_label;    /* children of equal cost are ordered by label, not by which came first */

        ARRAY(CallNode) nodes;
        Table by_parent; /* a parent and a label → the child */
} CallTree;

void call_tree_deinit(CallTree *tree);
CallId call_tree_add_root(CallTree *tree, CallDirection direction);
/* Leaves out the path's first `n_skipped` labels, as seen from the root. The last of them is what the root stands for.
 */
void call_tree_add(CallTree *tree, CallId root, CallPath path, size_t n_skipped);

/* Orders the node's children, the highest cost first, and returns how many have any samples. */
size_t call_tree_expand(CallTree *tree, CallId id);
/* 0 if there is no such child. */
CallId call_tree_child(CallTree *tree, CallId id, CallLabel label);
/* The samples that end in the node. */
uint64_t call_tree_self(CallTree *tree, CallId id);
