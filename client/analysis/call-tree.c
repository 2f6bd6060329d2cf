#include "client/analysis/call-tree.h"

#include "proto/wire/profile-codec.h"

#define LABEL_NONE (LABEL_PROGRAM - 3)
#define RECENT_CHILDREN 64
#define PREFETCH_DISTANCE 24

void call_chain_load(CallChain *chain, const Profile *profile, const Sample *sample) {
        Stack kernel = profile_stack(profile, sample->kernel_stack), user = profile_stack(profile, sample->user_stack);

        chain->n = 0;
        array_append(chain, kernel.frames, kernel.n);
        array_append(chain, user.frames, user.n);
        if (chain->n == 0)
                array_push(chain, 0);
}

CallPath call_path_of(const Profile *profile, const Sample *sample) {
        Stack kernel = profile_stack(profile, sample->kernel_stack), user = profile_stack(profile, sample->user_stack);

        _Static_assert(PROFILE_STACK_MAX_FRAMES < 1 << 15, "a path can count a stack's frames");
        return (CallPath){ kernel.frames, user.frames, kernel.n, user.n, .cost = { sample->count, sample->value } };
}

/* Removes the next label and returns it; LABEL_NONE at the end. */
static inline CallLabel path_pop(CallPath *path, const SymbolId *symbols, CallDirection direction) {
        if (direction == TO_CALLERS && path->n_kernel)
                return path->n_kernel--, symbols[*path->kernel++];
        if (direction == TO_CALLERS && path->n_user)
                return path->n_user--, symbols[*path->user++];
        if (path->program && (direction == TO_CALLEES || !path->is_cut))
                return EXCHANGE(path->program, 0);
        if (path->is_cut)
                return path->is_cut = false, LABEL_INCOMPLETE;
        if (path->n_user)
                return symbols[path->user[--path->n_user]];
        return path->n_kernel ? symbols[path->kernel[--path->n_kernel]] : LABEL_NONE;
}

/* As path_pop(), but by the tree's rules for the label that follows a node at `depth`. */
static inline CallLabel path_next(CallPath *path, const CallTree *tree, CallDirection direction, uint32_t depth) {
        CallLabel label = depth < CALL_TREE_MAX_DEPTH ? path_pop(path, tree->symbols->items, direction) : LABEL_NONE;

        if (tree->merges_recursion && label != LABEL_NONE)
                for (CallPath rest = *path; path_pop(&rest, tree->symbols->items, direction) == label;)
                        *path = rest;
        return label;
}

void call_tree_deinit(CallTree *tree) {
        ARRAY_FOREACH(node, &tree->nodes) {
                array_deinit(&node->children);
                array_deinit(&node->pending);
        }
        array_deinit(&tree->nodes);
        table_deinit(&tree->by_parent);
}

CallId call_tree_add_root(CallTree *tree, CallDirection direction) {
        if (tree->nodes.n == 0)
                tree->by_parent = TABLE_INIT(uint32_t[2], CallId);
        array_push(&tree->nodes, (CallNode){ LABEL_ROOT, .direction = direction });
        return (CallId) tree->nodes.n - 1;
}

static CallId find_or_add_child(CallTree *tree, CallId parent, CallLabel label) {
        CallId *child = table_put(&tree->by_parent, (uint32_t[]){ parent, label });

        if (!*child) {
                CallNode *above = &tree->nodes.items[parent];
                uint64_t key = hash_bytes((uint64_t[]){ above->key, label }, 2 * sizeof(uint64_t));

                *child = (CallId) tree->nodes.n;
                array_push(&above->children, *child);
                array_push(&tree->nodes, (CallNode){ label, parent, above->depth + 1, above->direction, key });
        }
        return *child;
}

static inline void node_add(CallNode *node, const CallPath *path) {
        cost_sum(&node->cost, path->cost);
        if (!node->is_expanded)
                array_push(&node->pending, *path);
}

void call_tree_add(CallTree *tree, CallId root, CallPath path, size_t n_skipped) {
        CallDirection direction = tree->nodes.items[root].direction;

        for (; n_skipped > 1; n_skipped--)
                path_pop(&path, tree->symbols->items, direction);
        if (n_skipped)
                path_next(&path, tree, direction, 0);

        for (CallId id = root;;) {
                CallNode *node = &tree->nodes.items[id];

                node_add(node, &path);

                CallLabel label = node->is_expanded ? path_next(&path, tree, direction, node->depth) : LABEL_NONE;
                if (label == LABEL_NONE)
                        return;
                id = find_or_add_child(tree, id, label);
        }
}

static void move_pending_down(CallTree *tree, CallId parent) {
        CallNode node = tree->nodes.items[parent];
        CallId recent[RECENT_CHILDREN] = {}; /* spares most of the hashing */

        ARRAY_FOREACH(pending, &node.pending) {
                CallPath path = *pending;
                CallLabel label = path_next(&path, tree, node.direction, node.depth);
                CallId *child = &recent[label % RECENT_CHILDREN];

                /* Stacks lie all over the heap, and waiting for each would be half of the work. */
                if ((size_t) (pending - node.pending.items) + PREFETCH_DISTANCE < node.pending.n) {
                        const CallPath *later = pending + PREFETCH_DISTANCE;

                        if (node.direction == TO_CALLERS)
                                __builtin_prefetch(later->n_kernel ? later->kernel : later->user);
                        else
                                __builtin_prefetch(later->n_user ? later->user + later->n_user - 1
                                                                 : later->kernel + later->n_kernel);
                }
                if (label == LABEL_NONE)
                        continue;
                if (tree->nodes.items[*child].label != label)
                        *child = find_or_add_child(tree, parent, label);
                node_add(&tree->nodes.items[*child], &path);
        }
        tree->nodes.items[parent].is_expanded = true;
        array_deinit(&tree->nodes.items[parent].pending);
}

static int compare_children(const void *left, const void *right, void *userdata) {
        const CallTree *tree = userdata;
        const CallNode *a = &tree->nodes.items[*(const CallId *) left],
                       *b = &tree->nodes.items[*(const CallId *) right];

        return cost_compare(a->cost, b->cost) ?: tree->ties_by_label ? COMPARE(a->label, b->label) : COMPARE(a, b);
}

size_t call_tree_expand(CallTree *tree, CallId id) {
        size_t n = 0;

        move_pending_down(tree, id);

        CallNode *node = &tree->nodes.items[id];
        if (node->children.n > 1)
                qsort_r(node->children.items, node->children.n, sizeof(CallId), compare_children, tree);
        while (n < node->children.n && tree->nodes.items[node->children.items[n]].cost.samples)
                n++;
        return n;
}

CallId call_tree_child(CallTree *tree, CallId id, CallLabel label) {
        move_pending_down(tree, id);

        const CallId *child = table_get(&tree->by_parent, (uint32_t[]){ id, label });
        return child ? *child : 0;
}

uint64_t call_tree_self(CallTree *tree, CallId id) {
        uint64_t self = tree->nodes.items[id].cost.samples;

        move_pending_down(tree, id);
        ARRAY_FOREACH(child, &tree->nodes.items[id].children)
                self -= tree->nodes.items[*child].cost.samples;
        return self;
}
