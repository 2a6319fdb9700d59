#include "proto/util/nearest.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    LONGEST_NAME = 64, /* Longer ones are not typed by hand, and would make a refusal costly. */
    SHORTEST_PREFIX = 3,
    MOST_EDITS = 3,
};

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours, whatever the case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t edits[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            int least = (int)(i + j);
            if (i > 0 && j > 0)
                least = MIN(MIN(edits[i - 1][j], edits[i][j - 1]) + 1,
                            edits[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                least = MIN(least, edits[i - 2][j - 2] + 1);
            edits[i][j] = (uint8_t)least;
        }
    }
    return edits[a_length][b_length];
}

static size_t edits_allowed(size_t length)
{
    return MIN((length + 1) / 3, MOST_EDITS);
}

struct nearest nearest_to(const char *typed, size_t length)
{
    return (struct nearest){.typed = typed, .typed_length = length, .distance = SIZE_MAX};
}

/* A name may also have been typed without its domain, or cut short. SIZE_MAX if it is far. */
static size_t distance_to(const char *typed, size_t typed_length, const char *name, size_t length)
{
    size_t allowed = edits_allowed(typed_length);
    size_t edits = edit_distance(typed, typed_length, name, length);
    if (edits <= allowed)
        return edits;
    const char *dot = memrchr(name, '.', length);
    if (dot) {
        edits = edit_distance(typed, typed_length, dot + 1, length - (size_t)(dot + 1 - name));
        if (edits <= allowed)
            return edits + 1;
    }
    bool starts = typed_length >= SHORTEST_PREFIX && typed_length < length &&
                  strncasecmp(typed, name, typed_length) == 0;
    return starts ? MOST_EDITS + length : SIZE_MAX;
}

void nearest_offer_part(struct nearest *nearest, const char *name, size_t length)
{
    if (nearest->typed_length == 0 || MAX(length, nearest->typed_length) > LONGEST_NAME)
        return;
    bool is_typed = length == nearest->typed_length && memcmp(name, nearest->typed, length) == 0;
    size_t distance = distance_to(nearest->typed, nearest->typed_length, name, length);
    if (!is_typed && distance >= nearest->distance)
        return;
    /* A name that is spelt rightly was refused for some other reason. */
    nearest->name = is_typed ? NULL : name;
    nearest->name_length = length;
    nearest->distance = distance;
}

void nearest_offer(struct nearest *nearest, const char *name)
{
    nearest_offer_part(nearest, name, strlen(name));
}

bool nearest_suggest(const struct nearest *nearest, const char *prefix, struct error *error)
{
    if (!nearest->name)
        return false;
    char question[2 * LONGEST_NAME];
    (void)snprintf(question, sizeof question, "; did you mean \"%s%.*s\"?", prefix,
                   (int)nearest->name_length, nearest->name);
    size_t size = strlen(question) + 1;
    memcpy(error->message + MIN(strlen(error->message), sizeof error->message - size), question,
           size);
    return false;
}
