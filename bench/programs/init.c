// The first process of the Linux guest: runs /program if there is one, and turns the machine off.
#include <sys/reboot.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

int main(void) {
    if (access("/program", X_OK) == 0) {
        if (fork() == 0) return execl("/program", "program", NULL);
        wait(NULL);
        tcdrain(STDOUT_FILENO);
    }
    return reboot(RB_POWER_OFF);
}
