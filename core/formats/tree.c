/* json-c 0.16 goes on when an allocation fails, dropping text or keys or following a null pointer.
 * The only sign is errno. malloc can also set that and then succeed, so it has to happen twice. */
#include "formats/tree.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/repeated_keys.h"

enum { TRIES = 2 };
static const char blanks[] = " \t\r\n";

typedef struct {
    const char *at, *end;
    bool unsure; /* of what is in quotes, after a comment or a single quote */
} scanner;

/* Moves past the next bracket, comma or colon that may be outside a string; 0 at the end. */
static char next_mark(scanner *s)
{
    while (s->at < s->end) {
        char c = *s->at++;
        if (c == ',' || c == ':' || c == '[' || c == ']' || c == '{' || c == '}')
            return c;
        s->unsure |= c == '/' || c == '\'';
        if (c != '"' || s->unsure)
            continue;
        while (s->at < s->end && *s->at != '"')
            s->at += *s->at == '\\' && s->at + 1 < s->end ? 2 : 1;
        s->at += s->at < s->end;
    }
    return 0;
}

typedef struct {
    json_object *tree;
    enum json_tokener_error fault;
    size_t end;        /* where reading stopped */
    const char *limit; /* that was passed, or NULL */
    bool no_memory;
} parsed;

static const char too_deep[] = "nested deeper than the limit of 64 levels";

/* Counted before parsing, because the tree takes a hundred times the memory of its text. */
static parsed check_limits(const char *text, size_t length)
{
    scanner s = {text, text + length, false};
    const char *limit = NULL;
    int nodes = 1;
    int keys = 0;
    int objects = 0;
    int depth = 0;
    for (char c; !limit && (c = next_mark(&s));) {
        bool opens = c == '[' || c == '{';
        nodes += c == ',' || (opens && !strchr("]}", s.at[strspn(s.at, blanks)]));
        keys += c == ':';
        objects += c == '{';
        depth += opens - (c == ']' || c == '}');
        if (nodes > TREE_NODES || keys > TREE_NODES)
            limit = "more than the limit of 1,000,000 values";
        else if (objects > TREE_OBJECTS)
            limit = "more than the limit of 100,000 objects";
        else if (depth > TREE_DEPTH && !s.unsure)
            limit = too_deep;
    }
    return (parsed){.limit = limit, .end = (size_t)(s.at - text)};
}

/* A piece ends after a key, before json-c uses its copy; and before a number can clear errno. */
static void end_piece(scanner *s)
{
    const char *start = s->at;
    for (char c; (c = next_mark(s)) && c != ':';)
        if (c == ',' && (s->at - start < 2 || !isalnum((unsigned char)s->at[-2])))
            return;
}

static parsed feed(json_tokener *parser, const char *text, size_t length)
{
    parsed p = {.fault = json_tokener_continue};
    json_tokener_reset(parser);
    for (scanner s = {text, text + length, false};
         s.at < s.end && p.fault == json_tokener_continue && !p.no_memory;) {
        const char *piece = s.at;
        end_piece(&s);
        errno = 0;
        p.tree = json_tokener_parse_ex(parser, piece, (int)(s.at - piece));
        p.no_memory = errno == ENOMEM;
        p.fault = json_tokener_get_error(parser);
        p.end = (size_t)(piece - text) + json_tokener_get_parse_end(parser);
    }
    p.limit = p.fault == json_tokener_error_depth ? too_deep : NULL;
    return p;
}

static parsed parse(json_tokener *parser, const char *text, size_t length)
{
    parsed p = check_limits(text, length);
    for (int i = 0; !p.limit && i < TRIES && (i == 0 || p.no_memory); i++) {
        json_object_put(p.tree);
        p = feed(parser, text, length);
    }
    return p;
}

size_t line_at(const char *text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset && text[i]; i++)
        line += text[i] == '\n';
    return line;
}

json_tokener *new_parser(void)
{
    /* Not strict: configs that Python wrote hold Infinity and NaN. */
    return json_tokener_new_ex(TREE_DEPTH + 1);
}

trainfit_status parse_json_line(json_tokener *parser, const char *path, int64_t line,
                                const char *text, size_t length, json_object **out,
                                trainfit_error *err)
{
    parsed p = parse(parser, text, length);
    bool whole = !p.no_memory && json_object_is_type(p.tree, json_type_object) && p.end == length;
    *out = whole ? p.tree : NULL;
    if (!whole)
        json_object_put(p.tree);
    if (p.limit)
        return refuse(err, "%s:%lld: %s; is this the right file?", path, (long long)line, p.limit);
    return p.no_memory ? out_of_memory(err) : TRAINFIT_OK;
}

trainfit_status parse_json(const char *path, const char *text, json_object **out,
                           trainfit_error *err)
{
    size_t length = strlen(text);
    if (strspn(text, blanks) == length)
        return refuse(err, "%s: the file is empty; copy or download it again", path);
    json_tokener *parser = new_parser();
    if (!parser)
        return out_of_memory(err);
    parsed p = parse(parser, text, length + 1);
    json_tokener_free(parser);
    *out = p.tree;

    size_t end = p.end < length ? p.end : length;
    size_t line = line_at(text, end);
    if (p.no_memory)
        return out_of_memory(err);
    if (p.limit)
        return refuse(err, "%s:%zu: %s; is this a config?", path, line, p.limit);
    if (p.fault != json_tokener_success && end == length)
        return refuse(err, "%s:%zu: the JSON is cut short; copy or download the file again", path,
                      line);
    if (p.fault != json_tokener_success)
        return refuse(err, "%s:%zu: not valid JSON (%s); mend that line", path, line,
                      json_tokener_error_desc(p.fault));
    if (end + strspn(text + end, blanks) != length)
        return refuse(err, "%s:%zu: text follows the end of the JSON; remove it", path, line);
    if (!json_object_is_type(*out, json_type_object))
        return refuse(err, "%s: not a JSON object; is this the right file?", path);
    return TRAINFIT_OK;
}

/* Keys are compared before the tree takes its memory, but a fault in the text is told first. */
static trainfit_status parse_comparing_keys(const char *path, const char *text, bool refuses,
                                            json_object **out, notes *said, trainfit_error *err)
{
    trainfit_status compared = TRAINFIT_OK;
    if (!check_limits(text, strlen(text)).limit)
        compared = refuses ? refuse_repeated_keys(path, text, err)
                           : note_repeated_keys(path, text, said, err);
    TRY(parse_json(path, text, out, err));
    return compared;
}

trainfit_status parse_json_config(const char *path, const char *text, json_object **out,
                                  notes *said, trainfit_error *err)
{
    return parse_comparing_keys(path, text, false, out, said, err);
}

trainfit_status parse_own_json(const char *path, const char *text, json_object **out,
                               trainfit_error *err)
{
    *out = NULL;
    trainfit_status status = parse_comparing_keys(path, text, true, out, NULL, err);
    if (status != TRAINFIT_OK) {
        json_object_put(*out);
        *out = NULL;
    }
    return status;
}

bool add_member(json_object *object, const char *key, json_object *value)
{
    struct lh_table *table = json_object_get_object(object);
    bool full = table->count >= table->size * LH_LOAD_FACTOR;
    return (!full || lh_table_resize(table, 2 * table->size) == 0) &&
           json_object_object_add(object, key, value) == 0;
}

const char *scalar_text(json_object *node, char room[SCALAR_ROOM])
{
    switch (json_object_get_type(node)) {
    case json_type_string:
        return json_object_get_string(node);
    case json_type_boolean:
        return json_object_get_boolean(node) ? "true" : "false";
    case json_type_int:
        if (json_object_get_int64(node) < 0)
            snprintf(room, SCALAR_ROOM, "%lld", (long long)json_object_get_int64(node));
        else
            snprintf(room, SCALAR_ROOM, "%llu", (unsigned long long)json_object_get_uint64(node));
        return room;
    case json_type_double: /* which keeps its digits as written, unless it is NaN or Infinity */
        snprintf(room, SCALAR_ROOM, "%.17g", json_object_get_double(node));
        return json_object_get_userdata(node) ? json_object_get_userdata(node) : room;
    default:
        return NULL;
    }
}

const char *tree_text(json_object *tree, int style)
{
    for (int i = 0; i < TRIES; i++) {
        errno = 0;
        const char *text =
            json_object_to_json_string_ext(tree, style | JSON_C_TO_STRING_NOSLASHESCAPE);
        if (errno != ENOMEM)
            return text;
    }
    return NULL;
}
