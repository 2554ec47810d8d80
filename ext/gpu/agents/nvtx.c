/* The NVTX back end's entry point, and the forms of each call. $NVTX_INJECTION64_PATH loads it. */
#include <errno.h>
#include <pthread.h>
#include <wchar.h>

#include <opscope/base.h>
#include <opscope/trace_source.h>

#include "nvtx_ranges.h"

static struct nvtx_label narrow(const char *text)
{
	return (struct nvtx_label){ .text = text, .text_type = NVTX_TEXT_NARROW };
}

static struct nvtx_label wide(const wchar_t *text)
{
	return (struct nvtx_label){ .text = text, .text_type = NVTX_TEXT_WIDE };
}

static struct nvtx_label described(const char *domain, const struct nvtx_event *event)
{
	if (!event || event->size < sizeof(*event))
		return (struct nvtx_label){ .domain = domain };
	return (struct nvtx_label){ domain, event->text, event->text_type, event->category };
}

/* Marks, starts and pushes each come in the same four forms. */
#define FORMS(type, verb, give)                                                   \
	static type verb##_a(const char *text)                                    \
	{                                                                         \
		const struct nvtx_label label = narrow(text);                     \
		give nvtx_##verb(&label);                                         \
	}                                                                         \
	static type verb##_w(const wchar_t *text)                                 \
	{                                                                         \
		const struct nvtx_label label = wide(text);                       \
		give nvtx_##verb(&label);                                         \
	}                                                                         \
	static type verb##_ex(const struct nvtx_event *event)                     \
	{                                                                         \
		const struct nvtx_label label = described(NULL, event);           \
		give nvtx_##verb(&label);                                         \
	}                                                                         \
	static type verb##_in(const char *domain, const struct nvtx_event *event) \
	{                                                                         \
		const struct nvtx_label label = described(domain, event);         \
		give nvtx_##verb(&label);                                         \
	}

FORMS(void, mark, (void))
FORMS(uint64_t, start, return )
FORMS(int, push, return )

static int pop(void)
{
	return nvtx_pop(NULL);
}

static void end_in(const char *domain, uint64_t id)
{
	(void)domain;
	nvtx_end(id);
}

/* Another library may have created the same domain, so destroying one is left to do nothing. */
static const char *create_a(const char *name)
{
	return nvtx_keep(name, NVTX_TEXT_NARROW);
}

static const char *create_w(const wchar_t *name)
{
	return nvtx_keep(name, NVTX_TEXT_WIDE);
}

static const char *register_a(const char *domain, const char *text)
{
	(void)domain;
	return nvtx_keep(text, NVTX_TEXT_NARROW);
}

static const char *register_w(const char *domain, const wchar_t *text)
{
	(void)domain;
	return nvtx_keep(text, NVTX_TEXT_WIDE);
}

#define SLOT(slot, function) [NVTX_SLOT_##slot] = (nvtx_handler *)(function)

static nvtx_handler *const plain_handlers[] = {
	SLOT(MARK_EX, mark_ex),	  SLOT(MARK_A, mark_a),	  SLOT(MARK_W, mark_w),
	SLOT(START_EX, start_ex), SLOT(START_A, start_a), SLOT(START_W, start_w),
	SLOT(END, nvtx_end),	  SLOT(PUSH_EX, push_ex), SLOT(PUSH_A, push_a),
	SLOT(PUSH_W, push_w),	  SLOT(POP, pop),
};

static nvtx_handler *const domain_handlers[] = {
	SLOT(DOMAIN_MARK, mark_in),   SLOT(DOMAIN_START, start_in), SLOT(DOMAIN_END, end_in),
	SLOT(DOMAIN_PUSH, push_in),   SLOT(DOMAIN_POP, nvtx_pop),   SLOT(REGISTER_A, register_a),
	SLOT(REGISTER_W, register_w), SLOT(CREATE_A, create_a),	    SLOT(CREATE_W, create_w),
};

static void install(const struct nvtx_callbacks *callbacks, int module,
		    nvtx_handler *const *handlers, size_t count)
{
	nvtx_handler ***slots = NULL;
	unsigned int room = 0;

	if (!callbacks->slots(module, &slots, &room) || !slots)
		return;
	for (size_t i = 0; i < count && i < room; i++)
		if (handlers[i] && slots[i])
			__atomic_store_n(slots[i], handlers[i], __ATOMIC_RELEASE);
}

static bool has_begun;

static void begin(void)
{
	const int saved = errno;

	has_begun = nvtx_begin();
	errno = saved;
}

OPTRACE_EXPORT int InitializeInjectionNvtx2(nvtx_export_fn *get_export);

/* Each executable or library that uses NVTX has slots of its own, and calls this for them. */
int InitializeInjectionNvtx2(nvtx_export_fn *get_export)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const struct nvtx_callbacks *callbacks = get_export(NVTX_ABI_CALLBACKS);

	if (!callbacks || callbacks->size < sizeof(*callbacks))
		return 0;
	pthread_once(&once, begin);
	if (!has_begun)
		return 0;
	install(callbacks, NVTX_ABI_PLAIN, plain_handlers, OP_COUNT_OF(plain_handlers));
	install(callbacks, NVTX_ABI_DOMAINS, domain_handlers, OP_COUNT_OF(domain_handlers));
	return 1;
}
