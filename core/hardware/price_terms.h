/* What the words of a price list say that a number is: "US cents per GPU-minute". */
#pragma once

#include "base/common.h"

enum { PRICE_WORD = 32 };

/* The next run of letters (in lower case, and split where the case rises), run of digits, '/', '$',
 * '#' or character beyond ASCII. False at the end. */
bool next_word(const char **text, char word[PRICE_WORD]);

/* Whether any word of `text` is among `words`, which are between '|'. */
bool has_word(const char *text, const char *words);

typedef struct {
    const char *sign, *code; /* either is NULL if it is not said; a sign may have several codes */
} currency;

typedef enum { BASIS_UNSAID, FOR_ONE_GPU, FOR_A_MACHINE } price_basis;

typedef struct {
    const char *name;
    double hours; /* NAN for a term of rent, which is not billed by its hours */
} period;

typedef struct {
    const period *per; /* NULL if it is not said */
    currency money;
    price_basis basis;
    bool cents;
    bool unclear;    /* it is for something else, such as a token, or says two things */
    bool says_price; /* has a word that only a price has */
    bool says_rate;  /* has "per hour" or "hourly", and not just "hour" */
    char rest[128];  /* the other words, in order */
} price_terms;

price_terms terms_in(const char *text);

/* Adds what `more` says. False if they disagree. */
bool add_terms(price_terms *terms, const price_terms *more);
bool add_currency(currency *money, currency more);

/* "$2.49", "2,49 €/h", "1,250.00". False for "2,490", whose comma could be either mark. */
bool parse_price(const char *cell, double *amount, price_terms *terms);
