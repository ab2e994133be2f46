#include "host/timer/profile_store.h"

#include <string.h>

#include "host/files/file_writer.h"
#include "host/files/json_file.h"
#include "host/local/local.h"

static const char *device_name(const profile *p)
{
    return *p->name ? p->name : profiled_name(p);
}

static trainfit_status check_loss(const profile *stored, const profile *p, const char *path,
                                  trainfit_error *err)
{
    static const char remedy[] = "name another file with --output, or remove this one";
    const char *(*name_of)(const profile *) = is_calibrated(stored) ? device_name : profiled_name;
    if (strcmp(name_of(stored), name_of(p)) != 0)
        return refuse(err, "%s is a profile of %s, and this device is %s; %s", path,
                      name_of(stored), name_of(p), remedy);
    if (stored->correction.factor > 0)
        return refuse(err, "%s holds a correction from a real run, which new rates would void; %s",
                      path, remedy);
    return TRAINFIT_OK;
}

trainfit_status profile_check_replaceable(const profile *p, const char *path, trainfit_error *err)
{
    TRY(check_writable(path, PROFILE_FILE, err));
    if (!replaces_content(path))
        return TRAINFIT_OK;
    profile stored = {0};
    trainfit_status status = profile_read(&local_host, path, &stored, err);
    if (status == TRAINFIT_OK)
        status = check_loss(&stored, p, path, err);
    profile_free(&stored);
    return status;
}

trainfit_status profile_save(const profile *p, const char *path, trainfit_error *err)
{
    TRY(profile_check_replaceable(p, path, err));
    json_writer w = {0};
    profile_json(p, &w);
    trainfit_status status = w.failed ? out_of_memory(err) : save_json(w.tree.root, path, err);
    json_free(&w.tree);
    return status;
}

trainfit_status profile_correct(const char *path, const char *gpu_id, const step_correction *c,
                                trainfit_error *err)
{
    json_writer w = {0};
    if (replaces_content(path))
        TRY(read_json_file(path, &w.tree, err));
    else
        put_string(json_begin(&w, PROFILE_FORMAT), "gpu", gpu_id);
    json_place in = put_object((json_place){&w, w.tree.root}, "correction");
    put_real(in, "factor", c->factor);
    put_text(in, "job", c->job);
    trainfit_status status = w.failed ? out_of_memory(err) : save_json(w.tree.root, path, err);
    json_free(&w.tree);
    return status;
}
