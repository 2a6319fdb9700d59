/*
 * A few milliseconds of launches and transfers that go to the device together, and the proof that
 * all of them ran. The host sees none of a slice's results without that proof.
 */
#ifndef TKD_ENGINE_SUBMIT_SLICE_H
#define TKD_ENGINE_SUBMIT_SLICE_H

#include "engine/submit/slice_size.h"
#include "gpu/program.h"
#include "gpu/staging.h"

enum {
    MAX_DOWNLOADS = 512
};

/* What all slices are made with. */
struct encoder {
    struct gpu *gpu;
    struct launcher *launcher;
    struct program_cache *programs;
    unsigned copier, probe;
    double copy_rate; /* For each byte. */
};

/* Elements on their way from the device to the host. */
struct download {
    struct location from;
    enum dtype dtype;
    int64_t count;
    void *to;
    int64_t first;          /* The element of `to` where they begin. */
    const uint32_t *unless; /* Optional. If it is not 0 when its turn comes, this is dropped. */
    size_t staged_at;
};

struct slice {
    struct encoder *encoder;
    struct group_counter counter;
    struct staging_buffer upload, readback; /* Unless the device needs no staging. */

    uint64_t began_ns;
    uint64_t launching_ns;         /* On a synchronous device, what the launches took. */
    struct time_forecast forecast; /* On any other. */
    uint64_t evictions;            /* Of programs, when it began. */
    double *rate;                  /* Of the current program. */
    uint32_t first_count;          /* Of groups, when it began. */
    bool needs_barrier;

    size_t uploaded, downloaded; /* Bytes of staging, padding included. */
    struct staged_copy {
        struct location to, from;
        size_t bytes;
    } writing, reading; /* The copies that have yet to be launched. */
    int download_count;
    struct download downloads[MAX_DOWNLOADS];
};

void encoder_init(struct encoder *encoder, struct program_cache *programs);
/* What it makes goes with the context, and serves every slice that is begun in this place. */
bool slice_init(struct slice *slice, struct encoder *encoder, struct error *error);
void slice_begin(struct slice *slice);
/* Nothing may be added to one that is. Any other has room for something of each kind. */
bool slice_is_full(const struct slice *slice);
/*
 * The same for results, which may run over its time. In a slice of their own they would wait behind
 * another batch's, and two clients would come to finish together and leave the device idle.
 */
bool slice_is_full_for_results(const struct slice *slice);
/* Lets what is added next see all that has been added so far. */
void slice_barrier(struct slice *slice);

/* For a ready program. Returns the work that suits one launch of it, or 0 if it was refused. */
int64_t slice_use_program(struct slice *slice, const struct shader *shader, struct error *error);
/* How many of the groups from `first` on make about `work`. */
int64_t groups_in_launch(const struct gpu *gpu, const struct dispatch *dispatch, int64_t first,
                         int64_t work);
void slice_launch(struct slice *slice, const struct dispatch *dispatch,
                  const struct gpu_launch *launch);
/* program_finish(). */
bool slice_finish_program(struct slice *slice, const struct dispatch *dispatch,
                          struct error *error);

/*
 * The most bytes that the next transfer of each kind may have. These are multiples of the device's
 * alignment, as the place that is written or copied to must be.
 */
size_t slice_write_room(const struct slice *slice);
size_t slice_copy_room(const struct slice *slice);
size_t slice_read_room(const struct slice *slice);
/* Returns memory to fill before slice_end_write(), or NULL. */
void *slice_begin_write(struct slice *slice, struct location to, size_t bytes, struct error *error);
void slice_end_write(struct slice *slice);
void slice_copy(struct slice *slice, struct location to, struct location from, size_t bytes);
/* The elements arrive with slice_deliver(), in the order asked for. */
void slice_read(struct slice *slice, struct download download);

/* The rest is for the timeline, in this order. */

/* Launches what was held back, and has the device report its count of groups. */
void slice_seal(struct slice *slice);
/* These two are for once the device has finished it. They fail if memory cannot be mapped. */
bool slice_verify(struct slice *slice, bool *ran, struct error *error);
bool slice_deliver(struct slice *slice, struct error *error);

#endif
