/* Sets up the overlay of preload/ in a scratch folder. */
#pragma once

#include "host/confine/overlay_settings.h"
#include "host/confine/scratch.h"

typedef struct {
    const char *const *words;     /* ends in NULL; found on PATH as execvp does */
    const char *const *variables; /* "NAME=value", ends in NULL; they win over the environment */
    const char *const *writable;  /* folders that are really written; ends in NULL; may not exist */
    int output;                   /* becomes the command's standard output */
    const char *python_startup;   /* the absolute path of a script that each Python runs first */
} confined_command;

/* Exists only for a program in which the overlay has taken effect. */
#define OVERLAY_PROOF "/" GONE_FOLDER

enum { MOST_WRITABLE = 64 };

typedef struct {
    overlay_settings settings;
    /* The writable folders that had to be made, and how many of each one's last names were new. */
    struct {
        const char *path;
        int depth;
    } made[MOST_WRITABLE];
    int made_count;
} overlay;

/* Call close_overlay even after a failure. */
trainfit_status open_overlay(const scratch *s, const confined_command *c, overlay *out,
                             trainfit_error *err);

/* Removes the writable folders that were made for nothing. */
void close_overlay(const overlay *o);
