/*
 * An agent's ring, through the collector's end of it, into the gpu or the mem feature.
 *
 * In the terms of buf.h, an input is a uint that picks the setup, a uint for where the ring begins,
 * and then steps: each a uint from enum step, and what that step takes.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/agents.h"
#include "daemon/pipeline.h"
#include "ext/builtin.h"
#include "tests/fuzz/fuzz.h"

#define AREA_SIZE (OPA_CONTROL_SIZE + OPA_MIN_RING)
#define FLOOD_RECORDS 520
#define MAX_FLOODS 2
#define FLOOD_RARITY 64

enum step {
	WRITE,	  /* uint type, uint size, the body */
	SCRIBBLE, /* int distance from the head, uint size, the bytes */
	SPOIL,	  /* uint place in struct opa_control, uint size, the bytes */
	CLAIM,	  /* int to add to the head */
	DRAIN,
	SYNC,
	REATTACH,
	HANG_UP,
	FLOOD, /* so many texts that a generation of keys is forgotten */
};

static const struct setup {
	struct opa_hello hello;
	const char *args;
} setups[] = {
	{ { OPA_MAGIC, OPA_VERSION, "gpu" }, "" },
	{ { OPA_MAGIC, OPA_VERSION, "mem" }, "heap" },
	{ { OPA_MAGIC, OPA_VERSION, "mem" }, "heap,exact" },
};

struct bench {
	struct opd_loop loop;
	struct opd_pipeline pipeline;
	struct opd_agents agents;
	struct opd_feature *feature;
	struct opa_control *control;
	int socket;
	unsigned int floods_left;
};

static void do_nothing(struct opd_agents *agents)
{
	(void)agents;
}

static void turn(struct opd_loop *loop)
{
	struct epoll_event event;

	fuzz_assert(epoll_wait(loop->fd, &event, 1, 0) == 1);

	struct opd_watch *watch = event.data.ptr;

	watch->ready(watch, event.events);
}

static void connect_agent(struct bench *bench, struct opa_hello hello, uint64_t head)
{
	OP_AUTO_FD int memory = memfd_create("ring", MFD_ALLOW_SEALING);
	struct sockaddr_un address;
	socklen_t size = sizeof(address);
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} rights = { { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	const struct msghdr message = { .msg_iov = &(struct iovec){ &hello, sizeof(hello) },
					.msg_iovlen = 1,
					.msg_control = &rights,
					.msg_controllen = sizeof(rights) };

	fuzz_assert(ftruncate(memory, AREA_SIZE) == 0 &&
		    fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
	bench->control = mmap(NULL, AREA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	fuzz_assert(bench->control != MAP_FAILED);
	bench->control->head = head & ~(uint64_t)7;
	memcpy(rights.room + CMSG_LEN(0), &memory, sizeof(memory));
	bench->socket = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	fuzz_assert(getsockname(bench->agents.listener.fd, (struct sockaddr *)&address, &size) ==
			    0 &&
		    connect(bench->socket, (struct sockaddr *)&address, size) == 0 &&
		    sendmsg(bench->socket, &message, 0) > 0);
	turn(&bench->loop);
	turn(&bench->loop);
	fuzz_assert(bench->control->round);
}

static void put(struct opa_control *control, uint64_t position, const void *bytes, size_t size)
{
	char *ring = (char *)control + OPA_CONTROL_SIZE;

	for (size_t i = 0; i < size; i++)
		ring[(position + i) % OPA_MIN_RING] = ((const char *)bytes)[i];
}

/* Gives the position of its body. */
static uint64_t add_record(struct opa_control *control, uint8_t type, size_t size)
{
	const uint64_t words = 1 + (size + 7) / 8;
	const uint64_t header = opa_stamp(control->head) | words << 32 | (uint64_t)type << 48 |
				(uint64_t)control->round << 56;

	put(control, control->head, &header, sizeof(header));
	control->head += 8 * words;
	return control->head - 8 * (words - 1);
}

static void write_bytes(struct opa_control *control, enum step step, struct op_cursor *in)
{
	const uint64_t number = step == SCRIBBLE ? (uint64_t)op_get_int(in) : op_get_uint(in);
	const size_t size = op_get_uint(in);
	const char *bytes = op_get_bytes(in, size);

	if (!bytes)
		return;
	if (step == WRITE)
		put(control, add_record(control, (uint8_t)number, size), bytes, size);
	else if (step == SCRIBBLE)
		put(control, control->head + number, bytes, size);
	else if (number < sizeof(*control))
		memcpy((char *)control + number, bytes, OP_MIN(size, sizeof(*control) - number));
}

static void flood(struct bench *bench)
{
	if (!bench->floods_left)
		return;
	bench->floods_left--;
	for (uint64_t i = 0; i < FLOOD_RECORDS; i++) {
		const uint64_t text[] = { (bench->floods_left + UINT64_C(1)) << 32 | i, 0 };

		opd_agents_drain(&bench->agents);
		put(bench->control, add_record(bench->control, OPA_TEXT, OPA_MAX_BODY), text,
		    sizeof(text));
	}
}

/* A flood takes twenty times as long as all else, so few inputs may have any. */
static unsigned int floods_allowed(const uint8_t *data, size_t size)
{
	unsigned int sum = 0;

	for (size_t i = 0; i < size; i++)
		sum += data[i];
	return sum % FLOOD_RARITY ? 0 : MAX_FLOODS;
}

static void sync_tally(struct opd_pipeline *pipeline)
{
	OP_AUTO(opd_parcel_free) struct opd_parcel parcel = { 0 };

	opd_parcel_init(&parcel);
	opd_features_sync(&pipeline->features);
	opd_tally_take(&pipeline->tally, &parcel);
}

static void take_step(struct bench *bench, struct op_cursor *in)
{
	const enum step step = (enum step)(op_get_uint(in) % (FLOOD + 1));
	struct op_error err;

	if (step < CLAIM) {
		write_bytes(bench->control, step, in);
	} else if (step == CLAIM) {
		bench->control->head += (uint64_t)op_get_int(in);
	} else if (step == DRAIN) {
		opd_agents_drain(&bench->agents);
	} else if (step == SYNC) {
		sync_tally(&bench->pipeline);
	} else if (step == REATTACH) {
		opd_agents_stop(&bench->agents, bench->feature);
		opd_feature_suspend(bench->feature);
		fuzz_assert(opd_feature_resume(bench->feature, &err) == 0);
		opd_agents_start(&bench->agents, bench->feature);
	} else if (step == HANG_UP) {
		op_close(&bench->socket);
	} else {
		flood(bench);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct op_log quiet;
	OP_AUTO(op_features_free) struct op_features known = { .builtins = ext_opt_table };
	struct op_cursor in = op_cursor_over(data, size);
	const uint64_t choice = op_get_uint(&in);
	const struct setup *setup = &setups[choice / 2 % OP_COUNT_OF(setups)];
	const struct op_settings settings = { .separate_thread = choice % 2 };
	struct bench bench = { .agents = { .features = &bench.pipeline.features,
					   .catch_up = do_nothing,
					   .drained = do_nothing },
			       .floods_left = floods_allowed(data, size) };
	const struct op_feature *code;
	struct op_error err;

	fuzz_assert(opd_loop_open(&bench.loop, &err) == 0 &&
		    opd_pipeline_open(&bench.pipeline, &settings, false, NULL, &quiet, &err) == 0 &&
		    opd_agents_open(&bench.agents, fuzz_empty_folder(), &bench.loop, &err) == 0);
	fuzz_assert(op_features_find(&known, setup->hello.feature, &code, &err) == 0 &&
		    opd_features_load(&bench.pipeline.features, code, setup->args, NULL, 0,
				      &bench.feature, &err) == 0 &&
		    opd_feature_publish(bench.feature, &err) == 0 &&
		    opd_feature_resume(bench.feature, &err) == 0);
	connect_agent(&bench, setup->hello, op_get_uint(&in));
	while (in.left)
		take_step(&bench, &in);
	opd_agents_close(&bench.agents);
	sync_tally(&bench.pipeline);
	/* One program's nonsense must not end the feature for all. */
	fuzz_assert(!bench.feature->has_failed);
	opd_pipeline_close(&bench.pipeline);
	opd_loop_close(&bench.loop);
	op_close(&bench.socket);
	munmap(bench.control, AREA_SIZE);
	return 0;
}
