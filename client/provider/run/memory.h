/*
 * The device's memory, as ONNX Runtime sees it.
 *
 * ONNX Runtime adds offsets to device addresses, so they are addresses of ordinary memory, and what
 * it copies to the device lies there. A part's output is not written there: it is *held* in its
 * reply, or on the GPU, and stands for that range until something else is written to it.
 */
#ifndef TKD_PROVIDER_RUN_MEMORY_H
#define TKD_PROVIDER_RUN_MEMORY_H

#include "client/provider/run/link.h"

/* What became of one of a part's outputs since the part last ran. */
enum {
    USE_FED = 1,  /* To a part of the same session. */
    USE_READ = 2, /* By anything else. */
};

/* A reply that outputs share. */
struct answer;

/* Takes the reply. NULL if memory runs out. Neither may be called with the link locked. */
struct answer *answer_create(struct link *link, tk_reply *reply);
void answer_release(struct answer *answer);

/* Where a tensor's elements are. */
struct contents {
    const void *data;
    const tk_tensor *resident; /* In place of `data`. */
    struct answer *answer;     /* Keeps either alive. The caller releases it. */
};

/* Gives a resident tensor only if it is of `reader`, which may be NULL. */
OrtStatus *memory_read(const struct tensor_view *view, const struct link *reader,
                       struct contents *contents);
/* Has `tensor` stand for the view's range. `uses` must last as long as the answer's link. */
OrtStatus *memory_hold(const struct tensor_view *view, struct answer *answer,
                       const tk_tensor *tensor, atomic_uint *uses);

/* These two live as long as the library. */
OrtStatus *memory_allocator(OrtAllocator **allocator);
OrtDataTransferImpl *memory_transfer(void);

#endif
