/* Checks a request's values. `what` names the value in the error, as in "timeout_ms". */
#ifndef TKD_SERVER_WIRE_ARGUMENTS_H
#define TKD_SERVER_WIRE_ARGUMENTS_H

#include "proto/util/arena.h"
#include "proto/util/error.h"
#include "proto/value.h"

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Says that the value is missing, or should have been `expected`. Returns false. */
bool argument_refuse(const msgpack_object *value, const char *what, const char *expected,
                     struct error *error);

/* Refuses a key that is repeated or not among `known`. `noun` is what a key is, as in "argument".
 */
bool argument_check_keys(const msgpack_object *map, const char *const *known, const char *noun,
                         struct error *error);

/* These four fail if the value is absent. */
bool argument_map(const msgpack_object *value, const char *what, struct error *error);
bool argument_array(const msgpack_object *value, const char *what, struct error *error);
/* An absent one is false. */
bool argument_flag(const msgpack_object *value, const char *what, bool *result,
                   struct error *error);
bool argument_uint(const msgpack_object *value, const char *what, uint64_t least, uint64_t most,
                   uint64_t *result, struct error *error);
/* A terminated copy, or NULL. */
char *argument_string(const msgpack_object *value, const char *what, struct arena *arena,
                      struct error *error);

#endif
