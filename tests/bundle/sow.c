/*
 * sow SKELETON RECIPE: writes a model to standard output, with its weights made from seeds.
 *
 * The skeleton is an ONNX file with the bytes of its large weights cut out. Each line of the recipe
 * puts one back: the bytes to copy before it, and its count, seed and scale.
 * seeding.py writes both.
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* SplitMix64's top 24 bits, which a float holds exactly, so that every machine agrees. */
static float noise(uint64_t seed, uint64_t index)
{
    uint64_t bits = ((seed << 32) + index) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (float)(bits >> 40) * 0x1p-23F - 1;
}

/* Returns how many bytes there were to copy. */
static uint64_t copy(FILE *skeleton, uint64_t most)
{
    uint64_t copied = 0;
    for (int byte; copied < most && (byte = getc(skeleton)) != EOF; copied++)
        putchar(byte);
    return copied;
}

static void sow(FILE *skeleton, char *line)
{
    uint64_t gap = strtoull(line, &line, 10);
    uint64_t count = strtoull(line, &line, 10);
    uint64_t seed = strtoull(line, &line, 10);
    float scale = strtof(line, &line);
    if (*line != '\n' || copy(skeleton, gap) != gap)
        errx(EXIT_FAILURE, "the recipe does not fit the skeleton");
    for (uint64_t i = 0; i < count; i++) {
        float weight = noise(seed, i) * scale;
        fwrite_unlocked(&weight, sizeof weight, 1, stdout);
    }
}

static FILE *open_or_exit(const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        err(EXIT_FAILURE, "%s", path);
    return file;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: sow SKELETON RECIPE >MODEL");
    FILE *skeleton = open_or_exit(argv[1]), *recipe = open_or_exit(argv[2]);
    for (char line[128]; fgets(line, sizeof line, recipe);)
        sow(skeleton, line);
    copy(skeleton, UINT64_MAX);
    fclose(skeleton);
    fclose(recipe);
    if (fflush(stdout) != 0 || ferror(stdout))
        err(EXIT_FAILURE, "cannot write the model");
    return EXIT_SUCCESS;
}
