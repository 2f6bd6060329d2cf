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

static MatchKey *keys_of_symbols(const Profile *profile, const Profile *other, Pool *strings) {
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
                                .qualified = pool_add_text(strings, profile_string(profile, symbol->qualified)),
                                .module = table_get(&other_names, &build.name) ? build.name : 0,
                                .kind = kind,
                        };
        }
        return keys;
}

/* "run (main.rs)" for "run (main.rs:12) #5c0ffee5": lines and hashes change from build to build. */
static uint32_t intern_stable(Pool *strings, const char *name) {
        _cleanup_free_ char *stable = string_copy(name);

        *(strstr(stable, " #") ?: strchr(stable, '\0')) = '\0';

        char *colon = strrchr(stable, ':');
        if (colon && strcmp(colon + 1 + strspn(colon + 1, "0123456789"), ")") == 0)
                memcpy(colon, ")", sizeof(")"));
        return pool_add_text(strings, stable);
}

static MatchKey key_unqualified(MatchKey key) {
        key.qualified = 0;
        return key;
}

/* A profile that has a name and never qualifies it may be an older release's, which summed all the functions of that
 * name. So then the other's are summed too. */
MatchKey *match_symbols(const Profile *profile, const Profile *other, Pool *strings) {
        _cleanup_free_ MatchKey *other_keys = keys_of_symbols(other, profile, strings);
        _cleanup_(table_deinit) Table is_qualified = TABLE_INIT(MatchKey, bool);
        MatchKey *keys = keys_of_symbols(profile, other, strings);

        for (const MatchKey *key = other_keys; key < other_keys + profile_end(other, ROW_SYMBOL); key++) {
                MatchKey bare = key_unqualified(*key);

                table_put(&is_qualified, key);
                *(bool *) table_put(&is_qualified, &bare) |= key->qualified != 0;
        }
        for (MatchKey *key = keys; key < keys + profile_end(profile, ROW_SYMBOL); key++) {
                MatchKey bare = key_unqualified(*key);
                const bool *other_qualifies = table_get(&is_qualified, &bare);

                if (other_qualifies && !*other_qualifies)
                        *key = bare;
                else if (other_qualifies && !table_get(&is_qualified, key))
                        key->qualified = intern_stable(strings, pool_get(strings, key->qualified));
        }
        return keys;
}
