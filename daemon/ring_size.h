/*
 * How large the kernel's rings are to be, and which gives way when locked memory is short.
 * @samples is how many the user wants a ring to hold, or 0 to let us choose.
 */
#ifndef DAEMON_RING_SIZE_H
#define DAEMON_RING_SIZE_H

#include "daemon/tap.h"

size_t opd_ring_size(const struct opd_stream *stream, unsigned int samples);
/* Below this the user is told. */
size_t opd_least_ring_size(const struct opd_stream *stream, unsigned int samples);

/* Halves the size of a tap that is not yet in use, and gives it. NULL if none can be smaller. */
struct opd_tap *opd_shrink_a_ring(const struct opd_taps *taps, unsigned int samples);

#endif
