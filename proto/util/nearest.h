/* Finds the name that a mistyped one was likely meant to be. */
#ifndef TKD_PROTO_UTIL_NEAREST_H
#define TKD_PROTO_UTIL_NEAREST_H

#include <stddef.h>

#include "proto/util/error.h"

/* It points into the typed text and the names. */
struct nearest {
    const char *typed, *name;
    size_t typed_length, name_length;
    size_t distance; /* What another name has to beat. */
};

struct nearest nearest_to(const char *typed, size_t length);
void nearest_offer(struct nearest *nearest, const char *name);
void nearest_offer_part(struct nearest *nearest, const char *name, size_t length);
/* Ends the message with `; did you mean "PREFIXNAME"?` if a name was near. Returns false. */
bool nearest_suggest(const struct nearest *nearest, const char *prefix, struct error *error);

#endif
