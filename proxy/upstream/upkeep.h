/* upkeep.h: noticing nodes that have fallen silent, ending connections whose reply is overdue, and keeping
 * Redis from ending quiet ones. */
#pragma once

void upkeep_tick(void);
