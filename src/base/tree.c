#include "base/tree.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

/* Counted before parsing, because the tree takes a hundred times the memory of its text. */
static size_t count_nodes(const char *text)
{
    size_t nodes = 1;
    bool quoted = false;
    for (; *text; text++) {
        if (quoted && *text == '\\' && text[1])
            text++;
        else if (*text == '"')
            quoted = !quoted;
        else if (!quoted)
            nodes += *text == ',' || *text == '[' || *text == '{';
    }
    return nodes;
}

size_t line_at(const char *text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset && text[i]; i++)
        line += text[i] == '\n';
    return line;
}

trainfit_status parse_json(const char *path, const char *text, json_object **out,
                           trainfit_error *err)
{
    static const char blanks[] = " \t\r\n";
    size_t length = strlen(text);
    if (strspn(text, blanks) == length)
        return refuse(err, "%s: the file is empty; copy or download it again", path);
    if (count_nodes(text) > TREE_NODES)
        return refuse(err, "%s: more than the limit of 1,000,000 values; is this a config?", path);

    /* Not strict: configs that Python wrote hold Infinity and NaN. */
    json_tokener *tokener = json_tokener_new_ex(TREE_DEPTH + 1);
    if (!tokener)
        return out_of_memory(err);
    *out = json_tokener_parse_ex(tokener, text, (int)length + 1);
    enum json_tokener_error fault = json_tokener_get_error(tokener);
    size_t end = (size_t)min64((int64_t)json_tokener_get_parse_end(tokener), (int64_t)length);
    json_tokener_free(tokener);

    size_t line = line_at(text, end);
    if (fault == json_tokener_error_depth)
        return refuse(err, "%s:%zu: nested deeper than the limit of %d levels; is this a config?",
                      path, line, TREE_DEPTH);
    if (fault != json_tokener_success && end == length)
        return refuse(err, "%s:%zu: the JSON is cut short; copy or download the file again", path,
                      line);
    if (fault != json_tokener_success)
        return refuse(err, "%s:%zu: not valid JSON (%s); mend that line", path, line,
                      json_tokener_error_desc(fault));
    if (end + strspn(text + end, blanks) != length)
        return refuse(err, "%s:%zu: text follows the end of the JSON; remove it", path, line);
    if (!json_object_is_type(*out, json_type_object))
        return refuse(err, "%s: not a JSON object; is this the right file?", path);
    return TRAINFIT_OK;
}

trainfit_status read_json_file(const char *path, json_object **out, trainfit_error *err)
{
    char *text = NULL;
    size_t length = 0;
    *out = NULL;
    TRY(read_text_file(path, CONFIG_LIMIT_MIB, &text, &length, err));
    trainfit_status status = parse_json(path, text, out, err);
    free(text);
    if (status != TRAINFIT_OK) {
        json_object_put(*out);
        *out = NULL;
    }
    return status;
}
