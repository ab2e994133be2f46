/* What the overlay in preload/ is told. It is written into the shared object's own bytes, so it is
 * there before any constructor runs, whatever the command does to its environment. */
#pragma once

#define SETTINGS_MARK "the overlay's settings follow"

/* The overlay's own entries in a folder of copies, which no listing shows, start with this. */
#define OWN_PREFIX ".trainfit-overlay-"
#define GONE_FOLDER OWN_PREFIX "gone"

enum { LONGEST_SETTING = 1024 };

/* The paths are absolute, and lead through no symbolic link. */
typedef struct {
    char mark[sizeof SETTINGS_MARK];
    char scratch[LONGEST_SETTING];
    char library[LONGEST_SETTING];
    char copies[LONGEST_SETTING];  /* stands for "/", and holds all that the command has changed */
    char staging[LONGEST_SETTING]; /* where a copy is made before it takes its place */
    char python_startup[LONGEST_SETTING]; /* a script, or empty */
    char direct[8 * LONGEST_SETTING]; /* folders that are really written, up to an empty string */
} overlay_settings;
