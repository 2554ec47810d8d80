#include "daemon/ring_size.h"

#define TRACKING_RING ((size_t)128 << 10)
#define KERNEL_CODE_RING ((size_t)32 << 10)
#define PLAIN_RING ((size_t)256 << 10)
#define BUSY_RING ((size_t)2 << 20)
#define BUSY_FACTOR 4
#define LARGEST_RING ((size_t)1 << 30)
#define DEFAULT_RING_SAMPLES 1024
#define FEWEST_COPIES 30
#define MOST_COPIES 250
#define SHORTEST_COPY (8U << 10)
#define GUESSED_RATE 1000

static size_t usual_sample_size(const struct perf_event_attr *attr)
{
	size_t words = 1 + (size_t)__builtin_popcountll(attr->sample_type);

	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		words += 32;
	if (attr->sample_type & PERF_SAMPLE_RAW)
		words += 8;
	if (attr->sample_type & PERF_SAMPLE_STACK_USER)
		words += attr->sample_stack_user / sizeof(uint64_t);
	return words * sizeof(uint64_t);
}

/* Stack copies are large, so a ring of them holds only about a sixteenth of a second. */
static size_t default_samples(const struct perf_event_attr *attr)
{
	uint64_t rate = attr->freq ? attr->sample_freq : GUESSED_RATE;

	if (!(attr->sample_type & PERF_SAMPLE_STACK_USER))
		return DEFAULT_RING_SAMPLES;
	if (!attr->freq && opd_is_clock(attr) && attr->sample_period)
		rate = OP_SEC / attr->sample_period;
	return OP_MIN(OP_MAX(rate / 17, FEWEST_COPIES / 2), MOST_COPIES);
}

static size_t usual_ring_size(const struct opd_stream *stream, unsigned int samples)
{
	size_t wanted =
		usual_sample_size(&stream->attr) * (samples ?: default_samples(&stream->attr));
	size_t size = (size_t)getpagesize();

	if (stream->tracks_tasks)
		wanted = OP_MAX(samples ? wanted : 0, TRACKING_RING);
	else if (stream->tracks_kernel)
		wanted = KERNEL_CODE_RING;
	else if (!samples)
		wanted = OP_MAX(wanted, PLAIN_RING);
	while (size < OP_MIN(wanted, LARGEST_RING))
		size *= 2;
	return size;
}

size_t opd_ring_size(const struct opd_stream *stream, unsigned int samples)
{
	const size_t usual = usual_ring_size(stream, samples);

	return stream->is_busy && !samples ? OP_MAX(usual * BUSY_FACTOR, BUSY_RING) : usual;
}

/* The default for stack copies has room to spare. */
size_t opd_least_ring_size(const struct opd_stream *stream, unsigned int samples)
{
	const size_t usual = usual_ring_size(stream, samples),
		     copy = stream->attr.sample_stack_user;

	if (samples || !copy)
		return usual;
	return OP_MIN(usual, OP_MAX(usual / 2, FEWEST_COPIES * copy));
}

/* Room that a stream only wished for is the first to go, and then that of the largest ring. */
static size_t urge_to_shrink(const struct opd_tap *tap, unsigned int samples)
{
	const bool has_spare =
		tap->stream.is_busy && tap->ring_size > usual_ring_size(&tap->stream, samples);

	return tap->ring_size + (has_spare ? LARGEST_RING : 0);
}

struct opd_tap *opd_shrink_a_ring(const struct opd_taps *taps, unsigned int samples)
{
	struct opd_tap *largest = NULL;

	op_vec_each(tap, taps)
		if (!(*tap)->enabled &&
		    (!largest || urge_to_shrink(*tap, samples) >= urge_to_shrink(largest, samples)))
			largest = *tap;
	if (!largest || largest->ring_size <= (size_t)getpagesize())
		return NULL;
	largest->ring_size /= 2;

	/* A stack that is cut short is better than a sample that is lost. */
	__u32 *copy = &largest->stream.attr.sample_stack_user;

	if (largest->stream.may_shorten_copies && *copy > SHORTEST_COPY &&
	    largest->ring_size / *copy < FEWEST_COPIES)
		*copy = (*copy + 8) / 2 & ~7U;
	return largest;
}
