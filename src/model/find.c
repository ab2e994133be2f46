/* Turns what the user named into a model. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/strings.h"
#include "base/tree.h"
#include "base/units.h"
#include "model/builtin.h"

enum { PATH_LENGTH = 4096 };

/* The folder's name for a config.json, otherwise the file's. */
static void name_from_path(const char *path, char name[MODEL_NAME])
{
    char part[MODEL_NAME];
    copy_string(name, MODEL_NAME, "config.json");
    while (next_item(&path, '/', part, sizeof part))
        if (strspn(part, ".") != strlen(part) && strcmp(part, "config.json") != 0)
            copy_string(name, MODEL_NAME, part);
    make_printable(name);
}

static trainfit_status model_from_file(const char *path, model *m, notes *said, trainfit_error *err)
{
    json_object *config = NULL;
    TRY(read_json_file(path, &config, err));
    trainfit_status status = model_from_config(config, path, m, said, err);
    json_object_put(config);
    name_from_path(path, m->name);
    return status;
}

static trainfit_status not_found(const char *target, trainfit_error *err)
{
    char list[256];
    nearest_builtins(target, list, sizeof list);
    if (*list)
        return refuse(err,
                      "%s: no such file, folder or built-in model; did you mean %s? Otherwise give "
                      "the path of its config.json",
                      target, list);
    return refuse(err,
                  "%s: no such file, folder or built-in model; give the path of a config.json, or "
                  "a name from 'trainfit models'",
                  target);
}

trainfit_status model_find(const char *target, model *m, notes *said, trainfit_error *err)
{
    if (!target || !*target)
        return refuse(err,
                      "no model named; give a config.json, a folder, a built-in name or a size");

    if (strncmp(target, MLP_PREFIX, strlen(MLP_PREFIX)) == 0)
        return model_of_widths(target, m, said, err);

    table row;
    bool builtin = find_builtin(target, &row);
    struct stat info;
    if (stat(target, &info) == 0) {
        if (!S_ISDIR(info.st_mode))
            return model_from_file(target, m, said, err);
        char path[PATH_LENGTH + sizeof "/config.json"];
        bool slash = target[strlen(target) - 1] == '/';
        snprintf(path, sizeof path, "%s%sconfig.json", target, slash ? "" : "/");
        /* An output folder is often named after its model, and holds no config. */
        if (!builtin || stat(path, &info) == 0)
            return model_from_file(path, m, said, err);
    } else if (!builtin && errno != ENOENT && errno != ENOTDIR) {
        return model_from_file(target, m, said, err); /* which says what is wrong */
    }
    if (builtin)
        return builtin_model(&row, m, err);

    double parameters = 0;
    if (isalpha((unsigned char)target[strlen(target) - 1]) && parse_scaled(target, &parameters))
        return model_of_size(target, parameters, m, said, err);
    return not_found(target, err);
}
