#include "verb/verb.h"

#include "relay/commands/commands.h"
#include "relay/forward/forward.h"
#include "relay/pool/pool.h"

#include <stdlib.h>

struct asking {
    verb_permission done;
    void *context;
};

struct requirement {
    struct request *request;
    void (*allowed)(struct request *request);
};

bool verb_is_trusted(const struct request *request)
{
    return request->client->session->trusted;
}

struct slice verb_user(const struct request *request)
{
    return session_user(request->client->session);
}

bool verb_is_inline(const struct request *request)
{
    return client_is_in_transaction(request->client) || request->was_queued ||
           (request->flags & HANDLING_INLINE_VERB);
}

static void on_answer(void *context, enum acl_verdict verdict, const char *refusal)
{
    (void)verdict;
    struct asking asking = *(struct asking *)context;
    free(context);
    asking.done(asking.context, refusal);
}

void verb_ask_in(const struct request *request, int db, struct words *command, verb_permission done,
                 void *context)
{
    if (verb_is_trusted(request)) {
        words_free(command);
        done(context, NULL);
        return;
    }
    struct asking *asking = alloc_zeroed(sizeof *asking);
    *asking = (struct asking){done, context};
    struct acl_question question = {verb_user(request), db, NULL, *command};
    *command = (struct words){0};
    acl_ask(question, on_answer, asking);
}

void verb_ask(const struct request *request, struct words *command, verb_permission done, void *context)
{
    verb_ask_in(request, request->db, command, done, context);
}

static void on_requirement(void *context, const char *refusal)
{
    struct requirement requirement = *(struct requirement *)context;
    free(context);
    if (refusal)
        request_fail(requirement.request, "%s", refusal);
    else
        requirement.allowed(requirement.request);
}

void verb_require(struct request *request, struct words *command, void (*allowed)(struct request *request))
{
    struct requirement *requirement = alloc_zeroed(sizeof *requirement);
    *requirement = (struct requirement){request, allowed};
    verb_ask(request, command, on_requirement, requirement);
}

static void on_inline_script(struct request *request, struct slice reply)
{
    redisReply *value = value_decode(reply);
    request->script_done(request, value);
    value_free(value);
}

void verb_run_script(struct request *request, struct control_call *call, control_done done)
{
    call->db = request->db;
    if (!verb_is_inline(request)) {
        control_send(call, done, request);
        return;
    }
    struct buffer command = {0};
    control_call_encode_eval(call, &command);
    request_rewrite(request, &command);
    request->script_done = done;
    request->on_reply = on_inline_script;
    (client_is_in_transaction(request->client) ? transaction_queue : forward_request)(request);
}

void verb_block(struct request *request, void (*interrupt)(struct request *request))
{
    request->flags |= HANDLING_BLOCKS;
    request->interrupt = interrupt;
    request->client->pipeline = PIPELINE_ALONE; /* as in Redis, later commands wait for it */
    client_wake(request->client);               /* it may have left already */
}

bool verb_pass_error(struct request *request, const redisReply *reply)
{
    if (value_is_error(reply))
        request_fail(request, "%s", reply->str);
    return value_is_error(reply);
}
