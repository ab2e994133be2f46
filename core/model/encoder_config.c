/* The keys of BERT, ViT and T5, and the head that each is trained with. */
#include "base/strings.h"
#include "model/config.h"

/* Which of `known` the config's class is; the first if it names none, or another. */
static int read_class(config_reader *c, const char *known)
{
    static const char key[] = "architectures";
    key_reader *r = &c->keys;
    if (!key_value(r, key) || list_key(r, key, 0, MAX_LAYERS) == 0)
        return 0;
    const char *given = json_text(json_item(key_value(r, key), 0));
    char name[64];
    copy_string(name, sizeof name, given ? given : "null");
    make_printable(name);
    int position = position_in(known, name);
    if (position < 0)
        add_note(c->said, NOTE_NOT_MODELLED,
                 "The head of %s is not modelled, and the plan is for %s; trainfit.plan_model "
                 "traces any class.",
                 name, item_at(known, 0).text);
    return position < 0 ? 0 : position;
}

static void read_head(config_reader *c, const char *classes)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    m->encoder.head = (encoder_head)read_class(c, classes);
    json_value *names = key_value(r, "id2label");
    bool named = json_is(names, JSON_OBJECT);
    m->encoder.labels =
        whole_key(r, "num_labels", 1, named ? max64(1, (int64_t)json_length(names)) : 2);
    m->attention_dropout =
        real_key(r, "attention_probs_dropout_prob", 1, m->family->defaults.dropout) > 0;
    m->residual_dropout = real_key(r, "hidden_dropout_prob", 1, m->family->defaults.dropout) > 0;
    m->embedding_dropout = m->residual_dropout;
}

static void read_bert(config_reader *c)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    read_head(c,
              "BertModel|BertForSequenceClassification|BertForTokenClassification|BertForMaskedLM");
    m->encoder.token_types = whole_key(r, "type_vocab_size", 1, 2);
    m->encoder.pooled = m->hidden;
    if (flag_key(r, "is_decoder", false))
        bad_key(r, "is_decoder", "false, as BERT is modelled only as an encoder");
}

/* A side of an image or a patch, from one number or a pair. */
static int64_t side(config_reader *c, const char *key, size_t which, int64_t fallback)
{
    key_reader *r = &c->keys;
    if (!json_is(key_value(r, key), JSON_LIST))
        return which ? whole_key(r, key, 1, fallback) : dimension(c, key, fallback);
    json_value *item = list_key(r, key, 2, 2) ? json_item(key_value(r, key), which) : NULL;
    int64_t length = json_integer(item);
    if (length >= 1 && length <= MAX_DIMENSION)
        return length;
    bad_key(r, key, "a size, or a pair of sizes");
    return 1;
}

static void read_vit(config_reader *c)
{
    key_reader *r = &c->keys;
    model *m = c->m;
    read_head(c, "ViTModel|ViTForImageClassification");
    m->qkv_bias = flag_key(r, "qkv_bias", true);
    m->encoder.pooled = optional_dimension(r, "pooler_output_size", 0);
    m->encoder.pooled = m->encoder.pooled ? m->encoder.pooled : m->hidden;
    m->encoder.patch = m->encoder.pixels = whole_key(r, "num_channels", 1, 3);
    m->encoder.patches = 1;
    for (size_t i = 0; i < 2; i++) {
        int64_t image = side(c, "image_size", i, 224);
        int64_t patch = side(c, "patch_size", i, 16);
        if (patch > image)
            bad_key(r, "patch_size", "at most image_size");
        m->encoder.pixels = bounded_product(c, "the size of an image", m->encoder.pixels, image);
        m->encoder.patch = size_mul(m->encoder.patch, patch);
        m->encoder.patches *= image / patch;
    }
}

static void read_t5(config_reader *c)
{
    static const char key[] = "feed_forward_proj";
    static const char gated[] = "gated-";
    key_reader *r = &c->keys;
    model *m = c->m;
    read_class(c, "T5ForConditionalGeneration|T5WithLMHeadModel");
    m->encoder.decoder_layers =
        key_value(r, "num_decoder_layers") ? layer_count(c, "num_decoder_layers", 0) : m->layers;
    m->encoder.buckets = whole_key(r, "relative_attention_num_buckets", 1, 32);
    const char *name = string_key(r, key, "relu");
    m->encoder.gated = strncmp(name, gated, strlen(gated)) == 0;
    m->activation = strcmp(name, "gated-gelu") == 0
                        ? ACT_GELU_NEW
                        : activation_named(r, key, name + (m->encoder.gated ? strlen(gated) : 0));
    m->residual_dropout = real_key(r, "dropout_rate", 1, m->family->defaults.dropout) > 0;
    m->attention_dropout = m->embedding_dropout = m->residual_dropout;
    m->encoder.scales_output = flag_key(r, "scale_decoder_outputs", m->tied);
    /* transformers 5 writes "tied" into every T5's config, but leaves apart a head that the
     * checkpoint holds. Those are T5 1.1 and its heirs, which do not scale their output. */
    m->tied &= m->encoder.scales_output;
    if (!m->tied)
        add_note(
            c->said, NOTE_ASSUMPTION,
            "The head has weights of its own, as from_pretrained loads this T5. Built from the "
            "config alone, it has %lld fewer parameters.",
            (long long)m->vocab * m->hidden);
}

void read_encoder(config_reader *c)
{
    model_layout layout = c->m->family->layout;
    if (layout == LAYOUT_BERT)
        read_bert(c);
    else if (layout == LAYOUT_VIT)
        read_vit(c);
    else
        read_t5(c);
}
