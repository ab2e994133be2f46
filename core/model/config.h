/* What the readers of a config.json share. A fault stays in `keys.status`. */
#pragma once

#include "formats/keys.h"
#include "model/model.h"

typedef struct {
    key_reader keys;
    model *m;
    notes *said;
    const char *section; /* what messages put before a key, such as "vision_config." */
    char defaulted[512]; /* the sizes that the config left to its family's defaults */
} config_reader;

int64_t required_dimension(config_reader *c, const char *key);

/* A size whose default is owned up to when it is used. With a `fallback` of 0 it is required. */
int64_t dimension(config_reader *c, const char *key, int64_t fallback);
int64_t layer_count(config_reader *c, const char *key, int64_t fallback);

/* a × b, which is refused under the name `what` if it is too large for a dimension. */
int64_t bounded_product(config_reader *c, const char *what, int64_t a, int64_t b);
void check_divides(config_reader *c, const char *part_key, int64_t part, const char *whole_key,
                   int64_t whole);

/* `name` comes from the value of `key`. */
activation_kind activation_named(key_reader *r, const char *key, const char *name);

/* Each is in the file of its name, and runs once the common sizes are read. */
void read_decoder(config_reader *c);
void read_experts(config_reader *c);
void read_encoder(config_reader *c);
void read_towers(config_reader *c);
