#include "lookup/aliases.h"

#include <strings.h>

#include "base/strings.h"
#include "lookup/builtin.h"

bool find_alias(const char *name, table *row)
{
    char known[MODEL_NAME];
    table_open(row, data_aliases);
    while (table_next_with(row, name))
        for (const char *list = table_cell(row, "names");
             next_item(&list, '|', known, sizeof known);)
            if (strcasecmp(known, name) == 0)
                return true;
    return false;
}

static trainfit_status model_in(const table *alias, const char *column, model *m,
                                trainfit_error *err)
{
    table row;
    if (!find_builtin(table_cell(alias, column), &row))
        return refuse(err, "an alias names %s, which is not built in; give the model's config.json",
                      table_cell(alias, column));
    return builtin_model(&row, m, err);
}

trainfit_status aliased_model(const table *row, const char *name, model *m, notes *said,
                              trainfit_error *err)
{
    bool quantized = *table_cell(row, "stored_like");
    stored_quantization stored = {0};
    if (quantized) {
        TRY(model_in(row, "stored_like", m, err));
        stored = m->stored;
    }
    TRY(model_in(row, "model", m, err));
    if (quantized)
        m->stored = stored;
    if (*table_cell(row, "context"))
        m->max_positions = (int64_t)table_number(row, "context");
    add_note(said, NOTE_ASSUMPTION, "model_alias", "%s is planned as %s, whose shapes it has.",
             name, m->name);
    return TRAINFIT_OK;
}
