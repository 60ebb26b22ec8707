/* Locks on single bytes of a file. They belong to the open file and not to the process, so they hold whatever
 * else the program opens and closes, and the system drops them when their holder dies. */
#ifndef FASTRL_LOCKS_H
#define FASTRL_LOCKS_H

#include <fcntl.h>
#include <stdint.h>

#if defined(__APPLE__) && !defined(F_OFD_SETLK) /* older than its headers */
#define F_OFD_SETLK 90
#define F_OFD_GETLK 92
#endif

/* Never waits. `kind` is F_RDLCK, F_WRLCK or F_UNLCK. Returns 0, or -1 with errno. */
static inline int lock_byte(int file, int64_t byte, int kind) {
    struct flock lock = {.l_type = (short)kind, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(file, F_OFD_SETLK, &lock);
}

/* The kind of lock that another open file has on the byte. In doubt, F_WRLCK. */
static inline int lock_on_byte(int file, int64_t byte) {
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(file, F_OFD_GETLK, &lock) ? F_WRLCK : lock.l_type;
}

#endif
