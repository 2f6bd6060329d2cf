/* Stacks merged by their common beginnings, in either direction. */
#pragma once

#include "client/analysis/cost.h"

/* A sample's kernel and user frames as one list, innermost first. */
typedef ARRAY(FrameId) Chain;

/* Replaces what `chain` held. A sample with no stack gets the blank frame. */
void chain_load(Chain *chain, const Profile *profile, const Sample *sample);

typedef uint32_t CallId; /* a position in CallTree.nodes; 0 is none */

typedef struct CallNode {
        CallId parent;
        SymbolId symbol;
        CallId first_child, next_sibling;
        Cost cost; /* of the samples that pass through it */
} CallNode;

/* It can have several roots. All zeroes is an empty tree. */
typedef struct CallTree {
        ARRAY(CallNode) nodes;
        Table children; /* parent and symbol → CallId */
} CallTree;

void call_tree_deinit(CallTree *tree);
CallId call_tree_add_root(CallTree *tree);

typedef enum CallDirection {
        TO_CALLERS = 1,
        TO_CALLEES = -1
} CallDirection;

/* Adds the sample to `root`, and below it the frames that lie beyond chain->items[start]. A function that calls itself
 * is one node. */
void call_tree_add(CallTree *tree, CallId root, const Profile *profile, const Sample *sample, const Chain *chain,
                   size_t start, CallDirection direction);
/* Orders each node's children, the dearest first. */
void call_tree_sort(CallTree *tree);
