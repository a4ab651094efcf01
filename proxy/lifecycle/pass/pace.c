#include "lifecycle/pass/pace.h"

#include "base/loop.h"
#include "settings/settings.h"

#include <sys/param.h>
#include <utlist.h>

enum {
    LONGEST_PAUSE_US = 2 * SECOND_US, /* a call that Redis kept waiting must not hold a pass up for minutes */
};

struct account {
    const struct node *node;
    int64_t paid_until_us;
    struct account *next;
};

static struct account *accounts;

static struct account *account_of(const struct node *node)
{
    struct account *account;
    LL_SEARCH_SCALAR(accounts, account, node, node);
    if (!account) {
        account = alloc_zeroed(sizeof *account);
        account->node = node;
        LL_PREPEND(accounts, account);
    }
    return account;
}

void pace_charge(const struct node *node, int64_t sent_at_us)
{
    struct account *account = account_of(node);
    int64_t now_us = clock_now_us();
    int64_t cost_us = (now_us - sent_at_us) * 100 / settings->sweep_time_percent;
    account->paid_until_us =
        MIN(MAX(account->paid_until_us, sent_at_us) + cost_us, now_us + LONGEST_PAUSE_US);
}

int64_t pace_pause_us(const struct node *node)
{
    return MAX(account_of(node)->paid_until_us - clock_now_us(), 0);
}
