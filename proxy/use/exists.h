/* exists.h: making EXISTS count as a use of its keys.
 *
 * EXISTS does not move Redis's idle clock, so a flag or a lock that is only ever tested would look unused.
 * For keys under an UNUSED-FOR rule, an EXISTS that finds some is followed by a call that does move it. TYPE
 * and TTL are left alone: they are what browsers and exporters send to every key. */
#pragma once

void exists_start(void);
