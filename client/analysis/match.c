#include "client/analysis/match.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"

typedef struct Build {
        uint32_t name, build_id;
} Build;

static Build module_build(const Profile *profile, ModuleId id, Pool *strings) {
        const Module *module = profile_module(profile, id);

        return (Build){ pool_add_text(strings, profile_string(profile, module->name)),
                        pool_add_text(strings, profile_string(profile, module->build_id)) };
}

/* Compilers number their copies of a function anew in each build: parse.isra.0, parse(int) [clone .cold]. */
static size_t stem_length(const char *name) {
        static const char *const marks[] = { " [clone .", ".constprop.", ".isra.",     ".part.",
                                             ".cold.",    ".llvm.",      ".lto_priv.", ".__uniq." };
        size_t n = strlen(name) - (text_ends_with(name, ".cold") ? strlen(".cold") : 0);

        for (size_t i = 0; i < ELEMENTSOF(marks); i++) {
                const char *mark = strstr(name, marks[i]);

                if (mark)
                        n = MIN(n, (size_t) (mark - name));
        }
        return n ?: strlen(name);
}

/* "app" for "app-1.2", and "libz.so" for "libz.so.1.3". */
static uint32_t intern_unversioned(Pool *strings, const char *name) {
        size_t n = strlen(name);

        while (n > 1 && strchr("0123456789.-_", name[n - 1]))
                n--;
        return pool_add(strings, name, n);
}

MatchKey *match_symbols(const Profile *profile, const Profile *other, Pool *strings) {
        MatchKey *keys = memory_new(MatchKey, profile_end(profile, ROW_SYMBOL));
        _cleanup_(table_deinit) Table other_names = TABLE_INIT(uint32_t, bool), other_builds = TABLE_INIT(Build, bool);

        for (ModuleId id = 1; id < profile_end(other, ROW_MODULE); id++) {
                Build build = module_build(other, id, strings);

                table_put(&other_names, &build.name);
                table_put(&other_builds, &build);
        }

        keys[0].name = pool_add_text(strings, "[unknown]");
        for (SymbolId id = 1; id < profile_end(profile, ROW_SYMBOL); id++) {
                const Symbol *symbol = profile_symbol(profile, id);
                const char *name = profile_string(profile, symbol->name);
                Build build = module_build(profile, symbol->module, strings);
                ModuleKind kind = profile_module(profile, symbol->module)->kind;

                /* An offset means nothing in another build, nor an address in another process. */
                if (symbol->unnamed && (kind == MODULE_JIT || !table_get(&other_builds, &build)))
                        keys[id] = (MatchKey){ pool_add_text(strings, "[unnamed]"),
                                               intern_unversioned(strings, pool_get(strings, build.name)), kind };
                else
                        keys[id] = (MatchKey){
                                .name = pool_add(strings, name,
                                                 kind <= MODULE_KERNEL ? stem_length(name) : strlen(name)),
                                .module = table_get(&other_names, &build.name) ? build.name : 0,
                                .kind = kind,
                        };
        }
        return keys;
}
