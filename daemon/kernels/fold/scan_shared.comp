// scan.comp for lines that lie along memory. Each invocation still folds its own line in order, so
// the results are the same, but the group loads and stores STEPS elements of one line together.

#define STEPS 32

// The odd width puts the lines in different banks.
shared VALUE staged[GROUP_SIZE][STEPS + 1];

#define EACH_STAGED_LINE \
    for (int line = IN_GROUP / STEPS; line < lines && place < steps; line += GROUP_SIZE / STEPS)

void compute()
{
    int item = start(), first = item - IN_GROUP, place = IN_GROUP % STEPS;
    if (first >= ITEMS)
        return;
    int lines = min(ITEMS - first, GROUP_SIZE);
    locate_outer(min(item, ITEMS - 1));
    VALUE total = seed();

    // A place is refilled by the invocation that emptied it, so no barrier ends the round.
    for (int done = 0; done < RUN_LENGTH; done += STEPS) {
        int steps = min(RUN_LENGTH - done, STEPS);
        INNER = done + place;
        EACH_STAGED_LINE {
            locate_outer(first + line);
            staged[line][place] = term();
        }
        shared_barrier();
        for (int i = 0; i < steps && IN_GROUP < lines; i++) {
            VALUE before = total;
            total = FOLD(before, staged[IN_GROUP][i]);
            staged[IN_GROUP][i] = EXCLUSIVE == 1 ? before : total;
        }
        shared_barrier();
        EACH_STAGED_LINE {
            locate_outer(first + line);
            finish(staged[line][place]);
        }
    }
}
