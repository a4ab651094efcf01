#include "relay/admission.h"

#include "base/stats.h"
#include "relay/door.h"
#include "relay/forward.h"
#include "settings/settings.h"
#include "upstream/facts.h"

static enum standing last_finding = STANDING_UNCHECKED;

static bool passes_for_local(const struct client *client)
{
    return !client->local && door_is_local();
}

void admission_turn_away(struct client *client, const char *error)
{
    stats.connections_rejected++;
    log_warning("turning client %s away: %s", client->peer, error);
    struct request *request = request_new(client);
    request_fail(request, "%s", error);
    client_hang_up(client);
}

static void on_checked(struct request *request, struct slice reply)
{
    struct client *client = request->client;
    if (!frame_is_error(reply))
        last_finding = client->standing = STANDING_SIGNED_IN;
    else if (slice_starts_with(frame_text(reply), SLICE("NOAUTH")))
        last_finding = client->standing = STANDING_STRANGER;
    else
        buffer_append(&client->refusal, reply);

    if (client->standing == STANDING_SIGNED_IN && facts.protected_mode && passes_for_local(client))
        admission_turn_away(client,
                            "DENIED Redis is running in protected mode because protected mode is enabled and "
                            "no password is set for the default user. In this mode lcnproxy, like Redis, "
                            "accepts connections from the loopback interface only. Set a password in Redis, "
                            "or turn its protected-mode off.");
    request_finish(request);
}

bool admission_start(struct client *client)
{
    if (buffer_size(&client->refusal) > 0)
        return false;
    struct request *request = request_new(client);
    request->edit = on_checked;
    client->draining = true;
    /* No ACL can forbid HELLO, and without arguments it changes nothing. */
    door_ask(request, SLICE("*1\r\n$5\r\nHELLO\r\n"), true);
    return true;
}

bool admission_was_open(const struct client *client)
{
    if (last_finding == STANDING_UNCHECKED)
        return client->local && !settings->upstream.password;
    return last_finding == STANDING_SIGNED_IN && !(facts.protected_mode && passes_for_local(client));
}

void admission_refuse_stranger(struct request *request, bool is_valid)
{
    if (is_valid) {
        request_fail(request, "NOAUTH Authentication required.");
        return;
    }
    /* Redis words these errors, and cannot run the command. */
    request->edit = request_answer;
    door_ask(request, request->frame, true);
}

static void forward_if(struct request *request, bool is_local_only, const char *what, const char *option)
{
    if (is_local_only && passes_for_local(request->client))
        request_fail(request,
                     "ERR %s not allowed. The %s option is set to \"local\", so you can run it from a "
                     "local connection only.",
                     what, option);
    else
        forward_request(request);
}

void admission_start_debug(struct request *request)
{
    forward_if(request, facts.debug_is_local_only, "DEBUG command", "enable-debug-command");
}

void admission_start_module(struct request *request)
{
    forward_if(request, facts.modules_are_local_only, "MODULE command", "enable-module-command");
}

void admission_start_config_set(struct request *request)
{
    bool is_protected = false;
    for (size_t i = 2; i < request->args.count; i += 2)
        is_protected |= slice_is(request->args.at[i], "dir") || slice_is(request->args.at[i], "dbfilename");
    forward_if(request, is_protected && facts.protected_configs_are_local_only,
               "CONFIG SET of a protected config", "enable-protected-configs");
}
