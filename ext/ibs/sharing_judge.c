#include "sharing_judge.h"

#define SLIGHT 20

/* All that one thread did to the line. */
struct ibs_user {
	const struct ibs_use *uses;
	size_t nr_uses;
	uint32_t cpu;
	uint64_t touched, written;
	struct ibs_period active, writing;
};

static int by_thread(const void *left, const void *right)
{
	const struct ibs_use *a = left, *b = right;

	return OP_COMPARE(a->thread, b->thread);
}

static void add_use(struct ibs_user *user, const struct ibs_use *use)
{
	user->nr_uses++;
	user->touched |= use->bytes;
	ibs_period_widen(&user->active, use->period);
	if (user->cpu != use->cpu)
		user->cpu = IBS_ANY_CPU;
	if (use->writes) {
		user->written |= use->bytes;
		ibs_period_widen(&user->writing, use->period);
	}
}

static int find_users(struct ibs_judge *judge)
{
	judge->users.count = 0;
	op_vec_sort(&judge->uses, by_thread);
	op_vec_each(use, &judge->uses) {
		const struct ibs_user fresh = {
			.uses = use, .cpu = use->cpu, .active = IBS_NEVER, .writing = IBS_NEVER
		};

		if ((use == judge->uses.at || use[-1].thread != use->thread) &&
		    op_vec_push(&judge->users, fresh) < 0)
			return -ENOMEM;
		add_use(&judge->users.at[judge->users.count - 1], use);
	}
	return 0;
}

static bool disturbs(const struct ibs_user *writer, const struct ibs_user *other)
{
	return writer != other && writer->writing.first < other->active.last &&
	       other->active.first < writer->writing.last &&
	       (writer->cpu != other->cpu || writer->cpu == IBS_ANY_CPU);
}

int ibs_judge_has_rivals(struct ibs_judge *judge)
{
	if (find_users(judge) < 0)
		return -ENOMEM;
	op_vec_each(writer, &judge->users) {
		if (!writer->written)
			continue;
		op_vec_each(other, &judge->users)
			if (disturbs(writer, other))
				return true;
	}
	return false;
}

struct split {
	uint64_t inside, outside;
};

/* The samples of a user that touch any of @bytes, and those that touch none. */
static struct split split_samples(const struct ibs_user *user, uint64_t bytes, bool writes_only)
{
	struct split split = { 0 };

	for (const struct ibs_use *use = user->uses; use < user->uses + user->nr_uses; use++)
		if (use->writes || !writes_only)
			*(use->bytes & bytes ? &split.inside : &split.outside) += use->samples;
	return split;
}

int ibs_judge_verdict(struct ibs_judge *judge)
{
	uint64_t truly = 0, falsely = 0;

	if (find_users(judge) < 0)
		return -ENOMEM;
	op_vec_each(writer, &judge->users) {
		op_vec_each(other, &judge->users) {
			if (!disturbs(writer, other))
				continue;

			const struct split writes = split_samples(writer, other->touched, true);
			const struct split touches = split_samples(other, writer->written, false);

			/* A miss takes both a write and a touch, so the rarer sets the pace. */
			truly += OP_MIN(writes.inside, touches.inside);
			falsely += OP_MIN(writes.outside, touches.outside);
		}
	}

	const uint64_t slight = (truly + falsely) / SLIGHT;

	return (falsely > slight ? IBS_FALSE_SHARING : 0) | (truly > slight ? IBS_TRUE_SHARING : 0);
}

void ibs_judge_free(struct ibs_judge *judge)
{
	op_vec_free(&judge->uses);
	op_vec_free(&judge->users);
}
