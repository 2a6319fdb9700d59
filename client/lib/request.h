/* What a request holds. request.c builds it, and encode.c writes it out. */
#ifndef TKCLIENT_REQUEST_H
#define TKCLIENT_REQUEST_H

#include "client/lib/result.h"

enum request_kind {
    REQUEST_OTHER,
    REQUEST_OP,
    REQUEST_INFER,
};

enum item_kind {
    ITEM_NIL,
    ITEM_BOOL,       /* bool */
    ITEM_INT,        /* int64_t */
    ITEM_FLOAT,      /* double */
    ITEM_STRING,     /* const char * */
    ITEM_BYTES,      /* struct iovec, whose bytes are the caller's */
    ITEM_DESCRIPTOR, /* int, which is the caller's */
    ITEM_TENSOR,     /* tk_tensor */
};

/* An argument, attribute, file, input or output name: one item, or one or two levels of arrays. */
struct request_entry {
    struct request_entry *next;
    const char *name;
    enum item_kind kind;
    int rank;
    size_t lengths[2];
    const void *items;
};

struct request_entries {
    struct request_entry *first, *last;
    size_t count;
};

struct tk_request {
    struct arena arena;
    struct failure failure; /* The first mistake in building it. */
    enum request_kind kind;
    const char *method;
    const char *target; /* The op or model that it runs, or "". */
    struct request_entries arguments, inputs, attributes, files, wanted, kept;
    bool keep_all;
    tk_priority priority;
    uint32_t timeout_ms;
};

/* What one sending adds to a request. */
struct sending {
    uint32_t id;
    const struct wire_tensor *inputs; /* Where each input travels; NULL if all as they are. */
    uint64_t first_file;              /* Plus its position among the files, a descriptor's id. */
    struct room room;
    tk_priority priority;
    uint32_t timeout_ms;
};

/* "high", "normal" or "low". */
const char *priority_name(tk_priority priority);
/* The packer borrows the data of inputs and files. */
void request_encode(const tk_request *request, const struct sending *sending,
                    struct packer *packer);

#endif
