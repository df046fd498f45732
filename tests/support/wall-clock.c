// Preloaded, it shifts the wall clock by $WALL_CLOCK_OFFSET_MS and leaves the other clocks alone.
// If $WALL_CLOCK_STEP_FILE is set, the shift applies only while that file exists.
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    const char *offset = getenv("WALL_CLOCK_OFFSET_MS");
    const char *step_file = getenv("WALL_CLOCK_STEP_FILE");
    if (result == 0 && clock == CLOCK_REALTIME && offset && (!step_file || access(step_file, F_OK) == 0)) {
        long long nanos = time->tv_sec * 1000000000LL + time->tv_nsec + atoll(offset) * 1000000LL;
        time->tv_sec = nanos / 1000000000;
        time->tv_nsec = nanos % 1000000000;
    }
    return result;
}
