#include "server/session/shm.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

static struct shm_region *find(const struct shm_table *table, uint64_t id, struct error *error)
{
    struct shm_region *region;
    HASH_FIND(hh, table->regions, &id, sizeof id, region);
    if (!region)
        error_set(error, STATUS_NOT_FOUND, "this connection has no shared memory %" PRIu64, id);
    return region;
}

struct shm_region *shm_retain_range(struct shm_table *table, uint64_t id, uint64_t offset,
                                    uint64_t size, struct error *error)
{
    struct shm_region *region = find(table, id, error);
    if (!region)
        return NULL;
    if (offset > region->size || size > region->size - offset) {
        error_set(error, STATUS_INVALID_ARGUMENT,
                  "%" PRIu64 " bytes at offset %" PRIu64 " do not fit shared memory %" PRIu64
                  ", which has %zu",
                  size, offset, id, region->size);
        return NULL;
    }
    region->references++;
    return region;
}

void shm_release(struct shm_region *region)
{
    if (!region || --region->references > 0)
        return;
    munmap(region->bytes, region->size);
    budget_refund(region->account, BUDGET_SHM, region->size);
    budget_refund(region->account, BUDGET_REGIONS, 1);
    free(region);
}

void shm_clear(struct shm_table *table)
{
    HASH_RELEASE_ALL(table->regions, shm_release);
}

/* Touching a mapping raises SIGBUS if the file has shrunk, or if huge pages have run out. */
static bool measure_sealed(int fd, size_t *size, struct error *error)
{
    if (fd < 0)
        return error_set(error, STATUS_INVALID_ARGUMENT,
                         "no descriptor came with the request; send a memfd as SCM_RIGHTS");
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat file;
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &system) != 0 ||
        system.f_type != TMPFS_MAGIC || fstat(fd, &file) != 0)
        return error_set(error, STATUS_INVALID_ARGUMENT,
                         "the descriptor must be a memfd, without MFD_HUGETLB, that is sealed "
                         "with F_SEAL_SHRINK");
    *size = (size_t)file.st_size;
    return *size > 0 || error_set(error, STATUS_INVALID_ARGUMENT, "the memfd is empty");
}

static struct shm_region *map_region(struct account *account, int fd, struct error *error)
{
    size_t size = 0;
    if (!measure_sealed(fd, &size, error) || !budget_check(account, BUDGET_SHM, size, error) ||
        !budget_check(account, BUDGET_REGIONS, 1, error))
        return NULL;
    struct shm_region *region = malloc(sizeof *region);
    void *bytes = region ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED) {
        error_set(error, errno == ENOMEM ? STATUS_OVERLOADED : STATUS_INVALID_ARGUMENT,
                  "cannot map the memfd for reading and writing: %s", strerror(errno));
        free(region);
        return NULL;
    }
    *region =
        (struct shm_region){.references = 1, .account = account, .bytes = bytes, .size = size};
    budget_charge(account, BUDGET_SHM, size);
    budget_charge(account, BUDGET_REGIONS, 1);
    return region;
}

const struct shm_region *shm_register(struct shm_table *table, uint64_t id, int fd,
                                      struct error *error)
{
    if (find(table, id, error)) {
        error_set(error, STATUS_INVALID_ARGUMENT, "shared memory %" PRIu64 " is already registered",
                  id);
        return NULL;
    }
    struct shm_region *region = map_region(table->account, fd, error);
    if (!region)
        return NULL;
    region->id = id;
    HASH_ADD(hh, table->regions, id, sizeof id, region);
    if (HASH_ADDED(region))
        return region;
    shm_release(region);
    error_no_memory(error);
    return NULL;
}

bool shm_unregister(struct shm_table *table, uint64_t id, struct error *error)
{
    struct shm_region *region = find(table, id, error);
    if (!region)
        return false;
    HASH_DEL(table->regions, region);
    shm_release(region);
    return true;
}
