/*
 * The tracing service, for tools: code that wants records of what a program asks of its devices.
 * Link with -lopagent. doc/tracing.md is the tutorial.
 *
 * A tool makes contexts, says which kinds of record each takes and where they go, and starts them.
 * Any thread may call any function, but no signal handler. Contexts and buffers last as long as the
 * process. A forked child inherits them, with the buffers empty.
 */
#ifndef OPSCOPE_TRACE_H
#define OPSCOPE_TRACE_H

#include <stddef.h>
#include <stdint.h>

#include <opscope/trace_records.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OPTRACE_VERSION 10000 /* 10000 x major + 100 x minor + patch */
#define OPTRACE_EXPORT __attribute__((visibility("default")))

#define OPTRACE_MAX_TOOLS 16
#define OPTRACE_MAX_CONTEXTS 64
#define OPTRACE_MAX_BUFFERS 64
#define OPTRACE_MAX_EXTERNAL 64 /* values pushed by one thread, over all contexts */
#define OPTRACE_MAX_NAME 16383	/* a buffer cuts longer names */

enum optrace_status {
	OPTRACE_OK = 0,
	OPTRACE_INVALID_ARGUMENT = 1,
	OPTRACE_KIND_NOT_FOUND = 2,
	OPTRACE_OPERATION_NOT_FOUND = 3,
	OPTRACE_NOT_IMPLEMENTED = 4,
	OPTRACE_CLIENT_NOT_FOUND = 5,
	OPTRACE_CONTEXT_NOT_FOUND = 6,
	OPTRACE_BUFFER_NOT_FOUND = 7,
	OPTRACE_ALREADY_CONFIGURED = 8,
	OPTRACE_CONTEXT_STARTED = 9, /* it must be stopped for this */
	OPTRACE_BUSY = 10, /* the callback that this was called from would have to end first */
	OPTRACE_NO_RESOURCES = 11, /* memory, a thread, or one of the limits above */
	OPTRACE_DECLINED = 12,
	OPTRACE_FINALIZED = 13
};

/* A sentence fragment for messages; never NULL. */
const char *optrace_status_text(enum optrace_status status);

/* Now, on the records' clock. */
uint64_t optrace_now(void);

/* Names. They are static. A visitor that returns other than 0 ends the iteration. */

enum optrace_status optrace_kind_name(uint32_t kind, const char **name);
enum optrace_status optrace_each_kind(int (*visit)(uint32_t kind, void *data), void *data);

/* For an API kind these give OPTRACE_NOT_IMPLEMENTED until a back end has named its calls. */
enum optrace_status optrace_operation_name(uint32_t kind, uint32_t operation, const char **name);
enum optrace_status
optrace_each_operation(uint32_t kind, int (*visit)(uint32_t kind, uint32_t operation, void *data),
		       void *data);

/* Buffers: records are copied in, and come out in batches on the service's thread. */

struct optrace_buffer;

struct optrace_batch {
	size_t size;
	struct optrace_buffer *buffer;
	const struct optrace_record *const *records; /* good until the callback returns */
	size_t count;				     /* 0 if there are only drops to report */
	uint64_t dropped; /* since the last batch: here, or before they reached the service */
};

enum optrace_policy {
	OPTRACE_DISCARD = 0, /* what does not fit is dropped and counted */
	OPTRACE_LOSSLESS = 1 /* the program waits for room */
};

struct optrace_buffer_options {
	size_t size;	   /* sizeof(struct optrace_buffer_options) */
	size_t bytes;	   /* 1 KiB to 1 GiB; as much again is being delivered meanwhile */
	size_t watermark;  /* so many bytes start a delivery; 0 for every record */
	uint32_t flush_ms; /* no record waits longer than this; 0 for no limit */
	uint32_t policy;   /* enum optrace_policy */
	void (*deliver)(const struct optrace_batch *batch, void *data);
	void *data;
};

enum optrace_status optrace_create_buffer(uint32_t client,
					  const struct optrace_buffer_options *options,
					  struct optrace_buffer **buffer);

/* Returns when all that was in @buffer has been delivered. */
enum optrace_status optrace_flush_buffer(struct optrace_buffer *buffer);

/* Contexts. They are configured while stopped. */

struct optrace_context;

/* A call that may launch device work is being entered. */
struct optrace_launch {
	size_t size;
	uint64_t correlation;
	const void *caller; /* where the call returns to in the program; NULL if not known */
	uint32_t kind;	    /* of the work, or 0 if not known */
	uint32_t domain;
	uintptr_t sp, fp; /* the stack and frame pointers at @caller; 0 if not known */
};

typedef void optrace_record_fn(const struct optrace_record *record, void *data);
typedef uint64_t optrace_launch_fn(const struct optrace_launch *launch, void *data);
typedef void optrace_loss_fn(uint64_t records, void *data);

enum optrace_status optrace_create_context(uint32_t client, struct optrace_context **context);

/* Sends @kind to @buffer: the @count @operations, or all if @count is 0. */
enum optrace_status optrace_configure_buffered(struct optrace_context *context, uint32_t kind,
					       const uint32_t *operations, size_t count,
					       struct optrace_buffer *buffer);

/* Likewise, but @deliver runs at once on whichever threads produce the records. */
enum optrace_status optrace_configure_direct(struct optrace_context *context, uint32_t kind,
					     const uint32_t *operations, size_t count,
					     optrace_record_fn *deliver, void *data);

/*
 * @request runs on the launching thread. A result other than 0 is the launch's external value, in
 * place of any that was pushed.
 */
enum optrace_status optrace_configure_launches(struct optrace_context *context,
					       optrace_launch_fn *request, void *data);

/* @lost hears of records that a back end lost. Buffers count these by themselves. */
enum optrace_status optrace_configure_losses(struct optrace_context *context, optrace_loss_fn *lost,
					     void *data);

/* Undoes all four. */
enum optrace_status optrace_reset_context(struct optrace_context *context);

/*
 * Either may be repeated. A stop that is not made from a callback first has the back ends write
 * what they hold, and after it the context's callbacks have all returned. Its buffers may still
 * hold records.
 */
enum optrace_status optrace_start_context(struct optrace_context *context);
enum optrace_status optrace_stop_context(struct optrace_context *context);

/*
 * A stack for each context and thread. Each launch gives the context a record of kind
 * OPTRACE_KIND_EXTERNAL_CORRELATION with the value on top. @value may be NULL for a pop.
 */
enum optrace_status optrace_push_external(struct optrace_context *context, uint64_t value);
enum optrace_status optrace_pop_external(struct optrace_context *context, uint64_t *value);

/* Tools. */

struct optrace_client {
	size_t size;
	const char *name; /* the tool may set this, to static text */
	uint32_t id;	  /* what the functions here call @client */
};

typedef enum optrace_status optrace_client_fn(uint32_t client);

/* Any of the functions may be NULL. */
struct optrace_tool {
	size_t size; /* sizeof(struct optrace_tool) */
	/* Returns 0, or else the tool is dropped. @finalize ends the tool ahead of exit. */
	int (*initialize)(optrace_client_fn *finalize, void *data);
	/* Runs once, after its contexts have been stopped and its buffers delivered. */
	void (*finalize)(void *data);
	void *data;
};

struct optrace_attach_tool {
	size_t size; /* sizeof(struct optrace_attach_tool) */
	/* Starts those of its @contexts that it wants. Returns 0, or else it stays detached. */
	int (*tool_attach)(optrace_client_fn *detach, struct optrace_context *const *contexts,
			   size_t count, void *data);
	/* Runs after its contexts have been stopped and its buffers delivered. */
	void (*tool_detach)(void *data);
	void *data;
	/*
	 * Optional. Asked on every traced call, by any thread, so it must be quick and leave errno
	 * alone. It may still be running when finalize() is called. When the answer changes, the
	 * tool is detached, and then attached unless the answer is 0.
	 */
	uint32_t (*wanted)(void *data);
};

/*
 * What a tool exports: the first, and the second too if it can be attached. @version is the
 * service's OPTRACE_VERSION, and @priority counts the tools before this one. NULL declines.
 */
typedef const struct optrace_tool *optrace_configure_fn(uint32_t version,
							const char *runtime_version,
							uint32_t priority,
							struct optrace_client *client);
typedef const struct optrace_attach_tool *
optrace_configure_attach_fn(uint32_t version, const char *runtime_version, uint32_t priority,
			    struct optrace_client *client);

OPTRACE_EXPORT optrace_configure_fn optrace_configure;
OPTRACE_EXPORT optrace_configure_attach_fn optrace_configure_attach;

/*
 * Tools that are linked in or listed in $OPSCOPE_TRACE_TOOLS are found when the first back end
 * starts. This adds one at any time. @configure_attach and @client may be NULL.
 */
enum optrace_status optrace_add_tool(optrace_configure_fn *configure,
				     optrace_configure_attach_fn *configure_attach,
				     uint32_t *client);

/*
 * Either may be repeated. OPTRACE_NOT_IMPLEMENTED if the tool cannot be attached. From a callback,
 * they only ask for what is done soon after.
 */
enum optrace_status optrace_attach(uint32_t client);
enum optrace_status optrace_detach(uint32_t client);

#ifdef __cplusplus
}
#endif

#endif
