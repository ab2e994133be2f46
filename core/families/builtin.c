#include "families/builtin.h"

#include <string.h>
#include <strings.h>

#include "base/strings.h"
#include "formats/tree.h"

static bool put_value(json_object *config, const char *key, json_object *value)
{
    if (value && add_member(config, key, value))
        return true;
    json_object_put(value);
    return false;
}

/* Values stay strings, which the config reader takes for numbers and switches too. A list has a
 * ';' after each item. */
static bool add_key(json_object *config, const char *key, const char *text)
{
    if (strcmp(text, "null") == 0)
        return add_member(config, key, NULL);
    if (!strchr(text, ';'))
        return put_value(config, key, json_object_new_string(text));
    json_object *list = json_object_new_array();
    bool added = put_value(config, key, list);
    char item[MODEL_NAME];
    while (added && next_item(&text, ';', item, sizeof item)) {
        json_object *value = json_object_new_string(item);
        added = value && json_object_array_add(list, value) == 0;
        if (!added)
            json_object_put(value);
    }
    return added;
}

/* From "key=value|key=value". */
static bool add_pairs(json_object *config, const char *list)
{
    char pair[TABLE_LINE];
    while (next_item(&list, '|', pair, sizeof pair)) {
        size_t split = strcspn(pair, "=");
        pair[split] = '\0';
        if (!add_key(config, pair, pair + split + 1))
            return false;
    }
    return true;
}

static bool add_cells(const table *row, json_object *config)
{
    for (int i = 0; i < row->row.count; i++)
        if (*row->row.cell[i] && !add_key(config, row->names.cell[i], row->row.cell[i]))
            return false;
    return add_pairs(config, table_cell(row, "other"));
}

static bool fill_config(const table *row, json_object *config)
{
    static const char *const sections[] = {"vision_config", "audio_config", "quantization_config"};
    if (!add_key(config, "dtype", "bfloat16") || !add_cells(row, config))
        return false;
    if (wrapper_named(table_cell(row, "model_type"))) {
        json_object *text = json_object_new_object();
        if (!put_value(config, "text_config", text) || !add_cells(row, text) ||
            !add_key(text, "model_type", table_cell(row, "text_type")))
            return false;
    }
    for (size_t i = 0; i < COUNT(sections); i++) {
        const char *pairs = table_cell(row, sections[i]);
        json_object *section = *pairs ? json_object_new_object() : NULL;
        if (*pairs && !(put_value(config, sections[i], section) && add_pairs(section, pairs)))
            return false;
    }
    return true;
}

trainfit_status builtin_model(const table *row, model *m, trainfit_error *err)
{
    const char *name = table_cell(row, "name");
    json_object *config = json_object_new_object();
    trainfit_status status = config && fill_config(row, config)
                                 ? model_from_config(config, name, m, NULL, err)
                                 : out_of_memory(err);
    json_object_put(config);
    TRY(status);
    copy_string(m->name, sizeof m->name, name);
    return TRAINFIT_OK;
}

static const char *without_owner(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

bool find_builtin(const char *name, table *row)
{
    table_open(row, data_models);
    while (table_next(row)) {
        if (strcasecmp(table_cell(row, "name"), name) == 0)
            return true;
        char hub[MODEL_NAME];
        for (const char *list = table_cell(row, "hub"); next_item(&list, '|', hub, sizeof hub);)
            if (strcasecmp(hub, name) == 0 || strcasecmp(without_owner(hub), name) == 0)
                return true;
    }
    return false;
}

void nearest_builtins(const char *name, char *list, size_t size)
{
    nearest near = {.wanted = without_owner(name)};
    table row;
    table_open(&row, data_models);
    while (table_next(&row)) {
        const char *known = table_cell(&row, "name");
        nearest_offer(&near, known, known);
        char hub[MODEL_NAME];
        for (const char *hubs = table_cell(&row, "hub"); next_item(&hubs, '|', hub, sizeof hub);)
            nearest_offer(&near, without_owner(hub), known);
    }
    nearest_list(&near, (int)strlen(near.wanted) / 3 + 1, list, size);
}
