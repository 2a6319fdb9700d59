/* The parts of attention. Queries, keys and values are [batch, heads, tokens, width]. */
#ifndef TKD_OPS_SEQUENCE_ATTENTION_H
#define TKD_OPS_SEQUENCE_ATTENTION_H

#include "walk/call.h"

/* A required attribute that counts heads. */
int64_t attr_heads(const struct call *call, const char *name);
/* From [batch, tokens, heads * width], and back. */
struct value *split_heads(const struct call *call, struct value *x, int64_t heads,
                          const char *what);
struct value *join_heads(struct value *x);
/* `count` positions of the last axis. */
struct value *column_range(struct value *x, int64_t start, int64_t count);
/* Splits the last axis of x into queries, keys and values of these widths and numbers of heads. */
void split_projections(const struct call *call, struct value *x, const int64_t *widths,
                       const int64_t *heads, struct value **parts);
/* One number for each row of a batch, shaped to broadcast against the scores. */
struct value *per_row(const struct call *call, struct value *x, int64_t batch, const char *what);
/* The tokens of `past`, which may be NULL, and then those of x. */
struct value *after_past(struct value *past, struct value *x);

/* a times b, where neighbouring heads of a share one of b. */
struct value *grouped_matmul(const struct call *call, struct value *a, struct value *b,
                             const char *what);
/* The `scale` attribute, or the usual one for these queries. */
double attention_scale(const struct call *call, const struct value *query);
/* float32 [batch, heads, queries, keys]. Neighbouring query heads may share a head of keys. */
struct value *attention_scores(const struct call *call, struct value *query, struct value *key);
/* Bends the scores towards the `softcap` attribute, if there is one. */
struct value *cap_scores(const struct call *call, struct value *scores);
/* These two take what broadcasts to the scores. */
struct value *bias_scores(struct value *scores, struct value *bias);
struct value *mask_scores(struct value *scores, struct value *visible);
/* The int32 number of each key, along the last of the scores' axes. */
struct value *key_numbers(const struct value *scores);
/* The same for each query, along the axis before. */
struct value *query_numbers(const struct value *scores);
/* Hides the keys more than `left` before a query's `own` or `right` after it. -1 is no limit. */
struct value *window_scores(struct value *scores, struct value *own, int64_t left, int64_t right);
/*
 * Hides the keys of a cache from each row's `length` on, and makes zeros of their values, so that
 * even NaN there does not matter. As the last step before the softmax, it lets the fused kernel
 * stop at that length.
 */
void hide_unfilled(const struct call *call, struct value **scores, struct value **value,
                   struct value *length);
/* Each query's weighted sum of the values. */
struct value *attend(const struct call *call, struct value *weights, struct value *value);

/* The rows of a table at int `positions`, which are checked. */
struct value *table_rows(const struct call *call, struct value *table, struct value *positions,
                         const char *what);
/* Turns the first pairs of each token by angles whose cos and sin are [batch, tokens, pairs]. */
struct value *rotate_pairs(const struct call *call, struct value *x, struct value *cos,
                           struct value *sin, bool interleaved);

#endif
