#include "client/analysis/call-tree.h"

void chain_load(Chain *chain, const Profile *profile, const Sample *sample) {
        Stack kernel = profile_stack(profile, sample->kernel_stack), user = profile_stack(profile, sample->user_stack);

        chain->n = 0;
        array_append(chain, kernel.frames, kernel.n);
        array_append(chain, user.frames, user.n);
        if (chain->n == 0)
                array_push(chain, 0);
}

void call_tree_deinit(CallTree *tree) {
        array_deinit(&tree->nodes);
        table_deinit(&tree->children);
}

CallId call_tree_add_root(CallTree *tree) {
        if (tree->nodes.n == 0) {
                tree->children = TABLE_INIT(char[offsetof(CallNode, first_child)], CallId);
                array_push(&tree->nodes, (CallNode){});
        }
        array_push(&tree->nodes, (CallNode){});
        return (CallId) tree->nodes.n - 1;
}

static CallId find_or_add_child(CallTree *tree, CallId parent, SymbolId symbol) {
        CallNode node = { .parent = parent, .symbol = symbol };
        CallId *id = table_put(&tree->children, &node);

        if (!*id) {
                *id = (CallId) tree->nodes.n;
                node.next_sibling = EXCHANGE(tree->nodes.items[parent].first_child, *id);
                array_push(&tree->nodes, node);
        }
        return *id;
}

void call_tree_add(CallTree *tree, CallId root, const Profile *profile, const Sample *sample, const Chain *chain,
                   size_t start, CallDirection direction) {
        SymbolId previous = profile_frame(profile, chain->items[start])->symbol;
        CallId id = root;

        cost_add(&tree->nodes.items[id].cost, sample);
        for (ptrdiff_t i = (ptrdiff_t) start + direction; i >= 0 && i < (ptrdiff_t) chain->n; i += direction) {
                SymbolId symbol = profile_frame(profile, chain->items[i])->symbol;

                if (EXCHANGE(previous, symbol) == symbol)
                        continue;
                id = find_or_add_child(tree, id, symbol);
                cost_add(&tree->nodes.items[id].cost, sample);
        }
}

static int compare_cheapest_first(const void *left, const void *right) {
        const CallNode *a = *(CallNode *const *) left, *b = *(CallNode *const *) right;

        return cost_compare(b->cost, a->cost) ?: COMPARE(b, a);
}

void call_tree_sort(CallTree *tree) {
        _cleanup_(array_cleanup) ARRAY(CallNode *) order = {};

        ARRAY_FOREACH(node, &tree->nodes) {
                node->first_child = 0;
                if (node->parent)
                        array_push(&order, node);
        }
        array_sort(&order, compare_cheapest_first);
        ARRAY_FOREACH(node, &order)
                (*node)->next_sibling =
                        EXCHANGE(tree->nodes.items[(*node)->parent].first_child, (CallId) (*node - tree->nodes.items));
}
