/* What /proc tells about processes. */
#include "files_check.h"
#include <dirent.h>
#include <pthread.h>
#include <sys/mman.h>

static char path[64], text[1 << 16];

#define PATH(...) (snprintf(path, sizeof path, __VA_ARGS__), path)

/* Reads a file into `text` in small pieces, and gives its length. */
static size_t load(const char *name) {
    size_t len = 0;
    int fd = open(name, O_RDONLY);
    for (ssize_t more; len < sizeof text - 100 && (more = read(fd, text + len, 99)) > 0;) len += more;
    text[len] = 0;
    CHECK(close(fd) == 0);
    return len;
}

static const char *target(const char *link) {
    ssize_t len = readlink(link, text, sizeof text - 1);
    text[len < 0 ? 0 : len] = 0;
    return text;
}

static void *count_threads(void *count) {
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *entry; threads && (entry = readdir(threads));)
        *(int *)count += atoi(entry->d_name) == getpid() || atoi(entry->d_name) == gettid();
    CHECK(load("/proc/thread-self/stat") && atoi(text) == gettid());
    CHECK(load("/proc/self/status") && strstr(text, "\nThreads:\t2\n") && strstr(text, "\nVmRSS:"));
    return NULL;
}

int main(int, char **argv) {
    char *program = realpath(argv[0], NULL);
    CHECK(atoi(target("/proc/self")) == getpid() && !strcmp(target("/proc/self/exe"), program));
    CHECK(load("/proc/self/cmdline") == strlen(argv[0]) + 1 && !strcmp(text, argv[0]));
    CHECK(load("/proc/self/maps") && strstr(text, program) && strstr(text, "[stack]"));
    const char *scratch = enter_scratch();
    CHECK(!strcmp(target("/proc/self/cwd"), scratch));

    pthread_attr_t attributes;
    char *stack = NULL;
    size_t size = 0;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0 && pthread_attr_getstack(&attributes, (void **)&stack, &size) == 0);
    CHECK(stack < (char *)&size && (char *)&size < stack + size && size >= 1 << 20);

    pthread_t thread;
    int threads = 0;
    CHECK(pthread_create(&thread, NULL, count_threads, &threads) == 0 && pthread_join(thread, NULL) == 0 && threads == 2);

    /* As UCX does: open a peer's segment that has no name. */
    int segment = memfd_create("segment", 0);
    CHECK(writes(segment, "shared") && !strcmp(target(PATH("/dev/fd/%d", segment)), "/memfd:segment (deleted)"));
    pid_t child = CHILD({
        int pid, parent, fields = 0;
        CHECK(close(segment) == 0 && reads(open(PATH("/proc/%d/fd/%d", getppid(), segment), O_RDWR), "shared"));
        CHECK(load("/proc/self/stat") && sscanf(text, "%d (%*[^)]) R %d", &pid, &parent) == 2);
        for (char *space = text; space; space = strchr(space + 1, ' ')) fields++;
        CHECK(pid == getpid() && parent == getppid() && fields == 52);
    });
    CHECK(succeeded(child));
    FAILS(open(PATH("/proc/%d/stat", child), O_RDONLY), ENOENT);
    FAILS(open("/proc/self/fd/999", O_RDONLY), ENOENT);
    return finish();
}
