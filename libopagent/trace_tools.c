/*
 * A tool's life: configured, initialized, attached and detached any number of times, finalized.
 *
 * Whoever wants a change notes it in the tool, and trace_settle_tools() carries it out under the
 * control lock. So a tool may ask for one from any of its callbacks.
 */
#include "libopagent/trace_private.h"

#include <stdio.h>

#define CALL_PATIENCE OP_SEC

enum request {
	NOTHING,
	ATTACH,
	DETACH
};

struct tool {
	/* What optrace_wanted() reads. */
	uint32_t (*wanted)(void *data); /* NULL unless it is to be asked */
	uint32_t answer;		/* the last one that was acted on */
	struct optrace_attach_tool attach;

	struct optrace_tool is;
	struct optrace_client client;
	optrace_configure_fn *configure;
	enum request request;
	bool must_finalize;
	bool is_ready, is_attached, is_over;
};

static struct tool tools[OPTRACE_MAX_TOOLS];
static uint32_t nr_tools;
static bool is_unsettled;

static uint32_t id_of(const struct tool *tool)
{
	return (uint32_t)(tool - tools) + 1;
}

enum optrace_status trace_check_client(uint32_t client)
{
	if (!client || client > LOAD(nr_tools))
		return OPTRACE_CLIENT_NOT_FOUND;
	return LOAD(tools[client - 1].is_over) ? OPTRACE_FINALIZED : OPTRACE_OK;
}

/* Leaves the tool with all that is due to it, and nothing more to come. */
static void quiesce(const struct tool *tool)
{
	trace_flush_sources();
	trace_stop_contexts(id_of(tool));
	trace_tell_sources();
	trace_flush_buffers(id_of(tool));
}

static void attach(struct tool *tool)
{
	struct optrace_context *contexts[OPTRACE_MAX_CONTEXTS];
	const size_t count = trace_contexts_of(id_of(tool), contexts);

	if (tool->is_attached)
		return;
	if (tool->attach.tool_attach &&
	    tool->attach.tool_attach(optrace_detach, contexts, count, tool->attach.data))
		trace_stop_contexts(id_of(tool));
	else
		STORE(tool->is_attached, true);
	trace_tell_sources();
}

static void detach(struct tool *tool)
{
	if (!tool->is_attached)
		return;
	quiesce(tool);
	STORE(tool->is_attached, false);
	if (tool->attach.tool_detach)
		tool->attach.tool_detach(tool->attach.data);
}

static void end(struct tool *tool)
{
	STORE(tool->wanted, NULL);
	STORE(tool->is_over, true);
	tool->is_ready = false;
}

static void finalize(struct tool *tool)
{
	if (!tool->is_ready)
		return;
	end(tool);
	detach(tool);
	quiesce(tool);
	if (tool->is.finalize)
		tool->is.finalize(tool->is.data);
}

/*
 * Other threads wait for the lock while the answer differs from the one stored. So 0 is stored
 * early, as they need not wait for a detachment, and any other late, as they must not miss an
 * attachment.
 */
static bool follow_answer(struct tool *tool)
{
	const uint32_t answer = tool->wanted ? tool->wanted(tool->attach.data) : tool->answer;

	if (answer == tool->answer)
		return false;
	STORE(tool->answer, 0);
	detach(tool);
	if (answer)
		attach(tool);
	STORE(tool->answer, answer);
	return true;
}

static bool settle(struct tool *tool)
{
	const enum request request = __atomic_exchange_n(&tool->request, NOTHING, __ATOMIC_ACQ_REL);

	if (LOAD(tool->must_finalize))
		finalize(tool);
	else if (request == ATTACH)
		attach(tool);
	else if (request == DETACH)
		detach(tool);
	else
		return follow_answer(tool);
	return true;
}

bool trace_settle_tools(void)
{
	bool has_acted = false;

	STORE(is_unsettled, false);
	for (struct tool *tool = tools; tool < tools + nr_tools; tool++)
		has_acted |= tool->is_ready && settle(tool);
	return has_acted;
}

bool trace_has_askers(void)
{
	for (const struct tool *tool = tools; tool < tools + nr_tools; tool++)
		if (tool->wanted)
			return true;
	return false;
}

void trace_unsettle(void)
{
	STORE(is_unsettled, true);
}

/* The holder of the lock may be waiting, inside some runtime, for this very thread. */
static __attribute__((noinline, cold)) void settle_for_call(void)
{
	const int saved = errno;

	if (!trace_self.callbacks && !trace_self.controls && trace_lock_control(CALL_PATIENCE))
		trace_unlock_control();
	errno = saved;
}

static inline bool has_news(void)
{
	const struct tool *const last = tools + LOAD(nr_tools);

	for (const struct tool *tool = tools; tool < last; tool++) {
		uint32_t (*const wanted)(void *data) = LOAD(tool->wanted);

		if (wanted && wanted(tool->attach.data) != LOAD(tool->answer))
			return true;
	}
	return LOAD(is_unsettled);
}

uint32_t optrace_wanted(void)
{
	if (has_news())
		settle_for_call();

	const uint32_t kinds = LOAD(trace_demand.kinds);

	/* What a tool calls while it is given records would give it more, without end. */
	return kinds && !trace_self.callbacks ? kinds : 0;
}

static enum optrace_status ask_for(uint32_t client, enum request request)
{
	const enum optrace_status status = trace_check_client(client);

	if (status)
		return status;
	if (!tools[client - 1].attach.size)
		return OPTRACE_NOT_IMPLEMENTED;
	STORE(tools[client - 1].request, request);
	return trace_settle();
}

enum optrace_status optrace_attach(uint32_t client)
{
	const enum optrace_status status = ask_for(client, ATTACH);

	if (status || trace_self.callbacks || trace_self.controls)
		return status;
	return LOAD(tools[client - 1].is_attached) ? OPTRACE_OK : OPTRACE_DECLINED;
}

enum optrace_status optrace_detach(uint32_t client)
{
	return ask_for(client, DETACH);
}

static enum optrace_status finalize_early(uint32_t client)
{
	const enum optrace_status status = trace_check_client(client);

	if (status)
		return status;
	STORE(tools[client - 1].must_finalize, true);
	return trace_settle();
}

static void finalize_at_exit(int status, void *tool)
{
	(void)status;
	if (!trace_lock_for_exit())
		return;
	finalize(tool);
	trace_release_control();
}

static enum optrace_status configure_tool(struct tool *tool,
					  optrace_configure_attach_fn *configure_attach)
{
	const uint32_t priority = id_of(tool) - 1;
	const struct optrace_tool *is =
		tool->configure(OPTRACE_VERSION, PACKAGE_VERSION, priority, &tool->client);
	const enum optrace_status status =
		is ? trace_adopt(&tool->is, sizeof(tool->is), is, sizeof(*is)) : OPTRACE_DECLINED;

	if (status || !configure_attach)
		return status;

	const struct optrace_attach_tool *attach =
		configure_attach(OPTRACE_VERSION, PACKAGE_VERSION, priority, &tool->client);

	return attach ? trace_adopt(&tool->attach, sizeof(tool->attach), attach,
				    offsetof(struct optrace_attach_tool, wanted))
		      : OPTRACE_OK;
}

/* The exit handler is set last, so that it runs before those of the tool's own statics. */
static enum optrace_status initialize_tool(struct tool *tool)
{
	if (tool->is.initialize && tool->is.initialize(finalize_early, tool->is.data))
		return OPTRACE_DECLINED;
	if (on_exit(finalize_at_exit, tool))
		return OPTRACE_NO_RESOURCES;
	tool->is_ready = true;
	STORE(tool->wanted, tool->attach.wanted);
	return OPTRACE_OK;
}

static enum optrace_status start_tool(optrace_configure_fn *configure,
				      optrace_configure_attach_fn *configure_attach,
				      uint32_t *client)
{
	struct tool *tool = tools;

	while (tool < tools + nr_tools && tool->configure != configure)
		tool++;
	if (tool == tools + OPTRACE_MAX_TOOLS)
		return OPTRACE_NO_RESOURCES;
	*client = id_of(tool);
	if (tool->configure)
		return OPTRACE_ALREADY_CONFIGURED;
	tool->configure = configure;
	tool->client = (struct optrace_client){ sizeof(tool->client), NULL, *client };
	STORE(nr_tools, nr_tools + 1);

	const enum optrace_status status =
		configure_tool(tool, configure_attach) ?: initialize_tool(tool);

	if (status) {
		end(tool);
		trace_stop_contexts(*client);
	}
	return status;
}

void trace_start_found(const struct trace_found *found)
{
	for (size_t i = 0; i < found->count; i++) {
		uint32_t client = 0;
		const enum optrace_status status = start_tool(
			found->tools[i].configure, found->tools[i].configure_attach, &client);
		const char *name = client ? tools[client - 1].client.name : NULL;

		if (status && status != OPTRACE_DECLINED && status != OPTRACE_ALREADY_CONFIGURED)
			dprintf(STDERR_FILENO, "opscope: cannot start tracing tool %s: %s\n",
				name ?: "(unnamed)", optrace_status_text(status));
	}
}

enum optrace_status optrace_add_tool(optrace_configure_fn *configure,
				     optrace_configure_attach_fn *configure_attach,
				     uint32_t *client)
{
	uint32_t unwanted;

	if (!configure)
		return OPTRACE_INVALID_ARGUMENT;
	if (trace_self.callbacks)
		return OPTRACE_BUSY;
	trace_keep_loaded(configure);
	trace_lock_control(NEVER);

	const enum optrace_status status =
		start_tool(configure, configure_attach, client ?: &unwanted);

	trace_unlock_control();
	return status;
}
