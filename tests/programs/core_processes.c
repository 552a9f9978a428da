/* Starting programs and waiting for them. It writes to its working directory. */
#include "core_check.h"

#include <spawn.h>
#include <sys/auxv.h>

static char *self;

static void write_program(const char *name, const void *bytes, size_t len) {
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0755);
    CHECK(fd >= 0 && write(fd, bytes, len) == (ssize_t)len && close(fd) == 0);
}

static void ignore(int number, siginfo_t *info, void *context) { (void)number, (void)info, (void)context; }

/* What the program does when it has run itself. */
static int as_new_program(char **arguments) {
    struct sigaction action;
    CHECK(getpid() == atoi(arguments[1]) && gettid() == getpid() && !strcmp(arguments[2], "") && !arguments[3]);
    CHECK(!strcmp(environ[0], "ONLY=this") && !environ[1] && !strcmp((char *)getauxval(AT_EXECFN), arguments[0]));
    CHECK(sigaction(SIGUSR1, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
    CHECK(sigaction(SIGUSR2, NULL, &action) == 0 && action.sa_handler == SIG_IGN);
    CHECK(fcntl(20, F_GETFD) == 0 && fcntl(21, F_GETFD) == -1);
    return 7;
}

static void *run_self(void *unused) {
    char pid[16];
    sprintf(pid, "%d", getpid());
    handle(SIGUSR1, ignore, 0);
    signal(SIGUSR2, SIG_IGN);
    CHECK(dup2(1, 20) == 20 && dup3(1, 21, O_CLOEXEC) == 21);
    execle(self, self, pid, "", NULL, (char *[]){"ONLY=this", NULL});
    CHECK(0);
    return unused;
}

static void exec_replaces_the_whole_process(void) {
    pthread_t thread;
    CHECK(IN_CHILD(run_self(NULL)) == 7 << 8);
    CHECK(IN_CHILD(pthread_create(&thread, NULL, run_self, NULL); for (;;) pause()) == 7 << 8);
}

static void a_failed_exec_leaves_the_caller_as_it_was(void) {
    static char huge[200 << 10], header[200];
    char *none[] = {"name", NULL};
    int fd = open(self, O_RDONLY);
    CHECK(read(fd, header, sizeof header) == sizeof header && close(fd) == 0);
    write_program("truncated", header, sizeof header);
    write_program("text", "echo\n", 5);
    write_program("orphaned", "#!/no/such/shell\n", 17);
    write_program("endless", "#!./endless\n", 12);
    CHECK(execv("truncated", none) == -1 && (errno == ENOEXEC || !on_qk()));
    FAILS(execv("text", none), ENOEXEC);
    FAILS(execv("orphaned", none), ENOENT);
    FAILS(execv("endless", none), ELOOP);
    FAILS(execv("absent", none), ENOENT);
    FAILS(execv(".", none), EACCES);
    memset(huge, 'x', sizeof huge - 1);
    FAILS(execv(self, ((char *[]){huge, NULL})), E2BIG);
}

static void shells_and_scripts_work(void) {
    const char script[] = "#! /bin/sh -e\necho \"$0 $# $1\" | tr a-z A-Z\nfalse\n";
    char line[64];
    write_program("script", script, sizeof script - 1);
    FILE *output = popen("./script 'two words'", "r");
    CHECK(output && fgets(line, sizeof line, output) && !strcmp(line, "./SCRIPT 1 TWO WORDS\n"));
    CHECK(pclose(output) == 1 << 8);
    CHECK(system("exit 3") == 3 << 8);
    pid_t child;
    CHECK(posix_spawn(&child, "absent", NULL, NULL, (char *[]){"absent", NULL}, environ) == ENOENT);
    static volatile int borrowed;
    if ((child = vfork()) == 0) borrowed = 1, _exit(0);
    CHECK(borrowed && status_of(child) == 0);
}

static void parents_hear_of_their_children(void) {
    int status;
    siginfo_t info;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    FAILS(wait(NULL), ECHILD);
    CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0);
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        while (getppid() == parent) pause();
    CHECK(waitpid(child, &status, WNOHANG) == 0 && setpgid(child, 0) == 0 && getpgid(child) == child);
    CHECK(kill(child, SIGSTOP) == 0 && waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    CHECK(sigwaitinfo(&set, &info) == SIGCHLD && info.si_pid == child && info.si_code == CLD_STOPPED);
    CHECK(kill(child, SIGCONT) == 0 && waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    CHECK(kill(-child, SIGTERM) == 0 && waitid(P_PGID, child, &info, WEXITED | WNOWAIT) == 0);
    CHECK(info.si_pid == child && info.si_code == CLD_KILLED && info.si_status == SIGTERM);
    CHECK(killed_by(status_of(child), SIGTERM));
    FAILS(kill(child, 0), ESRCH);
    CHECK(IN_CHILD(signal(SIGCHLD, SIG_IGN); if (fork() == 0) _exit(0); FAILS(wait(NULL), ECHILD)) == 0);
}

static void on_qk_processes_are_bounded_and_end_with_the_rank(void) {
    volatile int count = 0;
    for (pid_t child; (child = vfork()) != -1; count++)
        if (child == 0) _exit(0);
    CHECK(errno == EAGAIN && count > 100);
    while (wait(NULL) > 0) count--;
    CHECK(count == 0);
    if (fork() == 0)
        for (setsid();;) {}
}

int main(int count, char **arguments) {
    if (count > 1) return as_new_program(arguments);
    self = arguments[0];
    exec_replaces_the_whole_process();
    a_failed_exec_leaves_the_caller_as_it_was();
    shells_and_scripts_work();
    parents_hear_of_their_children();
    if (on_qk()) on_qk_processes_are_bounded_and_end_with_the_rank();
    puts("ok");
}
