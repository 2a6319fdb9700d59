// Computes an expression at every position: arithmetic, copies, padding, gathers and scatters.
// An item is one element, or four that are neighbours in the result.

void compute()
{
    FOR_EACH_ITEM(item) {
        locate_outer(item);
        finish();
    }
}
