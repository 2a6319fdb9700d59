/* Where a model keeps the tensors that are not in its own file. */
#ifndef TKD_ONNX_EXTERNAL_H
#define TKD_ONNX_EXTERNAL_H

#include <sys/stat.h>

#include "onnx/draft/loader.h"

struct external_range {
    const char *location;  /* Neither absolute nor with "..". */
    size_t offset, length; /* 0 where the model does not say. */
};

/* For a tensor that `is_external`. */
bool external_range_of(struct loader *loader, const Onnx__Tensor *proto,
                       struct external_range *range);
/* Has the source `expect` the file of each tensor that an ordered block needs. */
bool announce_external_files(struct loader *loader, const struct draft_block *block);

/* For a source's `read`: checks that a file of `file_size` bytes holds the range. */
bool check_range(size_t offset, size_t size, size_t file_size, struct error *error);
/* Copies a range of an open file, which may have shrunk since. */
bool read_range(int fd, size_t offset, size_t size, uint8_t *data, struct error *error);
bool same_version(const struct stat *a, const struct stat *b);
/* These two set the error, the first from errno, and return false. */
bool file_error(struct error *error);
bool file_changed(struct error *error);

#endif
