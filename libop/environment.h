/* The variables that put features' agents into a program, and lead them to a collector. */
#ifndef LIBOP_ENVIRONMENT_H
#define LIBOP_ENVIRONMENT_H

#include <opscope/pool.h>

#include "libop/feature.h"

/* The name of the abstract socket on which the collector of the session directory @dir listens. */
#define OP_AGENT_SOCKET_SIZE 32
int op_agent_socket_name(char name[OP_AGENT_SOCKET_SIZE], const char *dir, struct op_error *err);

struct op_environment {
	struct opd_environment public;
	const struct op_log *log;
	OP_VEC(const char *) lines; /* "NAME=value" */
	struct op_pool texts;
};

/* @command may be NULL. */
void op_environment_init(struct op_environment *environment, const char *command,
			 const struct op_log *log);
void op_environment_free(struct op_environment *environment);

/* Adds what @feature wants, if it has agents. @args is as for its environment handler. */
int op_environment_add(struct op_environment *environment, const struct op_feature *feature,
		       const char *args, struct op_error *err);

/* Leads the agents to the collector of @dir, which need not be running or even exist yet. */
int op_environment_direct(struct op_environment *environment, const char *dir,
			  struct op_error *err);

#endif
