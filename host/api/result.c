#include "host/api/result.h"

#include <stdlib.h>
#include <string.h>

#include "base/strings.h"
#include "formats/json_reader.h"
#include "host/files/json_file.h"
#include "host/local/local.h"
#include "host/system/c_locale.h"
#include "spec/option_table.h"

struct trainfit_result {
    json_tree tree;
    char *json, *colored, *plain;
};

trainfit_status take_options(const job *options, unsigned command, job *out, trainfit_error *err)
{
    if (!options) {
        locale_t callers = enter_c_locale();
        job_init(out, command, &local_host);
        leave_c_locale(callers);
        return TRAINFIT_OK;
    }
    *out = *options;
    out->command = command;
    for (size_t i = 0; i < option_count; i++)
        if (options->origins[i] == FROM_FLAG && !option_is_for(&option_table[i], command))
            return refuse(err, "--%s is set, and is an option of another command; leave it out",
                          option_table[i].name);
    return TRAINFIT_OK;
}

trainfit_status make_result(answer_fn *answer, const void *question, trainfit_result **out,
                            trainfit_error *err)
{
    if (!out)
        return refuse(err, "the place for the result is NULL");
    *out = NULL;
    trainfit_result *result = calloc(1, sizeof *result);
    if (!result)
        return out_of_memory(err);

    locale_t callers = enter_c_locale();
    writers w = {0};
    trainfit_status status = answer(question, &w, err);
    result->tree = w.json.tree;
    result->colored = w.text.text;
    result->plain = w.plain.text;
    if (status == TRAINFIT_OK && !w.text.failed && !w.plain.failed) {
        result->plain = w.plain.text ? w.plain.text : without_color(w.text.text);
        result->json = json_finish(&w.json, !w.json.one_line);
    }
    leave_c_locale(callers);

    if (status == TRAINFIT_OK && (!result->plain || !result->json))
        status = out_of_memory(err);
    if (status == TRAINFIT_OK)
        *out = result;
    else
        trainfit_result_free(result);
    return status;
}

void trainfit_result_free(trainfit_result *result)
{
    if (!result)
        return;
    json_free(&result->tree);
    free(result->json);
    free(result->colored);
    free(result->plain);
    free(result);
}

const char *trainfit_result_json(const trainfit_result *result)
{
    return result ? result->json : NULL;
}

const char *trainfit_result_text(const trainfit_result *result, bool color)
{
    if (!result)
        return NULL;
    return color ? result->colored : result->plain;
}

trainfit_status trainfit_save_json(const char *json, const char *path, trainfit_error *err)
{
    if (!json || !path)
        return refuse(err, "saving needs JSON and a path, not NULL");
    locale_t callers = enter_c_locale();
    json_tree tree = {0};
    trainfit_status status = parse_json(path, json, &tree, NULL, err);
    if (status == TRAINFIT_OK)
        status = save_json(tree.root, path, err);
    else if (status == TRAINFIT_INVALID)
        status = refuse(err, "%s: what is to be saved is not a JSON object", path);
    json_free(&tree);
    leave_c_locale(callers);
    return status;
}

/* NULL unless there is a value of that type at the path. */
static json_value *find(const trainfit_result *result, const char *path, json_type type)
{
    json_value *value = result && path ? result->tree.root : NULL;
    char key[64];
    while (value && next_item(&path, '.', key, sizeof key)) {
        if (!json_is(value, JSON_LIST))
            value = json_get(value, key);
        else if (*key && strspn(key, "0123456789") == strlen(key))
            value = json_item(value, strtoul(key, NULL, 10));
        else
            value = NULL;
    }
    return json_is(value, type) ? value : NULL;
}

bool trainfit_result_integer(const trainfit_result *result, const char *path, int64_t *value)
{
    json_value *found = find(result, path, JSON_INTEGER);
    if (found && value)
        *value = json_integer(found);
    return found;
}

bool trainfit_result_number(const trainfit_result *result, const char *path, double *value)
{
    json_value *found = find(result, path, JSON_REAL);
    found = found ? found : find(result, path, JSON_INTEGER);
    if (found && value)
        *value = json_number(found);
    return found;
}

bool trainfit_result_boolean(const trainfit_result *result, const char *path, bool *value)
{
    json_value *found = find(result, path, JSON_BOOLEAN);
    if (found && value)
        *value = json_is_true(found);
    return found;
}

const char *trainfit_result_string(const trainfit_result *result, const char *path)
{
    return json_text(find(result, path, JSON_STRING));
}

size_t trainfit_result_length(const trainfit_result *result, const char *path)
{
    return json_length(find(result, path, JSON_LIST));
}
