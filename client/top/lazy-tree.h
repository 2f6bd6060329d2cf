/* A call tree that grows only where somebody looks. A large profile has millions of nodes and a screen shows hundreds,
 * so samples wait at the deepest node that exists, and move down when its children are first asked for. */
#pragma once

#include "client/top/catalog.h"

/* Paths are cut here, far beyond what the daemon unwinds, as the tree is walked by recursion. */
#define LAZY_TREE_MAX_DEPTH UINT32_C(4096)

/* A SymbolId, or one of these. */
typedef uint32_t NodeLabel;
#define LABEL_PROGRAM (UINT32_C(1) << 31) /* plus the StringId of its name */
#define LABEL_INCOMPLETE (LABEL_PROGRAM - 1)
#define LABEL_ROOT (LABEL_PROGRAM - 2)

/* The way of some samples from the root: the program, a mark if frames are missing, user frames, kernel frames. */
typedef struct CallPath {
        const FrameId *user, *kernel;
        uint16_t n_user, n_kernel;
        uint8_t n_marks;
        StringId program;
        uint64_t samples;
} CallPath;

typedef struct LazyNode {
        NodeLabel label;
        uint32_t parent, depth;
        bool expanded;
        uint64_t key; /* a hash of the labels down to it */
        uint64_t samples;
        ARRAY(uint32_t) children;
        ARRAY(CallPath) waiting;
} LazyNode;

/* Node 0 is the root. A pointer to a node holds until the tree's next call. */
typedef struct LazyTree {
        const Catalog *catalog;
        bool inverted; /* the innermost frames are next to the root */
        ARRAY(LazyNode) nodes;
        Table by_parent; /* a parent and a label → the child */
} LazyTree;

void lazy_tree_init(LazyTree *tree, const Catalog *catalog, bool inverted);
void lazy_tree_deinit(LazyTree *tree);
/* The count may be negated, to take the sample away again. */
void lazy_tree_add(LazyTree *tree, const Sample *sample, bool kernel_only);

/* Orders the node's children by their samples, and returns how many have any. */
size_t lazy_tree_expand(LazyTree *tree, uint32_t node);
/* 0 if there is no such child. */
uint32_t lazy_tree_child(LazyTree *tree, uint32_t node, NodeLabel label);
/* The samples that end in the node. */
uint64_t lazy_tree_self(LazyTree *tree, uint32_t node);

static inline bool label_is_symbol(NodeLabel label) {
        return label < LABEL_ROOT;
}
