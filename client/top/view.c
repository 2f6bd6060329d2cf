#include "client/top/view.h"

#include <strings.h>

#include "proto/model/reason.h"

const View *const views[] = { &threads_view, &symbols_view, &kernel_view,  &stacks_view,   &flame_view, &locks_view,
                              &waits_view,   &memory_view,  &changes_view, &annotate_view, &help_view };
const size_t n_views = ELEMENTSOF(views), n_numbered_views = 8;

const View *view_find(const char *name) {
        for (size_t i = 0; i < n_numbered_views; i++)
                if (strcasecmp(name, views[i]->title) == 0 || (name[0] == (char) ('1' + i) && !name[1]))
                        return views[i];
        return NULL;
}

int view_find_column(const View *view, const char *title) {
        size_t n = strcspn(title, "%");

        for (const PageColumn *column = view->columns; column->width; column++)
                if (column->sortable && strcspn(column->title, "%") == n && strncasecmp(column->title, title, n) == 0)
                        return column->id;
        return -1;
}

FocusTarget focus_target_thread(const Profile *rows, ThreadId id) {
        const Thread *thread = profile_thread(rows, id);

        if (!thread->tid && !thread->comm)
                return focus_target_process(rows, thread->process);
        return (FocusTarget){ thread->tid ? FILTER_TID : FILTER_COMM, thread->tid, profile_string(rows, thread->comm),
                              profile_thread_process(rows, id)->host };
}

FocusTarget focus_target_process(const Profile *rows, ProcessId id) {
        const Process *process = profile_process(rows, id);

        return (FocusTarget){ process->pid ? FILTER_PID : FILTER_PROCESS, process->pid,
                              profile_string(rows, process_label(process)), process->host };
}

RowTarget row_target_symbol(const Selection *selection, SymbolId symbol) {
        return (RowTarget){ { FILTER_SYM, .name = symbol ? row_store_name(selection->store, symbol) : NULL }, symbol };
}

void detail_of_symbol(const Selection *selection, SymbolId symbol, Line *line) {
        const RowStore *store = selection->store;
        const Profile *rows = store->rows;
        const Symbol *row = profile_symbol(rows, symbol);
        const ReasonInfo *unnamed = reason_find(profile_string(rows, row->unnamed));
        const char *name = row_store_name(store, symbol);
        const char *path = profile_string(rows, profile_module(rows, row->module)->path);
        Category category = row_store_category(store, symbol);

        line_add(line, ROLE_STRONG, name);
        if (category != CATEGORY_USER) {
                line_format(line, category_style(category), " [%s] ", category ? category_name(category) : "kernel");
                line_add(line, ROLE_PLAIN, dictionary_describe(store->dictionary, name) ?: "");
        } else if (unnamed)
                line_format(line, ROLE_PLAIN, " has no name: %s%s%s", unnamed->message, *unnamed->fix ? "; " : "",
                            unnamed->fix);
        else if (symbol)
                line_format(line, ROLE_PLAIN, " in %s", *path ? path : row_store_module_name(store, symbol));
}
