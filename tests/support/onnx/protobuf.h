/* Writes protobuf messages field by field, without a schema, so they can be wrong in any way. */
#ifndef TKD_TESTS_PROTOBUF_H
#define TKD_TESTS_PROTOBUF_H

#include "support/value.h"

struct pb *pb_new(void);
void pb_int(struct pb *message, int field, int64_t value);
void pb_float(struct pb *message, int field, float value);
void pb_double(struct pb *message, int field, double value);
/* These hold on to what they are given. A child may still be added to. */
void pb_bytes(struct pb *message, int field, const void *data, size_t size);
void pb_string(struct pb *message, int field, const char *text);
struct pb *pb_child(struct pb *message, int field, struct pb *child);

struct bytes pb_encode(const struct pb *message);

#endif
