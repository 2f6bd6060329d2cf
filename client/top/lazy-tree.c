#include "client/top/lazy-tree.h"

#define LABEL_NONE (LABEL_PROGRAM - 3)
#define RECENT_CHILDREN 64
#define PREFETCH_DISTANCE 24

void lazy_tree_init(LazyTree *tree, const Catalog *catalog, bool inverted) {
        *tree = (LazyTree){ .catalog = catalog, .inverted = inverted, .by_parent = TABLE_INIT(uint32_t[2], uint32_t) };
        array_push(&tree->nodes, (LazyNode){ .label = LABEL_ROOT });
}

void lazy_tree_deinit(LazyTree *tree) {
        ARRAY_FOREACH(node, &tree->nodes) {
                array_deinit(&node->children);
                array_deinit(&node->waiting);
        }
        array_deinit(&tree->nodes);
        table_deinit(&tree->by_parent);
}

static inline uint32_t path_length(const CallPath *path) {
        return (uint32_t) path->n_marks + path->n_user + path->n_kernel;
}

/* The frame that follows a node at `depth`; NULL if that is a mark, or the path has ended. */
static inline const FrameId *path_frame(const LazyTree *tree, const CallPath *path, uint32_t depth) {
        uint32_t from_leaf = tree->inverted ? depth : path_length(path) - 1 - depth;

        if (from_leaf < path->n_kernel)
                return &path->kernel[from_leaf];
        return from_leaf - path->n_kernel < path->n_user ? &path->user[from_leaf - path->n_kernel] : NULL;
}

/* LABEL_NONE where the path ends. */
static inline NodeLabel path_label(const LazyTree *tree, const CallPath *path, uint32_t depth) {
        const FrameId *frame = path_frame(tree, path, depth);

        if (depth >= MIN(path_length(path), LAZY_TREE_MAX_DEPTH))
                return LABEL_NONE;
        if (frame)
                return catalog_symbol(tree->catalog, *frame);
        return depth == (tree->inverted ? path_length(path) - 1 : 0) ? LABEL_PROGRAM + path->program : LABEL_INCOMPLETE;
}

static uint32_t child_make(LazyTree *tree, uint32_t parent, NodeLabel label) {
        uint32_t *child = table_put(&tree->by_parent, (uint32_t[]){ parent, label });

        if (!*child) {
                LazyNode *above = &tree->nodes.items[parent];
                uint64_t key = hash_bytes((uint64_t[]){ above->key, label }, 2 * sizeof(uint64_t));

                *child = (uint32_t) tree->nodes.n;
                array_push(&above->children, *child);
                array_push(&tree->nodes, (LazyNode){ label, parent, above->depth + 1, .key = key });
        }
        return *child;
}

void lazy_tree_add(LazyTree *tree, const Sample *sample, bool kernel_only) {
        const Profile *rows = tree->catalog->rows;
        Stack kernel = profile_stack(rows, sample->kernel_stack);
        CallPath path = { .kernel = kernel.frames, .n_kernel = (uint16_t) kernel.n, .samples = sample->count };

        if (!kernel_only) {
                Stack user = profile_stack(rows, sample->user_stack);

                path.user = user.frames;
                path.n_user = (uint16_t) user.n;
                path.n_marks = sample->cut ? 2 : 1;
                path.program = profile_thread_process(rows, sample->thread)->name;
        }
        for (uint32_t at = 0;;) {
                LazyNode *node = &tree->nodes.items[at];

                node->samples += path.samples;
                if (!node->expanded) {
                        array_push(&node->waiting, path);
                        return;
                }

                NodeLabel label = path_label(tree, &path, node->depth);
                if (label == LABEL_NONE)
                        return;
                at = child_make(tree, at, label);
        }
}

static void node_hand_down(LazyTree *tree, uint32_t parent) {
        LazyNode node = tree->nodes.items[parent];
        uint32_t recent[RECENT_CHILDREN] = {}; /* spares most of the hashing */

        if (node.expanded)
                return;
        ARRAY_FOREACH(path, &node.waiting) {
                NodeLabel label = path_label(tree, path, node.depth);
                uint32_t *child = &recent[label % RECENT_CHILDREN];

                /* Stacks lie all over the heap, and waiting for each would be half of the work. */
                if ((size_t) (path - node.waiting.items) + PREFETCH_DISTANCE < node.waiting.n)
                        __builtin_prefetch(path_frame(tree, path + PREFETCH_DISTANCE, node.depth));
                if (label == LABEL_NONE)
                        continue;
                if (tree->nodes.items[*child].label != label)
                        *child = child_make(tree, parent, label);
                tree->nodes.items[*child].samples += path->samples;
                array_push(&tree->nodes.items[*child].waiting, *path);
        }
        tree->nodes.items[parent].expanded = true;
        array_deinit(&tree->nodes.items[parent].waiting);
}

static int compare_children(const void *left, const void *right, void *userdata) {
        const LazyNode *nodes = userdata, *a = &nodes[*(const uint32_t *) left], *b = &nodes[*(const uint32_t *) right];

        return COMPARE(b->samples, a->samples) ?: COMPARE(a->label, b->label);
}

size_t lazy_tree_expand(LazyTree *tree, uint32_t node) {
        size_t n = 0;

        node_hand_down(tree, node);

        LazyNode *parent = &tree->nodes.items[node];
        if (parent->children.n > 1)
                qsort_r(parent->children.items, parent->children.n, sizeof(uint32_t), compare_children,
                        tree->nodes.items);
        while (n < parent->children.n && tree->nodes.items[parent->children.items[n]].samples)
                n++;
        return n;
}

uint32_t lazy_tree_child(LazyTree *tree, uint32_t node, NodeLabel label) {
        node_hand_down(tree, node);

        const uint32_t *child = table_get(&tree->by_parent, (uint32_t[]){ node, label });
        return child ? *child : 0;
}

uint64_t lazy_tree_self(LazyTree *tree, uint32_t node) {
        uint64_t self = tree->nodes.items[node].samples;

        node_hand_down(tree, node);
        ARRAY_FOREACH(child, &tree->nodes.items[node].children)
                self -= tree->nodes.items[*child].samples;
        return self;
}
