#include "formats/yaml_tree.h"

#include <string.h>
#include <yaml.h>

#include "base/strings.h"
#include "formats/tree.h"
#include "formats/yaml_limits.h"

enum { MOST_WARNINGS = 20 };

/* A list or mapping that is still open. It owns its objects. */
typedef struct {
    json_object *node, *anchor;
    json_object *key;    /* that waits for its value */
    json_object *merges; /* the mappings that `<<` has named */
    bool key_merges;
} frame;

typedef struct {
    const char *path;
    notes *said;
    trainfit_error *err;
    json_object *root;
    json_object *anchors;
    frame open[TREE_DEPTH];
    int depth, warnings;
    size_t line;
} builder;

size_t yaml_line(json_object *node)
{
    return (size_t)(uintptr_t)json_object_get_userdata(node);
}

static json_object *marked(const builder *b, json_object *node)
{
    if (node) /* NOLINTNEXTLINE(performance-no-int-to-ptr): a number, never followed */
        json_object_set_userdata(node, (void *)(uintptr_t)b->line, NULL);
    return node;
}

static trainfit_status broken(const builder *b, const char *cause)
{
    return refuse(b->err, "%s:%zu: %s", b->path, b->line, cause);
}

/* These two share `value`, which may be NULL, with the caller. */
static trainfit_status append(const builder *b, json_object *list, json_object *value)
{
    if (!list || json_object_array_add(list, value) != 0)
        return out_of_memory(b->err);
    json_object_get(value);
    return TRAINFIT_OK;
}

static trainfit_status insert(const builder *b, json_object *map, const char *key,
                              json_object *value)
{
    if (!add_member(map, key, value))
        return out_of_memory(b->err);
    json_object_get(value);
    return TRAINFIT_OK;
}

static trainfit_status remember(builder *b, const char *anchor, json_object *node)
{
    return anchor ? insert(b, b->anchors, anchor, node) : TRAINFIT_OK;
}

static trainfit_status queue_merge(builder *b, frame *f, json_object *value)
{
    bool several = json_object_is_type(value, json_type_array);
    if (!f->merges)
        f->merges = json_object_new_array();
    for (size_t i = 0; i < (several ? json_object_array_length(value) : 1); i++) {
        json_object *one = several ? json_object_array_get_idx(value, i) : value;
        if (!json_object_is_type(one, json_type_object))
            return broken(b, "<< merges mappings, and this is not one; write it like <<: *name");
        TRY(append(b, f->merges, one));
    }
    return TRAINFIT_OK;
}

static trainfit_status assign(builder *b, frame *f, json_object *value)
{
    const char *key = json_object_get_string(f->key);
    json_object *earlier = NULL;
    if (f->key_merges)
        return queue_merge(b, f, value);
    if (json_object_object_get_ex(f->node, key, &earlier) && !json_object_equal(earlier, value) &&
        b->warnings++ < MOST_WARNINGS)
        add_note(b->said, NOTE_WARNING,
                 "%s:%zu: %s is given twice. The plan takes this later value, as PyYAML does; "
                 "remove one.",
                 b->path, yaml_line(f->key), key);
    return insert(b, f->node, key, value);
}

static bool expects_key(const builder *b)
{
    const frame *f = b->depth ? &b->open[b->depth - 1] : NULL;
    return f && !f->key && json_object_is_type(f->node, json_type_object);
}

/* Shares a finished node with whatever is open. */
static trainfit_status place(builder *b, json_object *node)
{
    if (!b->depth) {
        b->root = json_object_get(node);
        return TRAINFIT_OK;
    }
    frame *f = &b->open[b->depth - 1];
    if (json_object_is_type(f->node, json_type_array))
        return append(b, f->node, node);
    if (!f->key) {
        if (!json_object_is_type(node, json_type_string))
            return broken(b, "a key here is not a word; fill in any {{template}}, or quote it");
        f->key = json_object_get(node);
        return TRAINFIT_OK;
    }
    TRY(assign(b, f, node));
    json_object_put(f->key);
    f->key = NULL;
    f->key_merges = false;
    return TRAINFIT_OK;
}

/* A local tag asks for code that only its own loader has. */
static trainfit_status check_tag(const builder *b, const yaml_char_t *tag)
{
    if (tag && tag[0] == '!' && tag[1])
        return refuse(b->err, "%s:%zu: the tag %s is not plain YAML; write the value out", b->path,
                      b->line, (const char *)tag);
    return TRAINFIT_OK;
}

static trainfit_status add_scalar(builder *b, const yaml_event_t *e)
{
    const char *text = (const char *)e->data.scalar.value;
    bool plain = e->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    bool is_key = expects_key(b);
    bool null = !is_key && (!*text || (plain && position_in("~|null|Null|NULL", text) >= 0));
    TRY(check_tag(b, e->data.scalar.tag));
    if (strlen(text) != e->data.scalar.length)
        return broken(b, "a value holds a NUL character; remove it");
    json_object *node = null ? NULL : marked(b, json_object_new_string(text));
    if (!null && !node)
        return out_of_memory(b->err);
    if (is_key)
        b->open[b->depth - 1].key_merges = plain && strcmp(text, "<<") == 0;
    trainfit_status status = remember(b, (const char *)e->data.scalar.anchor, node);
    status = status == TRAINFIT_OK ? place(b, node) : status;
    json_object_put(node);
    return status;
}

static trainfit_status add_alias(builder *b, const char *name)
{
    json_object *node = NULL;
    if (!json_object_object_get_ex(b->anchors, name, &node))
        return refuse(b->err, "%s:%zu: *%s names no anchor that ends above it; define &%s first",
                      b->path, b->line, name, name);
    return place(b, node);
}

static trainfit_status begin(builder *b, bool mapping, const yaml_char_t *anchor,
                             const yaml_char_t *tag)
{
    TRY(check_tag(b, tag));
    frame *f = &b->open[b->depth++];
    *f = (frame){.node =
                     marked(b, mapping ? json_object_new_object() : json_object_new_array_ext(1)),
                 .anchor = anchor ? json_object_new_string((const char *)anchor) : NULL};
    return f->node && (f->anchor || !anchor) ? TRAINFIT_OK : out_of_memory(b->err);
}

static void frame_free(frame *f)
{
    json_object_put(f->node);
    json_object_put(f->anchor);
    json_object_put(f->key);
    json_object_put(f->merges);
}

/* A mapping's own keys beat merged ones, and an earlier merge beats a later. */
static trainfit_status close_frame(builder *b, const frame *f)
{
    for (size_t i = 0; f->merges && i < json_object_array_length(f->merges); i++) {
        json_object_iter each;
        json_object_object_foreachC(json_object_array_get_idx(f->merges, i), each)
        {
            if (!json_object_object_get_ex(f->node, each.key, NULL))
                TRY(insert(b, f->node, each.key, each.val));
        }
    }
    TRY(remember(b, json_object_get_string(f->anchor), f->node));
    return place(b, f->node);
}

static trainfit_status end(builder *b)
{
    frame *f = &b->open[--b->depth];
    trainfit_status status = close_frame(b, f);
    frame_free(f);
    return status;
}

static trainfit_status handle(builder *b, const yaml_event_t *e)
{
    b->line = e->start_mark.line + 1;
    /* A closing "---" starts a document that is empty. */
    if (b->root && e->type == YAML_SCALAR_EVENT && !e->data.scalar.length)
        return TRAINFIT_OK;
    if (b->root && e->type >= YAML_ALIAS_EVENT)
        return broken(b, "a second document starts here; keep one run in each file");
    switch (e->type) {
    case YAML_SCALAR_EVENT:
        return add_scalar(b, e);
    case YAML_ALIAS_EVENT:
        return add_alias(b, (const char *)e->data.alias.anchor);
    case YAML_MAPPING_START_EVENT:
        return begin(b, true, e->data.mapping_start.anchor, e->data.mapping_start.tag);
    case YAML_SEQUENCE_START_EVENT:
        return begin(b, false, e->data.sequence_start.anchor, e->data.sequence_start.tag);
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT:
        return end(b);
    default:
        return TRAINFIT_OK;
    }
}

static trainfit_status syntax_fault(const builder *b, const yaml_parser_t *p, const char *text)
{
    if (p->error == YAML_MEMORY_ERROR)
        return out_of_memory(b->err);
    if (p->error == YAML_READER_ERROR)
        return refuse(b->err, "%s:%zu: not valid YAML (%s); save it as plain UTF-8 text", b->path,
                      line_at(text, p->problem_offset), p->problem);
    size_t line = p->problem_mark.line + 1;
    const char *start = text;
    for (size_t i = 1; i < line && strchr(start, '\n'); i++)
        start = strchr(start, '\n') + 1;
    if (start[strspn(start, " ")] == '\t')
        return refuse(b->err, "%s:%zu: YAML cannot be indented with a tab; use spaces", b->path,
                      line);
    if (p->context && p->context_mark.line + 1 != line)
        return refuse(b->err, "%s:%zu: not valid YAML (%s, %s from line %zu); mend one of them",
                      b->path, line, p->problem, p->context, p->context_mark.line + 1);
    return refuse(b->err, "%s:%zu: not valid YAML (%s); mend that line", b->path, line, p->problem);
}

static trainfit_status build(builder *b, yaml_parser_t *parser, const char *text)
{
    yaml_parser_set_input_string(parser, (const unsigned char *)text, strlen(text));
    for (bool more = true; more;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return syntax_fault(b, parser, text);
        more = event.type != YAML_STREAM_END_EVENT;
        trainfit_status status = handle(b, &event);
        yaml_event_delete(&event);
        TRY(status);
    }
    if (!b->root)
        return refuse(b->err, "%s: the file is empty but for comments; is it the right one?",
                      b->path);
    if (!json_object_is_type(b->root, json_type_object))
        return refuse(b->err,
                      "%s:%zu: not a JSON object or YAML with keys; is this the right file?",
                      b->path, yaml_line(b->root));
    return TRAINFIT_OK;
}

trainfit_status parse_yaml(const char *path, const char *text, json_object **out, notes *said,
                           trainfit_error *err)
{
    *out = NULL;
    TRY(check_yaml_limits(path, text, err));
    builder b = {.path = path, .said = said, .err = err, .anchors = json_object_new_object()};
    yaml_parser_t parser;
    bool ready = b.anchors && yaml_parser_initialize(&parser);
    trainfit_status status = ready ? build(&b, &parser, text) : out_of_memory(err);
    if (ready)
        yaml_parser_delete(&parser);
    while (b.depth)
        frame_free(&b.open[--b.depth]);
    json_object_put(b.anchors);
    *out = b.root;
    return status;
}
