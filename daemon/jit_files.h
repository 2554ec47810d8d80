/* Finding a process's map and dumps. It is done on the loop's thread, before they can vanish. */
#ifndef DAEMON_JIT_FILES_H
#define DAEMON_JIT_FILES_H

#include "daemon/jit.h"

/* Learns its /tmp, inner pid and user from /proc. What was known stays if it has gone. */
void opd_jit_find_home(struct opd_jit *jit);
void opd_jit_leave_home(struct opd_jit *jit);

/* These add to jit->found. */
void opd_jit_find_map(struct opd_jit *jit);
void opd_jit_find_dump(struct opd_jit *jit, const struct opd_mmap *mmap);

bool opd_jit_is_dump(const char *path);
void opd_jit_close_file(struct opd_jit *jit, struct opd_jit_file **file);

/* Whether @fd was last written after its process ended, at @ended. */
bool opd_jit_is_too_new(uint64_t ended, int fd);

#endif
