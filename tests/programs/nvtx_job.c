/* Runs the scenes that its arguments name, and aborts if NVTX returns what it should not. */
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nvtx3/nvToolsExt.h>

#include "record_dump.h"

#define MARKERS OPTRACE_BIT(OPTRACE_KIND_MARKER)
#define EVENT(type, member, text)                                           \
	(&(nvtxEventAttributes_t){ .version = NVTX_VERSION,                 \
				   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,   \
				   .category = 7,                           \
				   .messageType = NVTX_MESSAGE_TYPE_##type, \
				   .message.member = (text) })
#define NARROW(text) EVENT(ASCII, ascii, text)

int library_pop(void);

static void expect(long got, long wanted)
{
	if (got != wanted) {
		fprintf(stderr, "got %ld, not %ld\n", got, wanted);
		abort();
	}
}

static void *end_elsewhere(void *id)
{
	expect(nvtxRangePop() < 0, 1);
	expect(nvtxRangePushA("never popped"), 0);
	nvtxRangeEnd(*(nvtxRangeId_t *)id);
	return NULL;
}

static void forms(void)
{
	char reused[] = "push a";
	pthread_t thread;

	errno = EDOM;
	nvtxMarkA("mark a");
	nvtxMarkW(L"mark \u00e9\u4e16\U0001f600\xd800");
	nvtxMarkEx(NARROW("mark ex"));
	expect(nvtxRangePushA(reused), 0);
	reused[0] = '?';
	expect(nvtxRangePushW(L"push w"), 1);
	expect(nvtxRangePushEx(EVENT(UNICODE, unicode, L"push ex")), 2);
	expect(errno, EDOM);

	nvtxRangeId_t ids[] = { nvtxRangeStartA("start a"), nvtxRangeStartW(L"start w"),
				nvtxRangeStartEx(NARROW("start ex")) };

	expect(ids[0] && ids[1] && ids[2] && ids[0] != ids[1] && ids[1] != ids[2], 1);
	nvtxRangeEnd(ids[0]);
	pthread_create(&thread, NULL, end_elsewhere, &ids[1]);
	pthread_join(thread, NULL);
	nvtxRangeEnd(ids[2]);
	for (int depth = 2; depth >= 0; depth--)
		expect(nvtxRangePop(), depth);
	expect(nvtxRangePop() < 0, 1);
}

static void domains(void)
{
	nvtxDomainHandle_t net = nvtxDomainCreateA("net"), disk = nvtxDomainCreateW(L"disk");
	nvtxStringHandle_t send = nvtxDomainRegisterStringA(net, "send");
	nvtxStringHandle_t seek = nvtxDomainRegisterStringW(disk, L"seek");

	expect(net && disk && send && seek && net != disk, 1);
	expect(nvtxDomainRangePushEx(net, EVENT(REGISTERED, registered, send)), 0);
	expect(nvtxDomainRangePushEx(disk, EVENT(REGISTERED, registered, seek)), 0);
	expect(nvtxRangePushA("plain"), 0);
	expect(library_pop(), 0);
	expect(nvtxDomainRangePop(NULL), 0);
	expect(nvtxDomainRangePop(disk), 0);
	nvtxDomainMarkEx(disk, NARROW("full"));
	nvtxDomainRangeEnd(net, nvtxDomainRangeStartEx(net, NARROW("call")));
	nvtxDomainDestroy(net);
}

static void across(void)
{
	nvtxStringHandle_t early = nvtxDomainRegisterStringA(NULL, "registered early");
	const nvtxRangeId_t before = nvtxRangeStartA("before");

	expect(nvtxRangePushA("before"), 0);
	expect(nvtxRangePushA("before"), 1);
	dump(MARKERS);
	expect(nvtxRangePushEx(EVENT(REGISTERED, registered, early)), 2);
	expect(nvtxRangePop(), 2);
	expect(nvtxRangePop(), 1);
	nvtxRangeEnd(before);

	const nvtxRangeId_t split = nvtxRangeStartA("split");

	expect(nvtxRangePushA("split"), 1);
	expect(nvtxRangePushA("cut"), 2);
	dump(0);
	expect(nvtxRangePop(), 2);
	dump(MARKERS);
	expect(nvtxRangePop(), 1);
	nvtxRangeEnd(split);
	expect(nvtxRangePop(), 0);
	nvtxRangeEnd(nvtxRangeStartA("after"));
}

static void forks(void)
{
	int status;

	nvtxRangePushA("parent");
	if (!fork()) {
		expect(nvtxRangePop(), 0);
		nvtxMarkA("child");
		exit(0);
	}
	wait(&status);
	expect(status, 0);
	nvtxRangePop();
}

static void careless(void)
{
	static char text[9000] = "x";
	const nvtxRangeId_t id = nvtxRangeStartA("once");

	nvtxRangeEnd(id);
	nvtxRangeEnd(id);
	nvtxRangeEnd(0);
	nvtxMarkA(NULL);
	nvtxMarkEx(NULL);
	nvtxMarkEx(&(nvtxEventAttributes_t){ .size = 4, .messageType = 1, .message.ascii = "no" });
	for (size_t i = 1; i < sizeof(text) - 2; i += 2)
		text[i] = '\xc3', text[i + 1] = '\xa9';
	nvtxMarkA(text);
	for (int depth = 0; depth < 4096 + 2; depth++)
		expect(nvtxRangePushA("leaked"), depth);
	for (int i = 0; i < 65536 + 3; i++)
		nvtxRangeStartA("leaked");
}

static void attach(void)
{
	dump(MARKERS);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenes[] = { { "attach", attach }, { "forms", forms }, { "domains", domains },
		       { "across", across }, { "forks", forks }, { "careless", careless } };

	for (int i = 1; i < argc; i++)
		for (size_t j = 0; j < sizeof(scenes) / sizeof(*scenes); j++)
			if (!strcmp(argv[i], scenes[j].name))
				scenes[j].run();
	return 0;
}
