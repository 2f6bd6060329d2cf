#include "daemon/resolver/elf/namesakes.h"

#include <ctype.h>
#include <inttypes.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/resolver/elf/demangle.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/radix-sort.h"
#include "proto/base/search.h"
#include "proto/base/text.h"

#define SHOWN_NAME_MAX_BYTES 600
#define SHOWN_PART_MAX_BYTES 190
#define PEERS_MAX 8192

/* What may be added to a name, in the order in which it is tried. */
typedef enum Trait {
        TRAIT_PARAMETERS,
        TRAIT_FILE,
        TRAIT_FOLDER,
        TRAIT_LINE,
        TRAIT_HASH,
        TRAITS,
} Trait;

/* A function as hashes. Symbols are numbered first, and then the inlined functions. */
typedef struct Peer {
        uint64_t traits[TRAITS];
        uint64_t definition; /* where it is in the source; 0 if that is not known */
        uint32_t number;
        uint32_t object; /* as in ElfSymbol */
        bool is_local;
        bool is_partial; /* a piece of a function, or a description without a symbol: another peer may tell more */
} Peer;

typedef ARRAY(Peer) Peers;

typedef struct Listing {
        uint32_t family, number;
        uint32_t name; /* a hash; 0 until it is needed */
} Listing;

typedef ARRAY(Listing) Listings;

/* To demangle every symbol of a large program would take seconds, so that is done for one family at a time. */
struct Namesakes {
        const Symbols *symbols;
        Definitions *definitions;
        Listings listings, inlined; /* by family */
        Table peers;                /* a name's hash → Peers */
        Table answers;              /* a question's hash → its answer in `names` */
        Pool names;
};

/* A function in words. */
typedef struct Wording {
        Function function;
        ElfSymbol symbol; /* blank if it is inlined */
        char *name, *signature;
        const char *parameters, *file, *file_in_folder;
} Wording;

static void wording_deinit(Wording *wording) {
        free(wording->name);
        free(wording->signature);
}

static uint64_t text_hash(const char *text) {
        return text && *text ? XXH3_64bits(text, strlen(text)) : 0;
}

/* Link-time optimization renames a static function to export it. */
static bool symbol_is_renamed(const char *name) {
        return strstr(name, ".lto_priv.") || strstr(name, ".llvm.");
}

static bool symbol_is_piece(const char *name) {
        return name[symbol_bare_length(name)] == '.' && (!symbol_is_renamed(name) || strstr(name, ".cold"));
}

/* Each object file may have its own local copy of a template or an inline function. "L" marks a static one. */
static bool symbol_is_shared_piece(const char *name) {
        if (!text_after(name, "_Z") || !symbol_is_piece(name) || strstr(name, "_GLOBAL__N"))
                return false;
        for (const char *mark = name; (mark = strchr(mark + 1, 'L'));)
                if (isdigit((unsigned char) mark[1]))
                        return false;
        return true;
}

static Wording wording_of_function(Function function) {
        Wording wording = { function, .name = demangle_whole(function.symbol, false) };
        Mangling mangling = symbol_mangling(function.symbol);

        if (mangling == MANGLING_TYPED) {
                wording.signature = demangle_whole(function.symbol, true);
                wording.parameters = text_after(wording.signature, wording.name) ?: strchr(wording.signature, '(');
        } else if (mangling == MANGLING_HASHED && function.source_name && !text_ends_with(wording.name, ">"))
                wording.parameters = strchr(function.source_name, '<');

        /* The symbols of these languages are unique in a program, whether or not they are exported. */
        if (mangling == MANGLING_HASHED || (mangling == MANGLING_TYPED && !text_after(function.symbol, "_Z")))
                wording.function.is_local = mangling == MANGLING_HASHED && function.line;

        if (wording.function.is_local && function.file) {
                const char *slash = strrchr(function.file, '/');
                const char *before = slash ? memrchr(function.file, '/', (size_t) (slash - function.file)) : NULL;

                wording.file = slash ? slash + 1 : function.file;
                wording.file_in_folder = before ? before + 1 : function.file;
        }
        return wording;
}

static Wording wording_of_symbol(const Namesakes *namesakes, const ElfSymbol *symbol) {
        const Function *defined = namesakes->definitions ? definitions_find(namesakes->definitions, symbol) : NULL;
        Function function = { symbol->name, symbol->file,
                              (symbol->is_static && !symbol_is_shared_piece(symbol->name)) ||
                                      symbol_is_renamed(symbol->name) };

        /* An alias, or a function that was folded into this code, has another's description there. */
        if (defined && (symbol_family(defined->symbol) == symbol_family(symbol->name) ||
                        symbol_mangling(defined->symbol) != symbol_mangling(symbol->name))) {
                function = *defined;
                function.symbol = symbol->name;
        }

        Wording wording = wording_of_function(function);
        wording.symbol = *symbol;
        return wording;
}

static const Function *namesakes_inlined(const Namesakes *namesakes, uint32_t number) {
        Definitions *definitions = namesakes->definitions;
        size_t n_symbols = symbols_count(namesakes->symbols);

        if (!definitions || number < n_symbols)
                return NULL;
        return &definitions->functions.items[definitions->inlined.items[number - n_symbols]];
}

static ElfSymbol namesakes_symbol(const Namesakes *namesakes, uint32_t number) {
        const Function *inlined = namesakes_inlined(namesakes, number);
        ElfSymbol symbol;

        if (inlined || !symbols_get(namesakes->symbols, number, &symbol))
                return (ElfSymbol){ inlined ? inlined->symbol : "" };
        return symbol;
}

static Wording wording_of_number(const Namesakes *namesakes, uint32_t number) {
        const Function *inlined = namesakes_inlined(namesakes, number);
        ElfSymbol symbol = namesakes_symbol(namesakes, number);

        return inlined ? wording_of_function(*inlined) : wording_of_symbol(namesakes, &symbol);
}

/* All that is left to tell a function by. It is the same in every run, as it may be shown. */
static uint64_t wording_hash(const Wording *wording) {
        const Function *function = &wording->function;
        const ElfSymbol *symbol = &wording->symbol;

        if (function->is_local && function->line)
                return text_hash(function->file) + text_hash(function->source_name) + function->column;
        if (symbol_mangling(function->symbol) == MANGLING_HASHED)
                return XXH3_64bits(function->symbol, symbol_bare_length(function->symbol));
        if (!function->is_local || !symbol->name)
                return 0;
        return XXH3_64bits(&(uint64_t){ symbol->object ?: symbol->address }, sizeof(uint64_t));
}

static Peer peer_of_wording(const Wording *wording, uint32_t number) {
        const Function *function = &wording->function;

        return (Peer){
                .traits = { text_hash(wording->parameters), text_hash(wording->file),
                            text_hash(wording->file_in_folder), wording->file ? function->line : 0,
                            wording_hash(wording) },
                .definition = function->line
                                      ? text_hash(function->file) + ((uint64_t) function->line << 32) + function->column
                                      : 0,
                .number = number,
                .object = wording->symbol.object,
                .is_local = function->is_local,
                .is_partial = wording->symbol.name
                                      ? function->is_local && !function->line && symbol_is_piece(function->symbol)
                                      : symbol_mangling(function->symbol) == MANGLING_NONE,
        };
}

/* The whole function that a partial one stands for, or else the latter. The pieces of an exported function are local,
 * so one that has no namesake in its own object file is taken for such. */
static const Peer *peer_find_whole(const Peer *own, const Peers *peers) {
        const Peer *found = own;

        if (!own->is_partial)
                return own;
        ARRAY_FOREACH(peer, peers) {
                if (peer->is_partial)
                        continue;
                if (own->definition && peer->definition == own->definition)
                        return peer;
                /* A function that was folded into another has no description at its symbol's address. */
                if (own->definition && !peer->definition && peer->traits[TRAIT_FILE] == own->traits[TRAIT_FILE])
                        found = peer;
                if (own->definition || peer->traits[TRAIT_PARAMETERS] != own->traits[TRAIT_PARAMETERS])
                        continue;
                if (peer->is_local && own->is_local && peer->object == own->object)
                        return peer;
                found = peer->is_local ? found : peer;
        }
        return found;
}

Namesakes *namesakes_new(const Symbols *symbols, Definitions *definitions) {
        _cleanup_free_ uint32_t *families = symbols_hash_names(symbols, symbol_family);
        Namesakes *namesakes = memory_new(Namesakes, 1);
        size_t n_symbols = symbols_count(symbols);

        *namesakes = (Namesakes){ symbols, definitions, .peers = TABLE_INIT(uint64_t, Peers),
                                  .answers = TABLE_INIT(uint64_t, uint32_t), .names.only_grows = true };
        array_reserve(&namesakes->listings, n_symbols);
        for (uint32_t number = 0; number < n_symbols; number++)
                array_push(&namesakes->listings, (Listing){ families[number], number });
        array_radix_sort(&namesakes->listings, family);
        return namesakes;
}

void namesakes_free(Namesakes *namesakes) {
        if (!namesakes)
                return;
        TABLE_FOREACH(Peers, peers, &namesakes->peers)
                array_deinit(peers);
        table_deinit(&namesakes->peers);
        table_deinit(&namesakes->answers);
        pool_deinit(&namesakes->names);
        array_deinit(&namesakes->listings);
        array_deinit(&namesakes->inlined);
        free(namesakes);
}

static void namesakes_list_inlined(Namesakes *namesakes, uint32_t family) {
        Listings *inlined = &namesakes->inlined;

        definitions_read_family(namesakes->definitions, family);
        if (inlined->n == namesakes->definitions->inlined.n)
                return;
        while (inlined->n < namesakes->definitions->inlined.n) {
                uint32_t number = (uint32_t) (namesakes->listings.n + inlined->n);

                array_push(inlined, (Listing){ symbol_family(namesakes_inlined(namesakes, number)->symbol), number });
        }
        array_radix_sort(inlined, family);
}

/* Adds those of a list that have the name. Returns false to be called again. */
static bool listings_find_peers(const Listings *list, Namesakes *namesakes, Listing own, Peers *peers) {
        uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + SLICE_NS;
        Listing *listings = list->items;
        size_t first = COUNT_WHILE(i, list->n, listings[i].family < own.family);
        size_t end = COUNT_WHILE(i, list->n, listings[i].family <= own.family);

        for (size_t i = first; i < end; i++) {
                if (listings[i].name)
                        continue;
                if (clock_now_ns(CLOCK_MONOTONIC) >= deadline_ns)
                        return false;

                _cleanup_free_ char *other =
                        demangle_whole(namesakes_symbol(namesakes, listings[i].number).name, false);
                listings[i].name = (uint32_t) text_hash(other) ?: 1;
        }
        for (size_t i = first; i < end && peers->n < PEERS_MAX; i++)
                if (listings[i].name == own.name) {
                        _cleanup_(wording_deinit) Wording wording = wording_of_number(namesakes, listings[i].number);

                        array_push(peers, peer_of_wording(&wording, listings[i].number));
                }
        return true;
}

/* Lists the functions that have this one's name. Returns false to be called again. */
static bool namesakes_list_peers(Namesakes *namesakes, const Wording *wording, Peers *peers) {
        Listing own = { symbol_family(wording->function.symbol), .name = (uint32_t) text_hash(wording->name) ?: 1 };

        if (namesakes->definitions)
                namesakes_list_inlined(namesakes, own.family);
        if (!listings_find_peers(&namesakes->listings, namesakes, own, peers) ||
            !listings_find_peers(&namesakes->inlined, namesakes, own, peers)) {
                peers->n = 0;
                return false;
        }

        /* They stay partial, so that their order does not matter. */
        ARRAY_FOREACH(peer, peers)
                memmove(peer->traits, peer_find_whole(peer, peers)->traits, sizeof(peer->traits));
        return true;
}

/* The end of a long name has its method, and the hash keeps it unique. */
static char *text_shorten(const char *text, size_t max_bytes) {
        size_t n = strlen(text), n_kept = (max_bytes - strlen("...01234567...")) / 2;

        if (n <= max_bytes)
                return string_copy(text);
        return string_format("%.*s...%08" PRIx32 "...%s", (int) n_kept, text, (uint32_t) text_hash(text),
                             text + n - n_kept);
}

static char *wording_format(const Wording *wording, const bool needed[TRAITS]) {
        bool has_file = wording->file && memchr(needed + TRAIT_FILE, true, TRAITS - TRAIT_FILE);
        _cleanup_free_ char *name = strlen(wording->name) < NAME_MAX_BYTES && !memchr(needed, true, TRAITS)
                                            ? string_copy(wording->name)
                                            : text_shorten(wording->name, SHOWN_NAME_MAX_BYTES);
        _cleanup_free_ char *parameters =
                text_shorten(needed[TRAIT_PARAMETERS] ? wording->parameters ?: "" : "", SHOWN_PART_MAX_BYTES);
        _cleanup_free_ char *file = text_shorten(!has_file              ? ""
                                                 : needed[TRAIT_FOLDER] ? wording->file_in_folder
                                                                        : wording->file,
                                                 SHOWN_PART_MAX_BYTES);
        char line[16] = "", hash[16] = "";

        if (has_file && needed[TRAIT_LINE] && wording->function.line)
                snprintf(line, sizeof(line), ":%" PRIu32, wording->function.line);
        if (needed[TRAIT_HASH] && wording_hash(wording))
                snprintf(hash, sizeof(hash), " #%08" PRIx32, (uint32_t) wording_hash(wording));
        return string_format("%s%s%s%s%s%s%s", name, parameters, has_file ? " (" : "", file, line, has_file ? ")" : "",
                             hash);
}

/* A trait is needed if it is the first in which some namesake differs. Two namesakes thus both show that one. */
static uint32_t namesakes_qualify(Namesakes *namesakes, Wording wording) {
        _cleanup_(wording_deinit) Wording shown = wording;
        Peers *peers = table_put(&namesakes->peers, &(uint64_t){ text_hash(shown.name) });
        Peer own = peer_of_wording(&shown, 0);
        bool needed[TRAITS + 1] = {};

        if (peers->n == 0 && !namesakes_list_peers(namesakes, &shown, peers))
                return 0;

        const Peer *whole = peer_find_whole(&own, peers);
        if (whole != &own) {
                wording_deinit(&shown);
                shown = wording_of_number(namesakes, whole->number);
        }
        ARRAY_FOREACH(peer, peers) {
                Trait trait = 0;

                while (trait < TRAITS && peer->traits[trait] == whole->traits[trait])
                        trait++;
                needed[trait] = true;
        }

        _cleanup_free_ char *name = wording_format(&shown, needed);
        return pool_append(&namesakes->names, name, strlen(name));
}

const char *namesakes_qualify_symbol(Namesakes *namesakes, const ElfSymbol *symbol) {
        uint64_t question[] = { (uintptr_t) symbol->name, symbol->address, symbol->object };
        uint32_t *answer = table_put(&namesakes->answers, &(uint64_t){ hash_bytes(question, sizeof(question)) });

        *answer = *answer ?: namesakes_qualify(namesakes, wording_of_symbol(namesakes, symbol));
        return *answer ? pool_get(&namesakes->names, *answer) : NULL;
}

/* Without definitions, nothing tells which symbol has the same file and line. */
const char *namesakes_qualify_inlined(Namesakes *namesakes, const Function *described) {
        Function function = namesakes->definitions ? *described : (Function){ described->symbol };
        uint64_t question[] = { text_hash(function.symbol), text_hash(function.file), function.line, function.column };
        uint32_t *answer = table_put(&namesakes->answers, &(uint64_t){ hash_bytes(question, sizeof(question)) });

        *answer = *answer ?: namesakes_qualify(namesakes, wording_of_function(function));
        return *answer ? pool_get(&namesakes->names, *answer) : NULL;
}
