/* Configs on this machine under their Hub names: huggingface_hub's downloads, and our own. */
#pragma once

#include <time.h>

#include "lookup/hub_names.h"

enum { CACHE_PATH = 4096 };

/* A variable's value; NULL if it is unset or empty. */
const char *variable(const char *name);

/* A file in huggingface_hub's folder. False if there is no such folder, for want of a home. */
bool in_hub_home(const char *file, char path[CACHE_PATH]);

/* The folder of huggingface_hub's downloads; and that of ours, inside its home. */
bool hub_cache(char path[CACHE_PATH]);
#define OWN_DOWNLOADS "assets/trainfit"

/* Where a config that we download is kept. */
bool download_path(const char *name, const char *revision, char path[CACHE_PATH]);

typedef struct {
    char path[CACHE_PATH];
    struct timespec fetched;
} cached_config;

/* Of huggingface_hub's copy and ours, the one that was fetched last. */
bool find_cached_config(const char *name, const char *revision, cached_config *out);
