#include "client/dictionary/dictionary.h"

#include <ctype.h>
#include <fcntl.h>

#include "client/dictionary/dictionary-parse.h"
#include "proto/base/file.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

static const unsigned char shipped[] = {
#include "client/dictionary/descriptions.h"
};

/* People also write VFS_READ, vfs-read, vfs_read() and, from a kernel's log, vfs_read+0x9d/0x190 [module]. */
static const char *folded_key(const char *symbol, char buffer[static DICTIONARY_KEY_MAX_BYTES]) {
        char folded[DICTIONARY_KEY_MAX_BYTES];
        size_t n = 0;

        for (; *symbol && !strchr("(+[", *symbol) && n + 1 < sizeof(folded); symbol++)
                if (isascii(*symbol))
                        folded[n++] = (char) (*symbol == '-' ? '_' : tolower(*symbol));
        while (n > 0 && folded[n - 1] == ' ')
                n--;
        folded[n] = 0;
        for (char *space = folded; (space = strchr(space, ' '));)
                *space = '_';
        return dictionary_key(folded, buffer);
}

static void entry_set(Dictionary *dictionary, const ParsedEntry *parsed, bool is_users) {
        char buffer[DICTIONARY_KEY_MAX_BYTES];
        const char *key = folded_key(parsed->name, buffer);
        uint32_t id = pool_add(&dictionary->names, key, strlen(key));

        if (id == 0)
                return;
        if (id > dictionary->entries.n)
                array_push(&dictionary->entries,
                           (DictionaryEntry){
                                   .name = pool_intern(&dictionary->descriptions, dictionary_key(parsed->name, buffer)),
                                   .description = "" });

        /* What the user leaves blank stays as it was shipped. */
        DictionaryEntry *entry = &dictionary->entries.items[id - 1];
        Pool *texts = &dictionary->descriptions;
        if (*parsed->description)
                entry->description = pool_get(texts, pool_add(texts, parsed->description, strlen(parsed->description)));
        entry->category = parsed->category ?: entry->category;
        entry->is_users = is_users;
}

/* Adds all of the text's entries, or on failure none. The error names the line. On success it may hold a warning. */
static int dictionary_add(Dictionary *dictionary, const char *text, size_t size, bool is_users, Error *error) {
        _cleanup_(parsed_dictionary_deinit) ParsedDictionary parsed = {};
        int r = dictionary_parse(text, size, &parsed, error);

        if (r < 0)
                return r;
        ARRAY_FOREACH(entry, &parsed.entries)
                entry_set(dictionary, entry, is_users);
        *error = parsed.warning;
        return 0;
}

Dictionary *dictionary_new(void) {
        Dictionary *dictionary = memory_new(Dictionary, 1);
        Error error;

        /* A unit test sees to it that this one parses. */
        (void) dictionary_add(dictionary, (const char *) shipped, sizeof(shipped), false, &error);
        return dictionary;
}

char *dictionary_user_path(void) {
        const char *path = getenv("CPUPROF_DICTIONARY"), *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");

        if (path && *path)
                return string_copy(path);
        if (config && *config == '/')
                return string_format("%s/cpuprof/descriptions.json", config);
        return home && *home ? string_format("%s/.config/cpuprof/descriptions.json", home) : NULL;
}

Dictionary *dictionary_load(Error *problem) {
        _cleanup_free_ char *path = dictionary_user_path(), *text = NULL;
        Dictionary *dictionary = dictionary_new();
        size_t size = 0;
        Error error;
        int r;

        *problem = (Error){};
        r = path ? file_read(AT_FDCWD, path, DICTIONARY_MAX_BYTES, &text, &size) : -ENOENT;
        if (r >= 0 && dictionary_add(dictionary, text, size, true, &error) < 0)
                error_format(problem, EINVAL, error.code, "your dictionary is left out: %s of %s", error.message, path);
        else if (r >= 0 && error.message[0])
                error_format(problem, EINVAL, error.code, "%s of %s", error.message, path);
        else if (r < 0 && r != -ENOENT && r != -ENOTDIR)
                error_format(problem, r, "bad-dictionary", "cannot read your dictionary %s: %m", path);
        return dictionary;
}

Dictionary *dictionary_load_and_warn(Error *problem) {
        Dictionary *dictionary = dictionary_load(problem);

        if (*problem->message)
                log_warning("%s", problem->message);
        return dictionary;
}

void dictionary_free(Dictionary *dictionary) {
        if (!dictionary)
                return;
        pool_deinit(&dictionary->names);
        pool_deinit(&dictionary->descriptions);
        array_deinit(&dictionary->entries);
        free(dictionary);
}

const char *dictionary_key(const char *symbol, char buffer[static DICTIONARY_KEY_MAX_BYTES]) {
        static const char *const wrappers[] = { "__x64_", "__ia32_", "__x32_", "__arm64_", "__se_", "__do_" };
        const char *call;

        symbol = text_after(symbol, "__pfx_") ?: text_after(symbol, "__cfi_") ?: symbol;
        call = symbol;
        for (size_t i = 0; i < ELEMENTSOF(wrappers) && call == symbol; i++)
                call = text_after(symbol, wrappers[i]) ?: symbol;
        call = text_after(call, "compat_sys_") ?: text_after(call, "sys_");
        snprintf(buffer, DICTIONARY_KEY_MAX_BYTES, "%s%.*s", call ? "__x64_sys_" : "",
                 (int) strcspn(call ?: symbol, "."), call ?: symbol);
        return buffer;
}

const DictionaryEntry *dictionary_find(const Dictionary *dictionary, const char *symbol) {
        char buffer[DICTIONARY_KEY_MAX_BYTES];
        const char *key = folded_key(symbol, buffer);
        uint32_t id = pool_find(&dictionary->names, key, strlen(key));

        return id ? &dictionary->entries.items[id - 1] : NULL;
}

const char *dictionary_describe(const Dictionary *dictionary, const char *symbol) {
        const DictionaryEntry *entry = dictionary_find(dictionary, symbol);

        return entry && *entry->description ? entry->description : NULL;
}

Category dictionary_category(const Dictionary *dictionary, const char *symbol) {
        const DictionaryEntry *entry = dictionary_find(dictionary, symbol);

        return entry && entry->category ? entry->category : category_guess(symbol);
}

Category dictionary_stack_category(const Dictionary *dictionary, const Profile *profile, Stack stack) {
        Category category = CATEGORY_OTHER;

        if (stack.n == 0 ||
            profile_module(profile, profile_frame_symbol(profile, stack.frames[0])->module)->kind != MODULE_KERNEL)
                return CATEGORY_USER;
        for (size_t i = 0; i < stack.n && category == CATEGORY_OTHER; i++)
                category = dictionary_category(dictionary, profile_frame_name(profile, stack.frames[i]));
        return category;
}
