// Preloaded, it copies each file as it is synced to $SYNCED_FOLDER. That is all a power cut is sure to leave.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int fsync(int descriptor) {
    char link[64], path[4096] = "", copy[8192], bytes[65536];
    struct stat file;
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode) || readlink(link, path, sizeof path - 1) < 0) {
        return 0;
    }
    snprintf(copy, sizeof copy, "%s%s", getenv("SYNCED_FOLDER"), strrchr(path, '/'));
    int out = open(copy, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ssize_t length;
    for (off_t at = 0; (length = pread(descriptor, bytes, sizeof bytes, at)) > 0; at += length) {
        if (write(out, bytes, length) != length) {
            abort();
        }
    }
    return close(out);
}

int fdatasync(int descriptor) {
    return fsync(descriptor);
}
