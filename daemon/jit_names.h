/* The store's thread's part in naming generated code. */
#ifndef DAEMON_JIT_NAMES_H
#define DAEMON_JIT_NAMES_H

#include "daemon/parcel.h"

/*
 * Puts real images in the place of the parcel's stand-ins, and adds their names. It also names what
 * earlier parcels had to leave unnamed. For want of memory, code stays unnamed.
 */
void opd_jit_name_parcel(struct opd_parcel *parcel, const struct op_log *log);

#endif
