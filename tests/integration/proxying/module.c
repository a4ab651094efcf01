/* module.c: a Redis module with a read, a write and a command that blocks without a flag to say so.
 * Debian ships no header for modules, so it declares the little of their interface that it uses. */
#include <stddef.h>

typedef int (*handler)(void *context, void **words, int count);

static struct {
    void (*SetModuleAttribs)(void *context, const char *name, int version, int api_version);
    int (*CreateCommand)(void *context, const char *name, handler run, const char *flags, int first_key,
                         int last_key, int step);
    void *(*Call)(void *context, const char *command, const char *format, ...);
    int (*ReplyWithCallReply)(void *context, void *reply);
    int (*ReplyWithSimpleString)(void *context, const char *text);
    int (*WrongArity)(void *context);
    void (*AutoMemory)(void *context);
    void *(*BlockClient)(void *context, handler on_reply, handler on_timeout, void *free_data,
                         long long timeout_ms);
} api;

static int call_on_words(void *context, const char *command, void **words, int count)
{
    if (count < 2)
        return api.WrongArity(context);
    api.AutoMemory(context);
    return api.ReplyWithCallReply(context, api.Call(context, command, "v", words + 1, (size_t)count - 1));
}

static int example_get(void *context, void **words, int count)
{
    return call_on_words(context, "GET", words, count);
}

static int example_mset(void *context, void **words, int count)
{
    return call_on_words(context, "MSET", words, count);
}

static int on_timeout(void *context, void **words, int count)
{
    (void)words, (void)count;
    return api.ReplyWithSimpleString(context, "WOKEN");
}

static int example_block(void *context, void **words, int count)
{
    (void)words, (void)count;
    api.BlockClient(context, NULL, on_timeout, NULL, 0);
    return 0;
}

int RedisModule_OnLoad(void *context, void **words, int count);

int RedisModule_OnLoad(void *context, void **words, int count)
{
    (void)words, (void)count;
    /* A context starts with the function that looks up all the others. */
    int (*look_up)(const char *name, void *function) = *(int (**)(const char *, void *))context;
#define LOOK_UP(name) look_up("RedisModule_" #name, &api.name)
    if (LOOK_UP(SetModuleAttribs) || LOOK_UP(CreateCommand) || LOOK_UP(Call) || LOOK_UP(ReplyWithCallReply) ||
        LOOK_UP(ReplyWithSimpleString) || LOOK_UP(WrongArity) || LOOK_UP(AutoMemory) || LOOK_UP(BlockClient))
        return 1;
    api.SetModuleAttribs(context, "example", 1, 1);
    return api.CreateCommand(context, "EXAMPLE.GET", example_get, "readonly", 1, 1, 1) ||
           api.CreateCommand(context, "EXAMPLE.MSET", example_mset, "write", 1, -1, 2) ||
           api.CreateCommand(context, "EXAMPLE.BLOCK", example_block, "", 0, 0, 0);
}
