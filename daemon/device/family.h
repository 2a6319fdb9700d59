/* The families of devices: how each is recognised, and how work is planned for it. */
#ifndef TKD_DEVICE_FAMILY_H
#define TKD_DEVICE_FAMILY_H

#include "device/device.h"

/* How tensors pass between the host's memory and the device's. */
enum staging_kind {
    STAGING_NONE,       /* They are the same memory, and the host maps any of it. */
    STAGING_MAPPED,     /* Through buffers that are mapped for each transfer, */
    STAGING_PERSISTENT, /* or that stay mapped, if the driver offers that. */
};

struct staging_style {
    enum staging_kind kind;
    size_t bytes; /* The most that one slice moves each way. */
};

struct family {
    const char *name;
    const char *pattern; /* A regular expression for "RENDERER, VENDOR", in either case. */
    int group_size;      /* Invocations in a work group of a map, */
    int fold_group_size; /* and of a reduction or a scan. */
    int bindings;        /* The most buffers that one kernel uses. */
    int registers;       /* The words that an invocation can keep before its compiler spills. */
    int invocations;     /* That a dispatch needs to keep one of its usual devices busy. */
    int reset_ms;        /* How long its kernel driver lets one job run; 0 for ever. */
    size_t memory;       /* The most that a context can address; 0 for all that there is. */
    int lanes; /* If it computes in the host's threads: the invocations each runs at once. */
    struct variants variants;
    struct staging_style staging;
};

#define FAMILY_NAMES "amd, intel, nvidia, mali, videocore, llvmpipe or generic"

/* NULL if there is none. */
const struct family *family_named(const char *name);
/* The family of the device with these GL strings; `generic` if it is of no other. */
const struct family *family_of(const char *renderer, const char *vendor);
/* Whether its GPUs are, as a rule, the faster. */
bool family_precedes(const struct family *one, const struct family *other);
/* Whether the CPU does the work, be it behind a layer such as zink or virgl. */
bool renderer_is_software(const char *renderer);
/* Whether the memory that its driver calls dedicated is a card's own, and all that it has. */
bool renderer_may_be_card(const char *renderer, const struct family *family);
/* The limits to plan with for this family, on a device that offers these. */
struct device_limits family_limits(const struct family *family, struct device_limits offered);

/* Those of a usual device of the family, for planning without one. */
struct device_limits family_usual_limits(const struct family *family);

#endif
