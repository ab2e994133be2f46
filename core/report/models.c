#include "base/strings.h"
#include "base/units.h"
#include "lookup/builtin.h"
#include "report/report.h"

enum { HUB_COLUMNS = 37 };

static void report_model(const model *m, const char *hub_names, int64_t parameters, json_place in,
                         text_writer *text)
{
    put_string(in, "name", m->name);
    put_string(in, "type", m->type);
    put_integer(in, "parameters", parameters);
    put_integer(in, "hidden_size", m->hidden);
    put_integer(in, "layers", m->layers);
    put_integer(in, "intermediate_size", m->inner);
    put_integer(in, "vocab_size", m->vocab);
    put_integer(in, "context_tokens", m->max_positions);
    json_place aliases = put_list(in, "aliases");
    char name[MODEL_NAME] = "";
    for (const char *list = hub_names; next_item(&list, '|', name, sizeof name);)
        put_string(aliases, NULL, name);
    next_item(&hub_names, '|', name, sizeof name);
    /* A long Hub name goes without its owner, which still finds the model. */
    bool shortened = strlen(name) > HUB_COLUMNS && strchr(name, '/');
    write_text(text, "%-24s%-12s%5s  %s\n", m->name, m->type, count_label((double)parameters).text,
               shortened ? strchr(name, '/') + 1 : name);
}

trainfit_status report_models(json_writer *json, text_writer *text, trainfit_error *err)
{
    json_place list = put_list(json_begin(json, "trainfit-models"), "models");
    write_text(text, BOLD "%-24s%-12s%5s  %s" PLAIN "\n", "name", "type", "size", "on the Hub");
    const spec full = {.weight_type = BF16, .lora = {.targets = "", .trained_whole = ""}};
    table row;
    table_open(&row, data_models);
    while (table_next(&row)) {
        model m = {0};
        program_inventory counts;
        trainfit_status status = builtin_model(&row, &m, err);
        if (status == TRAINFIT_OK &&
            (status = take_inventory(&m, &full, &counts, err)) == TRAINFIT_OK)
            report_model(&m, table_cell(&row, "hub"), counts.parameters, put_object(list, NULL),
                         text);
        model_free(&m);
        TRY(status);
    }
    return TRAINFIT_OK;
}
