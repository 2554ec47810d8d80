#include "daemon/fetcher.h"

/* Every sample that needs a new rule waits meanwhile. */
#define TIMEOUT_MS 4000

static void fetch(struct opd_fetcher *fetcher, struct opd_fetch *question)
{
	struct opd_binary binary = { .kind = opd_image_kind(question->image),
				     .path = question->image->path,
				     .fd = -1 };
	struct opd_stamp stamp;
	struct op_error err;
	int rc = 0;

	if (binary.kind == OPDB_IMAGE_FILE &&
	    (binary.fd = opd_file_open(&question->file, &stamp)) < 0)
		rc = op_fail_errno(&err, "cannot open it");
	question->reply_start = fetcher->replies.size;
	if (rc < 0 ||
	    opd_file_rules(&fetcher->namer, &binary, fetcher->offsets.at + question->first,
			   question->count, &fetcher->replies, &err) < 0)
		op_debug(&fetcher->log, OP_TOPIC_ARCS, "no unwind rules for %s: %s", binary.path,
			 err.text);
	question->reply_size = fetcher->replies.size - question->reply_start;
	op_close(&binary.fd);
}

static void work(struct opd_worker *worker)
{
	struct opd_fetcher *fetcher = op_container_of(worker, struct opd_fetcher, worker);

	op_buf_clear(&fetcher->replies);
	op_buf_extend(&fetcher->replies, 0);
	op_vec_each(question, &fetcher->fetches)
		fetch(fetcher, question);
}

static void end_round(struct opd_fetcher *fetcher)
{
	op_vec_each(question, &fetcher->fetches)
		opd_image_unpin(question->image);
	fetcher->fetches.count = fetcher->offsets.count = 0;
}

static void done(struct opd_worker *worker)
{
	struct opd_fetcher *fetcher = op_container_of(worker, struct opd_fetcher, worker);

	opd_rules_trim(fetcher->rules);
	op_vec_each(question, &fetcher->fetches)
		opd_rules_learn(fetcher->rules, question->image,
				fetcher->offsets.at[question->first],
				op_cursor_over(fetcher->replies.bytes + question->reply_start,
					       question->reply_size));
	end_round(fetcher);
	fetcher->fetched(fetcher);
}

int opd_fetcher_open(struct opd_fetcher *fetcher, struct opd_loop *loop, const struct op_log *log,
		     struct op_error *err)
{
	fetcher->log = *log;
	fetcher->log.reply = NULL;
	opd_file_namer_init(&fetcher->namer, &fetcher->log);
	fetcher->namer.product = "unwind rules";
	fetcher->namer.timeout_ms = TIMEOUT_MS;
	fetcher->worker = (struct opd_worker){ .work = work, .done = done };
	return opd_worker_open(&fetcher->worker, loop, err);
}

void opd_fetcher_close(struct opd_fetcher *fetcher)
{
	opd_worker_close(&fetcher->worker);
	end_round(fetcher);
	opd_file_namer_free(&fetcher->namer);
	op_vec_free(&fetcher->wanted);
	op_vec_free(&fetcher->fetches);
	op_vec_free(&fetcher->offsets);
	op_buf_free(&fetcher->replies);
}

static int compare_places(const void *left, const void *right)
{
	const struct opd_place *a = left, *b = right;

	return OP_COMPARE(a->image->serial, b->image->serial) ?: OP_COMPARE(a->offset, b->offset);
}

int opd_fetcher_start(struct opd_fetcher *fetcher)
{
	const size_t count = fetcher->wanted.count;
	struct opd_fetch *question = NULL;

	if (op_vec_reserve(&fetcher->fetches, count) < 0 ||
	    op_vec_reserve(&fetcher->offsets, count) < 0)
		return -ENOMEM;
	op_vec_sort(&fetcher->wanted, compare_places);
	op_vec_each(place, &fetcher->wanted) {
		if (!question || question->image != place->image) {
			question = &fetcher->fetches.at[fetcher->fetches.count++];
			question->image = opd_image_pin(place->image);
			question->file = place->image->file;
			question->first = fetcher->offsets.count;
			question->count = 0;
		} else if (place[-1].offset == place->offset) {
			continue;
		}
		fetcher->offsets.at[fetcher->offsets.count++] = place->offset;
		question->count++;
	}
	fetcher->wanted.count = 0;
	opd_worker_start(&fetcher->worker);
	return 0;
}
