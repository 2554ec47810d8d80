/* What a process was doing while its GPU was idle. */
#ifndef EXT_GPU_VIEW_GAPS_H
#define EXT_GPU_VIEW_GAPS_H

#include <opscope/ext.h>

/* The calls or the ranges of one name, within a gap. */
struct gpu_cover {
	const char *name;  /* NULL for none */
	uint64_t time;	   /* of the gap that they cover */
	uint64_t shortest; /* of their whole lengths */
};

struct gpu_gap {
	uint64_t start, end;
	uint64_t pid, device;
	/* The work that ended it, and the thread that launched that; 0 if unknown. */
	const char *next;
	uint64_t tid;

	/* The rest is zero until it is explained. */
	struct gpu_cover call, marker;
	uint64_t samples, leading_samples;
	uint64_t site;	    /* of the leading function */
	bool is_of_process; /* the samples are of all threads, as the launching one hardly ran */
};

static inline uint64_t gpu_gap_length(const struct gpu_gap *gap)
{
	return gap->end - gap->start;
}

static inline bool gpu_covers_most(const struct gpu_cover *cover, const struct gpu_gap *gap)
{
	return cover->name && cover->time >= gpu_gap_length(gap) - cover->time;
}

/* Reads the calls, the markers and the trail, once each. Gaps without length are passed over. */
int gpu_gaps_explain(struct opd_report *report, struct gpu_gap *gaps, size_t count,
		     struct op_error *err);

#endif
