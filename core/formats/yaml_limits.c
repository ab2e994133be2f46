#include "formats/yaml_limits.h"

#include <string.h>
#include <yaml.h>

#include "base/arena.h"
#include "base/host.h"
#include "formats/tree.h"

/* What a node comes to, as if each alias were written out. */
typedef struct {
    int64_t nodes, bytes;
    int height;
} extent;

typedef struct {
    extent before;
    int height;
    bool mapping, expects_key;
    char *anchor;
} level;

typedef struct {
    extent total;
    int objects;                /* and anchors, which take as much memory */
    level open[TREE_DEPTH + 2]; /* the document, and one too many */
    int depth;
    json_object *anchors; /* each has an extent as its userdata */
    arena memory;
    bool no_memory;
} counter;

static void remember(counter *c, const char *anchor, extent size)
{
    if (!anchor)
        return;
    c->objects++;
    extent *kept = arena_alloc(&c->memory, sizeof *kept);
    json_object *entry = kept ? json_object_new_boolean(true) : NULL;
    if (entry && add_member(c->anchors, anchor, entry)) {
        *kept = size;
        json_object_set_userdata(entry, kept, NULL);
    } else {
        json_object_put(entry);
        c->no_memory = true;
    }
}

/* Keys are not counted as values. */
static void add(counter *c, extent size)
{
    level *in = &c->open[c->depth];
    c->total.nodes += size.nodes - (in->expects_key && size.height == 0);
    c->total.bytes += size.bytes;
    c->total.height = (int)max64(c->total.height, c->depth + size.height);
    in->height = (int)max64(in->height, size.height + 1);
    in->expects_key = in->mapping && !in->expects_key;
}

static void begin(counter *c, bool mapping, const char *anchor)
{
    level inner = {.before = c->total, .height = 1, .mapping = mapping, .expects_key = mapping};
    if (anchor && (inner.anchor = arena_alloc(&c->memory, strlen(anchor) + 1)))
        memcpy(inner.anchor, anchor, strlen(anchor) + 1);
    c->no_memory |= anchor && !inner.anchor;
    c->objects += mapping;
    add(c, (extent){.nodes = 1, .height = 1});
    c->open[++c->depth] = inner;
}

static void end(counter *c)
{
    const level *inner = &c->open[c->depth--];
    level *outer = &c->open[c->depth];
    outer->height = (int)max64(outer->height, inner->height + 1);
    remember(c, inner->anchor,
             (extent){c->total.nodes - inner->before.nodes, c->total.bytes - inner->before.bytes,
                      inner->height});
}

static void count(counter *c, const yaml_event_t *e)
{
    if (e->type == YAML_SCALAR_EVENT) {
        extent size = {.nodes = 1, .bytes = (int64_t)e->data.scalar.length};
        remember(c, (const char *)e->data.scalar.anchor, size);
        add(c, size);
    } else if (e->type == YAML_ALIAS_EVENT) {
        json_object *entry = json_object_object_get(c->anchors, (const char *)e->data.alias.anchor);
        add(c, entry ? *(extent *)json_object_get_userdata(entry) : (extent){.nodes = 1});
    } else if (e->type == YAML_MAPPING_START_EVENT) {
        begin(c, true, (const char *)e->data.mapping_start.anchor);
    } else if (e->type == YAML_SEQUENCE_START_EVENT) {
        begin(c, false, (const char *)e->data.sequence_start.anchor);
    } else if (e->type == YAML_MAPPING_END_EVENT || e->type == YAML_SEQUENCE_END_EVENT) {
        end(c);
    }
}

static const char *limit_passed(const counter *c)
{
    if (c->total.nodes > TREE_NODES)
        return "more than the limit of 1,000,000 values after aliases";
    if (c->total.bytes > CONFIG_LIMIT_MIB * MIB)
        return "larger than the limit of 16 MiB after aliases";
    if (c->total.height > TREE_DEPTH)
        return "nested deeper than the limit of 64 levels";
    return c->objects > TREE_OBJECTS ? "more than the limit of 100,000 objects and anchors" : NULL;
}

static trainfit_status count_all(counter *c, yaml_parser_t *parser, const char *path,
                                 trainfit_error *err)
{
    yaml_event_t event;
    while (!c->no_memory && yaml_parser_parse(parser, &event) && event.type != YAML_NO_EVENT) {
        size_t line = event.start_mark.line + 1;
        count(c, &event);
        yaml_event_delete(&event);
        if (limit_passed(c))
            return refuse(err, "%s:%zu: %s; is this a config?", path, line, limit_passed(c));
    }
    return c->no_memory || parser->error == YAML_MEMORY_ERROR ? out_of_memory(err) : TRAINFIT_OK;
}

/* libyaml compares each %TAG with all before it, and copies one into every tag that uses it. */
static trainfit_status check_directives(const char *path, const char *text, trainfit_error *err)
{
    for (const char *at = text; (at = strchr(at, '%')); at++) {
        bool in_line = at > text && (at[-1] == '\t' || (at[-1] >= ' ' && at[-1] <= '~'));
        if (!in_line && strncmp(at, "%TAG", 4) == 0)
            return refuse(err,
                          "%s:%zu: %%TAG is not plain YAML; remove it, and write the values out",
                          path, line_at(text, (size_t)(at - text)));
    }
    return TRAINFIT_OK;
}

trainfit_status check_yaml_limits(const char *path, const char *text, trainfit_error *err)
{
    TRY(check_directives(path, text, err));
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return out_of_memory(err);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    counter c = {.anchors = json_object_new_object()};
    trainfit_status status = c.anchors ? count_all(&c, &parser, path, err) : out_of_memory(err);
    yaml_parser_delete(&parser);
    json_object_put(c.anchors);
    arena_free(&c.memory);
    return status;
}
