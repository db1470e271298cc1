// A shared library with a constant.
static const int table[5] = {1, 2, 3, 5, 8};

int look_up(int index) { return table[index]; }
