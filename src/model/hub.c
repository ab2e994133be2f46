#include "model/hub.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/strings.h"
#include "base/tree.h"
#include "base/units.h"
#include "model/cache.h"
#include "model/hub_http.h"

enum { MOST_REDIRECTS = 5, MOST_RETRIES = 3, USUAL_SECONDS = 10, TOKEN_LENGTH = 4096 };
static const double first_pause_seconds = 0.25;

const char *hub_turned_off_by(void)
{
    static const char *const names[] = {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"};
    static const char *const truths[] = {"1", "true", "yes", "on"};
    for (size_t i = 0; i < COUNT(names); i++)
        for (size_t k = 0; variable(names[i]) && k < COUNT(truths); k++)
            if (strcasecmp(variable(names[i]), truths[k]) == 0)
                return names[i];
    return NULL;
}

/* Empty if there is none. It ends at the first blank, so that it cannot add a header. */
static void read_token(char token[TOKEN_LENGTH])
{
    char usual[CACHE_PATH];
    char *saved = NULL;
    size_t length = 0;
    const char *text = variable("HF_TOKEN");
    const char *path = variable("HF_TOKEN_PATH");
    text = text ? text : variable("HUGGING_FACE_HUB_TOKEN");
    path = path || !in_hub_home("token", usual) ? path : usual;
    if (!text && path && read_text_file(path, 1, &saved, &length, NULL) == TRAINFIT_OK)
        text = saved;
    copy_string(token, TOKEN_LENGTH, text ? text + strspn(text, " \t\r\n") : "");
    token[strcspn(token, " \t\r\n")] = '\0';
    free(saved);
}

bool hub_has_token(void)
{
    char token[TOKEN_LENGTH];
    read_token(token);
    return *token;
}

static double time_limit(void)
{
    const char *text = variable("HF_HUB_DOWNLOAD_TIMEOUT");
    double seconds = 0;
    return text && parse_number(text, &seconds) && seconds > 0 ? fmin(seconds, 3600)
                                                               : USUAL_SECONDS;
}

static bool is_secure(const char *url)
{
    return strncasecmp(url, "https://", 8) == 0;
}

/* The length of its scheme, host and port; 0 unless it is HTTP or HTTPS. */
static size_t origin_length(const char *url)
{
    size_t scheme = is_secure(url) ? 8 : 7;
    if (!is_secure(url) && strncasecmp(url, "http://", scheme) != 0)
        return 0;
    return scheme + strcspn(url + scheme, "/");
}

static bool same_origin(const char *a, const char *b)
{
    return origin_length(a) == origin_length(b) && strncasecmp(a, b, origin_length(a)) == 0;
}

static bool is_busy(long status)
{
    return status == 429 || status >= 500;
}

/* Follows redirects and tries again, all within one time limit. */
static trainfit_status fetch(const char *first, const char *token, http_reply *reply,
                             trainfit_error *err)
{
    char url[URL_LENGTH];
    copy_string(url, sizeof url, first);
    double deadline = clock_seconds(CLOCK_MONOTONIC) + time_limit();
    for (int redirects = 0, retries = 0;;) {
        free(reply->body);
        *reply = (http_reply){0};
        TRY(http_get(url, *token && same_origin(url, first) ? token : NULL,
                     deadline - clock_seconds(CLOCK_MONOTONIC), reply, err));
        if (reply->status / 100 == 3 && *reply->location) {
            if (++redirects > MOST_REDIRECTS)
                return fail_with(err, TRAINFIT_IO, "more than %d redirects", MOST_REDIRECTS);
            if (!origin_length(reply->location) || (is_secure(url) && !is_secure(reply->location)))
                return fail_with(err, TRAINFIT_IO, "a redirect to an unsafe address");
            copy_string(url, sizeof url, reply->location);
            continue;
        }
        double pause = fmax(reply->retry_seconds, ldexp(first_pause_seconds, retries));
        if (!is_busy(reply->status) || retries++ == MOST_RETRIES ||
            clock_seconds(CLOCK_MONOTONIC) + pause >= deadline)
            return TRAINFIT_OK;
        sleep_for(pause);
    }
}

static trainfit_status explain(const char *name, const http_reply *reply, bool has_token,
                               const char *hint, trainfit_error *err)
{
    const char *code = reply->error_code;
    bool denied = reply->status == 401 || reply->status == 403;
    if (strcmp(code, "GatedRepo") == 0)
        return refuse(err, "%s is gated on the Hub; accept its terms there and set HF_TOKEN%s",
                      name,
                      has_token ? " to a token of that account" : ", or give its config.json");
    if (strcmp(code, "EntryNotFound") == 0)
        return refuse(
            err,
            "%s has no config.json on the Hub; if it is an adapter or GGUF, name its base "
            "model",
            name);
    if (strcmp(code, "RevisionNotFound") == 0)
        return refuse(err, "%s has no such revision on the Hub; correct it, or leave it out", name);
    if (reply->status == 404 || strcmp(code, "RepoNotFound") == 0)
        return refuse(err,
                      "%s: no such file, folder or built-in model, and not found on the Hub (a "
                      "private one needs HF_TOKEN); %s",
                      name, hint);
    if (denied)
        return refuse(err, "%s: the Hub denies access (HTTP %ld), so it is gated or private; %s",
                      name, reply->status,
                      has_token ? "check that HF_TOKEN may read it" : "set HF_TOKEN");
    return fail_with(err, TRAINFIT_IO,
                     "%s: the Hub answers HTTP %ld; try later, or give the model's config.json",
                     name, reply->status);
}

static trainfit_status keep(const char *name, const char *revision, const http_reply *reply,
                            json_object **config, notes *said, trainfit_error *err)
{
    /* The parser's message is dropped: a proxy's page is no file for the user to mend. */
    if (!reply->body || parse_json(name, reply->body, config, NULL) != TRAINFIT_OK)
        return fail_with(
            err, TRAINFIT_IO,
            "%s: the Hub's answer is not a JSON config; check HF_ENDPOINT and any proxy", name);
    char path[CACHE_PATH];
    trainfit_error why = {0};
    if (json_object_object_get(*config, "model_type") && download_path(name, revision, path) &&
        save_file(path, reply->body, &why) != TRAINFIT_OK)
        add_note(said, NOTE_WARNING, "The config could not be kept for next time: %s.",
                 why.message);
    return TRAINFIT_OK;
}

trainfit_status hub_endpoint(const char **out, trainfit_error *err)
{
    *out = variable("HF_ENDPOINT") ? variable("HF_ENDPOINT") : "https://huggingface.co";
    if (!origin_length(*out) || strlen(*out) > URL_LENGTH / 2)
        return refuse(err,
                      "HF_ENDPOINT is not a URL that starts with https:// or http://; mend it");
    return TRAINFIT_OK;
}

trainfit_status hub_download(const char *name, const char *revision, const char *hint,
                             json_object **config, notes *said, trainfit_error *err)
{
    const char *endpoint = NULL;
    TRY(hub_endpoint(&endpoint, err));
    char url[URL_LENGTH];
    int length = (int)strlen(endpoint);
    snprintf(url, sizeof url, "%.*s/%s/resolve/%s/config.json",
             length - (endpoint[length - 1] == '/'), endpoint, name, revision);

    char token[TOKEN_LENGTH];
    read_token(token);
    http_reply reply = {0};
    trainfit_error why = {0};
    trainfit_status status = fetch(url, token, &reply, &why);
    if (status != TRAINFIT_OK)
        describe(
            err,
            "%s: no such file or built-in model, and the Hub cannot be reached (%s); check the "
            "network, or give the model's config.json",
            name, why.message);
    else if (reply.status != 200)
        status = explain(name, &reply, *token, hint, err);
    else
        status = keep(name, revision, &reply, config, said, err);
    free(reply.body);
    return status;
}
