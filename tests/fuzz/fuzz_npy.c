/* Reads a .npy file. What is read must come back the same after it is written. */
#include <stdlib.h>
#include <string.h>

#include "client/cli/tensor/npy.h"
#include "fuzz/fuzz.h"

static void write_and_read_back(const struct array *array, struct arena *arena)
{
    char *file = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&file, &size);
    npy_write(stream, array);
    ENSURE(fclose(stream) == 0);
    struct array again = {0};
    struct error error;
    ENSURE(npy_read(file, size, arena, &again, &error) && array_same_type(array, &again));
    ENSURE(array->count == 0 || memcmp(array->data, again.data, array_bytes(array)) == 0);
    free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct array array = {0};
    struct error error;
    if (npy_read(data, size, &arena, &array, &error))
        write_and_read_back(&array, &arena);
    arena_free(&arena);
    return 0;
}
