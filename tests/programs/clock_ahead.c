/* A library that puts time() ahead by as many seconds as the file that CLOCK_AHEAD names has bytes. */
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

time_t time(time_t *result)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    const char *path = getenv("CLOCK_AHEAD");
    struct stat file;
    if (path && stat(path, &file) == 0)
        now.tv_sec += file.st_size;
    if (result)
        *result = now.tv_sec;
    return now.tv_sec;
}
