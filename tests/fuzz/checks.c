/* What must hold of every answer, whatever was asked. */
#include <ctype.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <yyjson.h>

#include "harness.h"
#include "host/files/file.h"

long good_answers;

void require(bool holds, const char *what, const char *text)
{
    if (holds)
        return;
    fprintf(stderr, "FAULT: %s: %.4000s\n", what, text);
    abort();
}

/* Judged by the C library's decoder, not by ours. */
static void check_characters(const char *text, const char *controls)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    require(utf8, "no locale", "C.UTF-8");
    locale_t before = uselocale(utf8);
    for (const char *at = text; *at;) {
        wchar_t c = (unsigned char)*at;
        size_t length = c < 0x80 ? 1 : mbrtowc(&c, at, strnlen(at, 4), &(mbstate_t){0});
        require(length <= 4 && c <= 0x10ffff, "not UTF-8", at);
        require((c >= ' ' && c != 0x7f) || strchr(controls, c), "a control character", at);
        at += length;
    }
    uselocale(before);
}

/* Unless it is the input's own word, printf has been given what is no number. */
static void check_figures(const char *text, const char *word)
{
    for (const char *at = text; (at = strstr(at, word)); at++)
        require((at > text && isalpha((unsigned char)at[-1])) ||
                    isalpha((unsigned char)at[strlen(word)]) || input_holds(word),
                "a figure that is no number", at - min64(at - text, 80));
}

static void check_text(const char *text)
{
    check_characters(text, "\n");
    check_figures(text, "nan");
    check_figures(text, "inf");
}

/* NOLINTNEXTLINE(misc-no-recursion): a result is a few levels deep */
static void check_values(const char *key, yyjson_val *value)
{
    require(!yyjson_is_int(value) ||
                (yyjson_get_sint(value) != INT64_MAX && yyjson_get_sint(value) != INT64_MIN),
            "an overflow given as a figure", key);
    yyjson_arr_iter items = yyjson_arr_iter_with(value);
    for (yyjson_val *item; (item = yyjson_arr_iter_next(&items));)
        check_values(key, item);
    yyjson_obj_iter members = yyjson_obj_iter_with(value);
    for (yyjson_val *name; (name = yyjson_obj_iter_next(&members));)
        check_values(yyjson_get_str(name), yyjson_obj_iter_get_val(name));
}

/* With no flags, yyjson takes only strict JSON with finite numbers. */
static void check_json(const char *json, const char *key)
{
    check_text(json);
    yyjson_doc *parsed = yyjson_read(json, strlen(json), 0);
    require(yyjson_obj_get(yyjson_doc_get_root(parsed), key), "not a result's JSON", json);
    check_values("", yyjson_doc_get_root(parsed));
    yyjson_doc_free(parsed);
}

/* A page, trace events, a trace or a profile. */
static void check_written(void)
{
    char *text = NULL;
    if (read_text_file(WRITTEN_FILE, 128, &text, NULL) != TRAINFIT_OK)
        return;
    if (*text == '{' && strstr(text, "\"traceEvents\""))
        check_json(text, "traceEvents");
    else
        check_text(text);
    free(text);
}

bool check_status(trainfit_status status, const trainfit_error *err)
{
    if (status == TRAINFIT_OK)
        return true;
    require(status == TRAINFIT_INVALID && *err->message, "not a refusal", err->message);
    check_characters(err->message, "");
    return false;
}

bool check_answer(trainfit_status status, trainfit_result *result, const trainfit_error *err)
{
    require((status == TRAINFIT_OK) == (result != NULL), "status and result differ", err->message);
    if (!check_status(status, err))
        return false;
    check_json(trainfit_result_json(result), "format");
    check_text(trainfit_result_text(result, false));
    check_written();
    trainfit_result_free(result);
    good_answers++;
    return true;
}
