/* A rank that does what its arguments say, for the tests of yod itself. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int rank;

static _Noreturn void wait_for_ever(void)
{
    for (;;)
        pause();
}

static void ready(void)
{
    printf("ready %d\n", getpid());
    fflush(stdout);
}

/* Prints the rank, its node, and the cores that it may run on. */
static void place(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0)
        exit(EXIT_FAILURE);
    printf("%d %s", rank, getenv("YOD_NID"));
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores))
            printf(" %d", core);
    printf("\n");
}

/* Writes lines of one letter to both streams, each line in several pieces, and a last one with no newline. */
static void lines(int count)
{
    char piece[100];
    memset(piece, 'a' + rank, sizeof piece);
    for (int line = 0; line < count; line++)
        for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
            if (write(fd, piece, sizeof piece) < 0 || write(fd, piece, sizeof piece) < 0 || write(fd, "\n", 1) < 0)
                exit(EXIT_FAILURE);
    printf("last");
}

static void note_signal(int signal)
{
    char text[] = {'g', 'o', 't', ' ', '0' + signal / 10, '0' + signal % 10, '\n'};
    if (write(STDOUT_FILENO, text, sizeof text) < 0)
        _exit(EXIT_FAILURE);
}

static _Noreturn void catch_signals(void)
{
    const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        signal(signals[i], note_signal);
    ready();
    wait_for_ever();
}

/* Leaves a grandchild in a session of its own and a locked directory in TMPDIR, and prints the ids and the directory. */
static void litter(void)
{
    int started[2];
    char byte, name[16];
    snprintf(name, sizeof name, "%d", rank);
    if (chdir(getenv("TMPDIR")) != 0 || mkdir(name, 0700) != 0 || chdir(name) != 0 || !fopen("file", "w") || chmod(".", 0) != 0)
        exit(EXIT_FAILURE);
    if (pipe(started) != 0)
        exit(EXIT_FAILURE);
    if (fork() == 0) {
        if (setsid() < 0 || fork() != 0)
            _exit(EXIT_SUCCESS);
        ready();
        close(started[1]);
        wait_for_ever();
    }
    close(started[1]);
    if (read(started[0], &byte, 1) != 0)
        exit(EXIT_FAILURE);
    printf("directory %s\ndirectory %s\n", getenv("TMPDIR"), getenv("PMIX_SERVER_TMPDIR"));
    ready();
}

/* Copies its input to its output, in pieces of odd sizes and with pauses. */
static void dawdle(void)
{
    static char piece[50000];
    ssize_t len;
    for (size_t turn = 1; (len = read(STDIN_FILENO, piece, 1 + turn * 7919 % sizeof piece)) > 0; turn++) {
        if (fwrite(piece, 1, len, stdout) != (size_t)len)
            exit(EXIT_FAILURE);
        usleep(1000);
    }
}

/* Uses about `depth` KiB of stack. */
__attribute__((noinline)) int descend(int depth)
{
    volatile char frame[1024];
    frame[0] = 1;
    return depth == 0 ? 0 : descend(depth - 1) & frame[0];
}

/* Rank 1 fails, while the others would wait for ever. */
static int fail(const char *how)
{
    if (rank != 1)
        wait_for_ever();
    fputs("last words", stderr);
    if (strcmp(how, "denied") == 0) {
        void *volatile block = malloc((size_t)64 << 30);
        syscall(SYS_acct, "");
        return block ? EXIT_SUCCESS : 4;
    }
    return 3;
}

int main(int argc, char **argv)
{
    const char *action = argc > 1 ? argv[1] : "", *detail = argc > 2 ? argv[2] : "";
    rank = atoi(getenv("PMI_RANK"));

    if (strcmp(action, "place") == 0) {
        place();
    } else if (strcmp(action, "getenv") == 0) {
        for (int i = 2; i < argc; i++)
            printf("%s%c", getenv(argv[i]) ? getenv(argv[i]) : "unset", i + 1 < argc ? ' ' : '\n');
    } else if (strcmp(action, "lines") == 0) {
        lines(atoi(detail));
    } else if (strcmp(action, "dawdle") == 0) {
        dawdle();
    } else if (strcmp(action, "terminal") == 0) {
        printf("terminal %d\n", isatty(STDOUT_FILENO));
    } else if (strcmp(action, "descend") == 0) {
        return descend(atoi(detail));
    } else if (strcmp(action, "catch") == 0) {
        catch_signals();
    } else if (strcmp(action, "wait") == 0) {
        ready();
        wait_for_ever();
    } else if (strcmp(action, "litter") == 0) {
        litter();
        if (strcmp(detail, "wait") == 0)
            wait_for_ever();
    } else if (strcmp(action, "fail") == 0) {
        return fail(detail);
    } else {
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
