/* A JVMTI agent that passes a JVM's compiled methods and stubs on to libopagent. */
#include <errno.h>
#include <jvmti.h>
#include <stdio.h>
#include <string.h>

#include "libopagent/opagent.h"

#define MAX_NAME 4096

static op_agent_t agent;

/* "Ljava/lang/String;" and "length" give "java.lang.String.length". */
static void join_name(char name[MAX_NAME], char *class, const char *method)
{
	for (char *slash = class; (slash = strchr(slash, '/'));)
		*slash = '.';
	class += *class == 'L';
	snprintf(name, MAX_NAME, "%.*s.%s", (int)strcspn(class, ";"), class, method);
}

static void JNICALL on_method(jvmtiEnv *env, jmethodID method, jint size, const void *code,
			      jint map_size, const jvmtiAddrLocationMap *map, const void *info)
{
	char name[MAX_NAME], *class_name = NULL, *method_name = NULL;
	jclass class;

	(void)map_size;
	(void)map;
	(void)info;
	if ((*env)->GetMethodName(env, method, &method_name, NULL, NULL) == JVMTI_ERROR_NONE &&
	    (*env)->GetMethodDeclaringClass(env, method, &class) == JVMTI_ERROR_NONE &&
	    (*env)->GetClassSignature(env, class, &class_name, NULL) == JVMTI_ERROR_NONE) {
		join_name(name, class_name, method_name);
		op_write_native_code(agent, name, (uintptr_t)code, code, (unsigned int)size);
	}
	(*env)->Deallocate(env, (unsigned char *)class_name);
	(*env)->Deallocate(env, (unsigned char *)method_name);
}

static void JNICALL on_unload(jvmtiEnv *env, jmethodID method, const void *code)
{
	(void)env;
	(void)method;
	op_unload_native_code(agent, (uintptr_t)code);
}

static void JNICALL on_stub(jvmtiEnv *env, const char *name, const void *code, jint size)
{
	(void)env;
	op_write_native_code(agent, name, (uintptr_t)code, code, (unsigned int)size);
}

static jvmtiEnv *subscribe(JavaVM *vm)
{
	static const jvmtiEvent events[] = { JVMTI_EVENT_COMPILED_METHOD_LOAD,
					     JVMTI_EVENT_COMPILED_METHOD_UNLOAD,
					     JVMTI_EVENT_DYNAMIC_CODE_GENERATED };
	const jvmtiCapabilities wanted = { .can_generate_compiled_method_load_events = 1 };
	const jvmtiEventCallbacks callbacks = { .CompiledMethodLoad = on_method,
						.CompiledMethodUnload = on_unload,
						.DynamicCodeGenerated = on_stub };
	jvmtiEnv *env;

	if ((*vm)->GetEnv(vm, (void **)&env, JVMTI_VERSION_1_0) != JNI_OK ||
	    (*env)->AddCapabilities(env, &wanted) != JVMTI_ERROR_NONE ||
	    (*env)->SetEventCallbacks(env, &callbacks, sizeof(callbacks)) != JVMTI_ERROR_NONE)
		return NULL;
	for (size_t i = 0; i < sizeof(events) / sizeof(*events); i++)
		if ((*env)->SetEventNotificationMode(env, JVMTI_ENABLE, events[i], NULL) !=
		    JVMTI_ERROR_NONE)
			return NULL;
	return env;
}

/* A failure costs the names, but never stops the program. */
static jvmtiEnv *start(JavaVM *vm)
{
	jvmtiEnv *env = NULL;

	if (!(agent = op_open_agent()))
		fprintf(stderr, "opscope: cannot write a jitdump: %s; set JITDUMPDIR\n",
			strerror(errno));
	else if (!(env = subscribe(vm)))
		fputs("opscope: this JVM does not tell of the code that it compiles\n", stderr);
	return env;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved)
{
	(void)options;
	(void)reserved;
	start(vm);
	return JNI_OK;
}

JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved)
{
	jvmtiEnv *env = start(vm);

	(void)options;
	(void)reserved;
	if (!env)
		return JNI_ERR;
	(*env)->GenerateEvents(env, JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
	(*env)->GenerateEvents(env, JVMTI_EVENT_COMPILED_METHOD_LOAD);
	return JNI_OK;
}
