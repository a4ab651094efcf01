#include "relay/serve/serve.h"

#include "base/identity.h"
#include "base/metrics.h"
#include "relay/forward/forward.h"
#include "relay/pool/pool.h"
#include "settings/settings.h"
#include "upstream/connection.h"
#include "upstream/facts.h"

static const char protection[] =
    "DENIED Redis is running in protected mode because protected mode is enabled and no password is set for "
    "the default user. In this mode lcnproxy, like Redis, accepts connections from the loopback interface "
    "only. Set a password in Redis, or turn its protected-mode off.";
static const char assumed_protection[] =
    "DENIED no password is set for the default user, and lcnproxy cannot read with CONFIG whether Redis is "
    "in protected mode, so it accepts connections from the loopback interface only. Set a password in Redis, "
    "or give lcnproxy the setting 'protected-mode no'.";

static enum auth_state last_finding = AUTH_UNCHECKED;

static bool passes_for_local(const struct client *client)
{
    return !client->local && auth_is_local();
}

void admission_turn_away(struct client *client, const char *error)
{
    stats.connections_rejected++;
    log_warning("turning client %s away: %s", client->peer, error);
    struct request *request = request_new(client, SLICE(""));
    request_fail(request, "%s", error);
    client_wind_down(client, CLIENT_CLOSING);
}

static void on_checked(struct request *request, struct slice reply)
{
    struct client *client = request->client;
    if (!frame_is_error(reply))
        last_finding = client->auth = AUTH_SIGNED_IN;
    else if (slice_starts_with(frame_text(reply), SLICE("NOAUTH")))
        last_finding = client->auth = AUTH_NEEDED;
    else
        buffer_append(&client->refusal, reply);

    if (client->auth == AUTH_SIGNED_IN && facts.protected_mode && passes_for_local(client))
        admission_turn_away(client, facts.protected_mode_is_assumed ? assumed_protection : protection);
    request_finish(request);
}

bool admission_start(struct client *client)
{
    if (buffer_size(&client->refusal) > 0 || outage_is_on(false))
        return false;
    /* No ACL can forbid HELLO. */
    struct words words = WORDS("HELLO", "2", "SETNAME", identity_connection_name());
    struct buffer hello = {0};
    words_finish(&words, &hello);
    client->pipeline = PIPELINE_ALONE;
    auth_ask(request_new(client, SLICE("")), buffer_slice(&hello), AS_NEW_CLIENT, on_checked);
    buffer_free(&hello);
    return true;
}

/* Were the client to stay, it might go on as if its SELECT or AUTH had worked. */
void admission_put_off(struct client *client)
{
    struct slice refusal = buffer_slice(&client->refusal), reason;
    if (refusal.size == 0 || outage_is_on(false)) {
        outage_hold_client(client, false);
        return;
    }
    struct request *request = request_new(client, SLICE(""));
    if (connection_error_of(frame_text(refusal), &reason))
        request_cannot_reach(request, reason, &request->reply);
    else
        buffer_append(&request->reply, refusal);
    request_finish(request);
    client_wind_down(client, CLIENT_CLOSING);
}

bool admission_was_open(const struct client *client)
{
    if (last_finding == AUTH_UNCHECKED)
        return client->local && !settings->upstream.password;
    return last_finding == AUTH_SIGNED_IN && !(facts.protected_mode && passes_for_local(client));
}

void admission_refuse_unauthenticated(struct request *request, bool is_valid)
{
    if (is_valid) {
        request_fail(request, "NOAUTH Authentication required.");
        return;
    }
    /* Redis words these errors, and cannot run the command. */
    auth_ask(request, request->frame, AS_NEW_CLIENT, request_answer);
}

static bool admit_if(struct request *request, bool is_local_only, const char *what, const char *option)
{
    if (!is_local_only || !passes_for_local(request->client))
        return true;
    request_fail(request,
                 "ERR %s not allowed. The %s option is set to \"local\", so you can run it from a local "
                 "connection only.",
                 what, option);
    return false;
}

bool admission_prepare_debug(struct request *request)
{
    return admit_if(request, facts.debug_is_local_only, "DEBUG command", "enable-debug-command");
}

bool admission_prepare_module(struct request *request)
{
    return admit_if(request, facts.modules_are_local_only, "MODULE command", "enable-module-command");
}

bool admission_prepare_config_set(struct request *request)
{
    bool is_protected = false;
    for (size_t i = 2; i < request->args.count; i += 2)
        is_protected |= slice_is(request->args.at[i], "dir") || slice_is(request->args.at[i], "dbfilename");
    return admit_if(request, is_protected && facts.protected_configs_are_local_only,
                    "CONFIG SET of a protected config", "enable-protected-configs");
}
