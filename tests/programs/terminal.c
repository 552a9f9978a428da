/* terminal foreground|background COMMAND...: runs the command on a new terminal, as a shell with job control would. It
 * types its own input there, copies what the terminal shows to its output, and returns the command's status, or 99 if
 * the command was stopped. A background job is brought forward once it has shown "forward". */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STOPPED = 99, BROKEN = 98 };

static void require(int condition)
{
    if (!condition)
        exit(BROKEN);
}

static pid_t start(char **command, int terminal, int in_front)
{
    pid_t job = fork();
    if (job != 0)
        return job;
    require(setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    require(!in_front || tcsetpgrp(terminal, getpid()) == 0);
    signal(SIGTTOU, SIG_DFL);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(terminal, fd);
    execv(command[0], command);
    exit(BROKEN);
}

int main(int argc, char **argv)
{
    static char typed[256], shown[1 << 16];
    size_t len = 0;
    int screen = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), status = 0, ended = 0;
    require(argc > 2 && unlockpt(screen) == 0 && setsid() > 0);
    int terminal = open(ptsname(screen), O_RDWR | O_CLOEXEC);
    require(terminal >= 0 && write(screen, typed, fread(typed, 1, sizeof typed, stdin)) >= 0);
    signal(SIGTTOU, SIG_IGN);
    pid_t job = start(argv + 2, terminal, strcmp(argv[1], "foreground") == 0);

    for (;;) {
        if (poll(&(struct pollfd){.fd = screen, .events = POLLIN}, 1, 50) == 1) {
            ssize_t more = read(screen, shown + len, sizeof shown - 1 - len);
            require(more > 0 && write(STDOUT_FILENO, shown + len, more) == more);
            len += more;
            if (strstr(shown, "forward"))
                tcsetpgrp(terminal, job);
        } else if (ended) {
            return WIFSTOPPED(status) ? STOPPED : WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        } else {
            ended = waitpid(job, &status, WNOHANG | WUNTRACED) == job;
        }
    }
}
