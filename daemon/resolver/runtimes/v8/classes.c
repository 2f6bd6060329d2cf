#include "daemon/resolver/runtimes/v8/classes.h"

#include <stdbool.h>

#include "proto/base/macro.h"
#include "proto/base/search.h"

#define NESTING_MAX 512
#define SPANS_MAX 200000
#define CLASS_NAME_MAX_BYTES 128

typedef struct Token {
        const char *text;
        size_t length;
} Token;

typedef struct Bracket {
        char closer;       /* '`' for the brace of a substitution in a template */
        bool is_condition; /* a statement follows it, and not an operator */
        uint32_t name;     /* of the class whose body it is */
        bool awaits_body;  /* `class` has been seen directly within it */
        Token awaited;     /* the name of that */
} Bracket;

typedef struct Scanner {
        V8Classes *classes;
        const char *source, *at;
        Token recent[3]; /* the last first */
        bool after_condition;
        size_t depth;
        Bracket brackets[NESTING_MAX];
} Scanner;

static bool is_in_word(char c) {
        return (unsigned) (c | 0x20) - 'a' < 26 || (unsigned) c - '0' < 10 || c == '_' || c == '$' || c & 0x80;
}

static bool token_is_word(Token token) {
        return token.length > 0 && is_in_word(*token.text);
}

static bool token_is(Token token, const char *text) {
        return token.length == strlen(text) && memcmp(token.text, text, token.length) == 0;
}

/* Whether a slash starts a regular expression. Only a parser could always tell. */
static bool scanner_expects_operand(const Scanner *scanner) {
        static const char *const keywords[] = {
                "return", "typeof", "case", "in", "of", "else", "void", "yield", "await"
        };
        Token last = scanner->recent[0];

        for (size_t i = 0; i < ELEMENTSOF(keywords); i++)
                if (token_is(last, keywords[i]))
                        return !token_is(scanner->recent[1], ".");
        if (token_is(last, ")"))
                return scanner->after_condition;
        if ((token_is(last, "+") || token_is(last, "-")) && last.text > scanner->source)
                return last.text[-1] != *last.text;
        return last.length == 0 || (last.length == 1 && !token_is_word(last) && *last.text != ']');
}

/* Moves past the rest of a string or a regular expression; or of a template, up to a substitution. */
static const char *literal_skip(const char *at, char quote) {
        for (bool in_set = false; *at; at++) {
                if (*at == '\\' && at[1])
                        at += at[1] == '\r' && at[2] == '\n' ? 2 : 1;
                else if ((*at == quote && !in_set) ||
                         (quote == '`' ? *at == '{' && at[-1] == '$' && at[-2] != '\\' : *at == '\n'))
                        return at + 1;
                else if (quote == '/' && (*at == '[' || *at == ']'))
                        in_set = *at == '[';
        }
        return at;
}

static void scanner_start_span(Scanner *scanner) {
        V8Classes *classes = scanner->classes;
        uint32_t name = scanner->brackets[scanner->depth].name;

        if (name != (classes->spans.n > 0 ? classes->spans.items[classes->spans.n - 1].name : 0))
                array_push(&classes->spans, (V8ClassSpan){ (uint32_t) (scanner->at - scanner->source), name });
}

static uint32_t classes_add_name(V8Classes *classes, Token name) {
        uint32_t offset = (uint32_t) classes->names.n;

        for (size_t i = 0; i < name.length; i++)
                if (name.text[i] & 0x80)
                        return 0;
        if (name.length == 0 || name.length > CLASS_NAME_MAX_BYTES)
                return 0;
        array_append(&classes->names, name.text, name.length);
        array_push(&classes->names, '\0');
        return offset;
}

static bool scanner_open(Scanner *scanner, char closer) {
        Bracket *outer = &scanner->brackets[scanner->depth], inner = { closer };
        Token last = scanner->recent[0];

        if (scanner->depth + 1 == NESTING_MAX || scanner->classes->spans.n >= SPANS_MAX)
                return false;
        if (closer == '}' && EXCHANGE(outer->awaits_body, false))
                inner.name = classes_add_name(scanner->classes, outer->awaited);
        inner.is_condition = token_is(last, "if") || token_is(last, "for") || token_is(last, "while");
        scanner->brackets[++scanner->depth] = inner;
        scanner_start_span(scanner);
        return true;
}

static bool scanner_close(Scanner *scanner, char closer) {
        if (scanner->depth == 0 || scanner->brackets[scanner->depth].closer != closer)
                return false;
        scanner->after_condition = scanner->brackets[scanner->depth--].is_condition;
        scanner_start_span(scanner);
        return true;
}

static bool scanner_skip_template(Scanner *scanner) {
        scanner->at = literal_skip(scanner->at, '`');
        return scanner->at[-1] != '{' || scanner_open(scanner, '`');
}

/* At the token after `class`. One without a name takes that of the variable that it is assigned to. */
static void scanner_note_class(Scanner *scanner, Token next) {
        Bracket *bracket = &scanner->brackets[scanner->depth];
        const Token *recent = scanner->recent;

        if (token_is(recent[1], ".") || token_is(recent[1], "#") || !(token_is_word(next) || token_is(next, "{")))
                return;
        bracket->awaits_body = true;
        if (token_is_word(next) && !token_is(next, "extends"))
                bracket->awaited = next;
        else
                bracket->awaited = token_is(recent[1], "=") && token_is_word(recent[2]) ? recent[2] : (Token){};
}

/* Returns false if the brackets do not match. */
static bool scanner_read_token(Scanner *scanner) {
        Token token = { scanner->at++, 1 };
        char c = *token.text;
        bool matches = true;

        for (; is_in_word(c) && is_in_word(*scanner->at); scanner->at++)
                token.length++;
        if (token_is(scanner->recent[0], "class"))
                scanner_note_class(scanner, token);

        if (c == '\'' || c == '"' || (c == '/' && scanner_expects_operand(scanner)))
                scanner->at = literal_skip(scanner->at, c);
        else if (c == '`' || (c == '}' && scanner_close(scanner, '`')))
                matches = scanner_skip_template(scanner);
        else if (c == '(' || c == '[' || c == '{')
                matches = scanner_open(scanner, c == '(' ? ')' : c == '[' ? ']' : '}');
        else if (c == ')' || c == ']' || c == '}')
                matches = scanner_close(scanner, c);

        scanner->recent[2] = scanner->recent[1];
        scanner->recent[1] = scanner->recent[0];
        scanner->recent[0] = (Token){ token.text, (size_t) (scanner->at - token.text) };
        return matches;
}

static const char *blanks_skip(const char *at) {
        for (const char *end;;) {
                if (*at > 0 && *at <= ' ')
                        at++;
                else if ((at[0] == '/' && at[1] == '/') || (at[0] == '#' && at[1] == '!'))
                        at += strcspn(at, "\r\n");
                else if (at[0] == '/' && at[1] == '*')
                        at = (end = strstr(at + 2, "*/")) ? end + 2 : at + strlen(at);
                else
                        return at;
        }
}

void v8_classes_init(V8Classes *classes, const char *source) {
        Scanner scanner = { classes, source, source };
        bool matches = strstr(source, "class");

        *classes = (V8Classes){};
        array_push(&classes->names, '\0');
        while (matches && *(scanner.at = blanks_skip(scanner.at)))
                matches = scanner_read_token(&scanner);
        if (!matches || scanner.depth > 0)
                v8_classes_deinit(classes);
}

void v8_classes_deinit(V8Classes *classes) {
        array_deinit(&classes->spans);
        array_deinit(&classes->names);
}

const char *v8_classes_find(const V8Classes *classes, uint32_t position) {
        size_t n = COUNT_WHILE(i, classes->spans.n, classes->spans.items[i].start <= position);

        return n > 0 ? classes->names.items + classes->spans.items[n - 1].name : "";
}
