// Preloaded, it shifts the wall clock by $WALL_CLOCK_OFFSET_MS and leaves the other clocks alone.
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    const char *offset = getenv("WALL_CLOCK_OFFSET_MS");
    if (result == 0 && clock == CLOCK_REALTIME && offset) {
        long long nanos = time->tv_sec * 1000000000LL + time->tv_nsec + atoll(offset) * 1000000LL;
        time->tv_sec = nanos / 1000000000;
        time->tv_nsec = nanos % 1000000000;
    }
    return result;
}
