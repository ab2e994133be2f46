#include "lookup/builtin.h"

#include <string.h>
#include <strings.h>

#include "base/strings.h"
#include "families/registry.h"

/* Values stay strings, which the config reader takes for numbers and switches too. A list has a
 * ';' after each item. */
static bool add_key(json_tree *t, json_value *config, const char *key, const char *text)
{
    if (!strchr(text, ';'))
        return json_put(t, config, key, strcmp(text, "null") == 0 ? JSON_NULL : JSON_STRING, text);
    json_value *list = json_put(t, config, key, JSON_LIST, NULL);
    char item[MODEL_NAME];
    while (next_item(&text, ';', item, sizeof item))
        if (!json_put(t, list, NULL, JSON_STRING, item))
            return false;
    return true;
}

/* From "key=value|key=value". */
static bool add_pairs(json_tree *t, json_value *config, const char *list)
{
    char pair[TABLE_LINE];
    while (next_item(&list, '|', pair, sizeof pair)) {
        size_t split = strcspn(pair, "=");
        pair[split] = '\0';
        if (!add_key(t, config, pair, pair + split + 1))
            return false;
    }
    return true;
}

static bool add_cells(const table *row, json_tree *t, json_value *config)
{
    for (int i = 0; i < row->row.count; i++)
        if (*row->row.cell[i] && !add_key(t, config, row->names.cell[i], row->row.cell[i]))
            return false;
    return add_pairs(t, config, table_cell(row, "other"));
}

static bool fill_config(const table *row, json_tree *t)
{
    static const char *const sections[] = {"vision_config", "audio_config", "quantization_config"};
    json_value *config = t->root = json_new(t, JSON_OBJECT, NULL);
    if (!add_key(t, config, "dtype", "bfloat16") || !add_cells(row, t, config))
        return false;
    if (is_multimodal_type(table_cell(row, "model_type"))) {
        json_value *text = json_put(t, config, "text_config", JSON_OBJECT, NULL);
        if (!add_cells(row, t, text) ||
            !add_key(t, text, "model_type", table_cell(row, "text_type")))
            return false;
    }
    for (size_t i = 0; i < COUNT(sections); i++) {
        const char *pairs = table_cell(row, sections[i]);
        if (*pairs && !add_pairs(t, json_put(t, config, sections[i], JSON_OBJECT, NULL), pairs))
            return false;
    }
    return true;
}

trainfit_status builtin_model(const table *row, model *m, trainfit_error *err)
{
    const char *name = table_cell(row, "name");
    json_tree config = {0};
    trainfit_status status = fill_config(row, &config)
                                 ? model_from_config(config.root, name, m, NULL, err)
                                 : out_of_memory(err);
    json_free(&config);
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
    while (table_next_with(row, name)) {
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
