// Computes an expression at every position: arithmetic, copies, padding, gathers and scatters.
// An item is one element, or four that are neighbours in the result. A group goes through TURNS
// times as many items as it has invocations.

void main()
{
    int first = (start() - IN_GROUP) * TURNS + IN_GROUP;
    for (int turn = 0; turn < TURNS; turn++) {
        int item = first + turn * GROUP_SIZE;
        if (item >= ITEMS)
            return;
        locate_outer(item);
        finish();
    }
}
