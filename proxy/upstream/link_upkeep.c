#include "upstream/link_upkeep.h"

#include "settings/settings.h"
#include "upstream/facts.h"
#include "upstream/link.h"

enum {
    UPKEEP_US = 100 * MILLISECOND_US,
};

static bool is_overdue(const struct link *link)
{
    bool waits = link->state == LINK_GREETING || (link->state == LINK_READY && link->first && !link->patient);
    return waits && !link->stream.paused && settings->upstream_timeout_ms > 0 &&
           loop_now_us() - link->active_us > settings->upstream_timeout_ms * MILLISECOND_US;
}

/* If Redis closed an idle link just as a command was sent, that command's outcome would be unknown. */
static bool needs_sign_of_life(const struct link *link)
{
    return link->state == LINK_READY && !link->first && !link->is_private && !link->expects_pushes &&
           facts.idle_timeout_s > 0 &&
           (loop_now_us() - link->active_us) * 2 / SECOND_US >= facts.idle_timeout_s;
}

static void tend_links(struct node *node)
{
    for (struct link *link = node->links; link;) {
        if (is_overdue(link)) {
            link_fail(link, "no reply within upstream-timeout");
            link = node->links; /* closing one may have closed others */
            continue;
        }
        if (needs_sign_of_life(link))
            link_send_ignored(link, SLICE("*1\r\n$5\r\nHELLO\r\n")); /* which no ACL can forbid */
        link = link->next;
    }
}

static void upkeep(void *context)
{
    for (struct node *node = node_first(); node; node = node->next)
        tend_links(node);
    loop_after(UPKEEP_US, upkeep, context);
}

void link_upkeep_start(void)
{
    upkeep(NULL);
}
