#include "base/hash.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <xxhash.h>

static unsigned char secret[XXH3_SECRET_SIZE_MIN];

static void draw_secret(void)
{
    if (getentropy(secret, sizeof secret) != 0)
        abort();
}

struct hash hash_bytes(const void *bytes, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, draw_secret);
    XXH128_hash_t hash = XXH3_128bits_withSecret(bytes, size, secret, sizeof secret);
    return (struct hash){hash.low64, hash.high64};
}

void hash_add(struct hash *hash, const void *bytes, size_t size)
{
    struct hash pair[2] = {*hash, hash_bytes(bytes, size)};
    *hash = hash_bytes(pair, sizeof pair);
}

void hash_add_int(struct hash *hash, int64_t value)
{
    uint64_t words[3] = {hash->low, hash->high, (uint64_t)value};
    *hash = hash_bytes(words, sizeof words);
}

void hash_add_string(struct hash *hash, const char *text)
{
    hash_add(hash, text, strlen(text));
}

uint64_t hash_unsalted(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}
