/* reads.h: making Redis's idle clock show the uses through this proxy that it would miss.
 *
 * The clock stands still while Redis has a child process, as during BGSAVE. EXISTS never moves it, so a flag
 * or a lock that is only ever tested would look unused. A reader that is blocked on a stream moves it only
 * once. So the names of such keys are owed a TOUCH, which is sent as soon as the master has no child. TYPE
 * and TTL are left alone: they are what browsers and exporters send to every key.
 *
 * The proxy learns of a child only afterwards. It therefore appends every name to a journal, which is all
 * that a read costs, and throws the journal away once INFO has shown that no child ran.
 *
 * Memory is bounded. If a save lasts for too many names, those whose clock is recent anyway are dropped, and
 * all idle times count as an hour shorter (EVENT_READS_THINNED). If that is not enough, UNUSED-FOR is held
 * (EVENT_READS_LOST). */
#pragma once

#include "upstream/node.h"

/* `look` is to ask every master for INFO now, as the journal is filling up. */
void reads_start(void (*look)(void));
/* For each key of each command. */
void reads_note(int db, struct slice key);
/* For a key whose clock the command has not moved. */
void reads_owe(int db, struct slice key);
/* Takes a master's INFO. */
void reads_see_master(struct node *master, struct slice info);

/* Whether the key has been used, and its clock may not show that yet. */
bool reads_is_owed(int db, struct slice key);
bool reads_owes_any(void);
/* Whether the master has a child, or had one so lately that other proxies may still owe it touches. */
bool reads_may_be_owed_elsewhere(struct node *master);

/* For a proxy that stops during a save: hands over each name that is owed, and forgets it. If `take` returns
 * false, the read counts as lost. */
void reads_hand_over(bool (*take)(int db, struct slice key));
bool reads_are_being_sent(void);
