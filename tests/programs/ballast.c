// A program that is nearly all read-only data, of which it reads the two ends.
static const char ballast[32 << 20] = {1};

int main(int argc, char **argv) { return argv[0] && ballast[argc - 1] + ballast[sizeof ballast - argc] != 1; }
