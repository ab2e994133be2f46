#include "model/stored.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/strings.h"

enum { PATH = 256, SKIP_LIST = 32768 };

/* As ".a.b.", and without the parts of a name that have moved between versions of transformers.
 * Skip lists mix names, globs and regular expressions; ".*" is any text in all of them. */
static void canonical(const char *name, char out[PATH])
{
    char part[PATH];
    size_t length = 1;
    out[0] = '.';
    while (next_item(&name, '.', part, sizeof part)) {
        if (position_in("model|vision_model|weight", part) >= 0 ||
            (length == 1 && *name && strcmp(part, "language_model") == 0))
            continue;
        length -= part[0] == '*' && length > 1;
        for (const char *c = part; *c && length < PATH - 2; c++)
            if (!strchr("\\^$", *c))
                out[length++] = *c;
        if (length < PATH - 1 && out[length - 1] != '*' && out[length - 1] != '.')
            out[length++] = '.';
    }
    out[length] = '\0';
}

static bool names_one_expert(const char *pattern)
{
    const char *experts = strstr(pattern, ".experts.");
    return experts && isdigit((unsigned char)experts[strlen(".experts.")]);
}

static void read_skips(key_reader *q, const char *key, arena *memory, stored_quantization *out)
{
    size_t count = key_value(q, key) ? list_key(q, key, 0, 1000000) : 0;
    size_t used = 0;
    char *skips = count ? arena_alloc(memory, SKIP_LIST) : NULL;
    if (count && !skips)
        q->status = out_of_memory(q->err);
    out->skips = skips;
    if (!skips)
        return;
    const json_value *names = key_value(q, key);
    JSON_EACH (name, names) {
        if (!json_is(name, JSON_STRING)) {
            bad_key(q, key, "a list of modules' names");
            return;
        }
        char pattern[PATH];
        canonical(json_text(name), pattern);
        size_t size = strlen(pattern) + 1;
        if (strpbrk(pattern, "()[]|+?") || names_one_expert(pattern) || used + size >= SKIP_LIST) {
            out->unmodelled = ", with a skip list that is too long or too intricate";
        } else if (size > 2 && !strstr(pattern, "norm.")) { /* which are never quantized */
            memcpy(skips + used, pattern, size);
            used += size;
        }
    }
}

bool stored_skips(const stored_quantization *stored, const char *path)
{
    char name[PATH];
    canonical(path, name);
    for (const char *skip = stored->skips; *skip; skip += strlen(skip) + 1) {
        char glob[PATH + 2];
        if (strstr(name, skip) || (strcmp(skip, ".language_model.") == 0 && strstr(path, skip)))
            return true;
        if (strchr(skip, '*') && snprintf(glob, sizeof glob, "*%.*s*", PATH - 1, skip) > 0 &&
            fnmatch(glob, name, 0) == 0)
            return true;
    }
    return false;
}

static void read_groups(key_reader *q, stored_quantization *out)
{
    out->bits = (int)whole_key(q, has_key(q, "w_bit") ? "w_bit" : "bits", 1, 4);
    if (out->bits > 8)
        bad_key(q, "bits", "from 1 to 8");
    const char *key = has_key(q, "q_group_size") ? "q_group_size" : "group_size";
    out->rows = 1;
    out->columns = json_integer(key_value(q, key)) == -1 ? 0 : whole_key(q, key, 1, 128);
    json_value *dynamic = key_value(q, "dynamic");
    if (key_value(q, "modules_in_block_to_quantize") || flag_key(q, "lm_head", false) ||
        (json_is(dynamic, JSON_OBJECT) && json_length(dynamic) > 0))
        out->unmodelled = ", with rules of its own for some modules";
}

static void read_blocks(key_reader *q, stored_quantization *out)
{
    static const char key[] = "weight_block_size";
    out->bits = 8;
    out->rows = out->columns = has_key(q, key) ? 0 : 128;
    if (key_value(q, key) && list_key(q, key, 2, 2)) {
        out->rows = json_integer(json_item(key_value(q, key), 0));
        out->columns = json_integer(json_item(key_value(q, key), 1));
        if (out->rows < 1 || out->columns < 1)
            bad_key(q, key, "two sizes, or null");
    }
    out->byte_scales = strcmp(string_key(q, "scale_fmt", "float"), "ue8m0") == 0;
    out->input_scale = strcmp(string_key(q, "activation_scheme", "dynamic"), "static") == 0;
}

void read_stored_quantization(key_reader *config, arena *memory, stored_quantization *out)
{
    if (!key_value(config, "quantization_config"))
        return;
    key_reader q = object_reader(config, "quantization_config");
    if (flag_key(&q, "load_in_4bit", false))
        out->bits = 4;
    else if (flag_key(&q, "load_in_8bit", false))
        out->bits = 8;
    const char *method =
        string_key(&q, "quant_method", out->bits ? "bitsandbytes" : "an unnamed method");
    copy_string(out->method, sizeof out->method, method);
    make_printable(out->method);
    out->format = (stored_format)(position_in("bitsandbytes|awq|gptq|fp8|mxfp4", method) + 1);

    if (out->format == STORED_AWQ || out->format == STORED_GPTQ) {
        read_groups(&q, out);
    } else if (out->format == STORED_FP8) {
        read_blocks(&q, out);
    } else if (out->format == STORED_MXFP4) {
        out->bits = 4;
        out->rows = 1;
        out->columns = 32;
        out->byte_scales = true;
    } else if (out->format == STORED_PLAIN || !out->bits) {
        out->unmodelled = "";
    }
    out->double_quant = flag_key(&q, "bnb_4bit_use_double_quant", false);
    const char *version = json_text(key_value(config, "transformers_version"));
    out->linear_experts = version && strncmp(version, "4.", 2) == 0;
    const char *skips = has_key(&q, "ignored_layers") ? "ignored_layers" : "modules_to_not_convert";
    if (!out->unmodelled)
        read_skips(&q, out->format == STORED_BITSANDBYTES ? "llm_int8_skip_modules" : skips, memory,
                   out);
    config->status = q.status;
}
