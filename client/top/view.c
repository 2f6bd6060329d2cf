#include "client/top/view.h"

#include <strings.h>

#include "proto/model/reason.h"

const View *const views[] = { &threads_view, &symbols_view, &kernel_view,  &stacks_view,   &flame_view,
                              &locks_view,   &waits_view,   &changes_view, &annotate_view, &help_view };
const size_t n_views = ELEMENTSOF(views), n_numbered_views = 7;

size_t view_index(const View *view) {
        size_t index = 0;

        while (views[index] != view)
                index++;
        return index;
}

const View *view_find(const char *name) {
        for (size_t i = 0; i < n_numbered_views; i++)
                if (strcasecmp(name, views[i]->name) == 0 || (name[0] == (char) ('1' + i) && !name[1]))
                        return views[i];
        return NULL;
}

int view_find_column(const View *view, const char *title) {
        size_t n = strcspn(title, "%");

        for (const PageColumn *column = view->columns; column && column->width; column++)
                if (column->sortable && strcspn(column->title, "%") == n && strncasecmp(column->title, title, n) == 0)
                        return column->id;
        return -1;
}

Target target_of_thread(const Profile *rows, ThreadId id) {
        const Thread *thread = profile_thread(rows, id);

        if (!thread->tid && !thread->comm)
                return target_of_process(rows, thread->process);
        return (Target){ thread->tid ? FILTER_TID : FILTER_COMM, thread->tid, profile_string(rows, thread->comm) };
}

Target target_of_process(const Profile *rows, ProcessId id) {
        const Process *process = profile_process(rows, id);

        return (Target){ process->pid ? FILTER_PID : FILTER_PROCESS, process->pid,
                         profile_string(rows, process->name) };
}

bool subject_of_symbol(const Scene *scene, SymbolId symbol, Subject *ret) {
        *ret = (Subject){ .target = { FILTER_SYM, .name = catalog_name(scene->catalog, symbol) }, .symbol = symbol };
        return symbol;
}

void detail_of_symbol(const Scene *scene, SymbolId symbol, Line *line) {
        const Catalog *catalog = scene->catalog;
        const Profile *rows = catalog->rows;
        const Symbol *row = profile_symbol(rows, symbol);
        const ReasonInfo *unnamed = reason_find(profile_string(rows, row->unnamed));
        const char *name = catalog_name(catalog, symbol);
        const char *path = profile_string(rows, profile_module(rows, row->module)->path);
        Category category = catalog_category(catalog, symbol);

        line_add(line, ROLE_STRONG, name);
        if (category != CATEGORY_USER) {
                line_format(line, category_style(category), " [%s] ", category ? category_name(category) : "kernel");
                line_add(line, ROLE_PLAIN, dictionary_describe(catalog->dictionary, name) ?: "");
        } else if (unnamed)
                line_format(line, ROLE_PLAIN, " has no name: %s%s%s", unnamed->message, *unnamed->fix ? "; " : "",
                            unnamed->fix);
        else if (symbol)
                line_format(line, ROLE_PLAIN, " in %s", *path ? path : catalog_module_name(catalog, symbol));
}
