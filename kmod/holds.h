/* SPDX-License-Identifier: GPL-2.0 */
/* Publishes the locks on a member's list. Both functions run under the member's lock. */
#ifndef ONCPU_HOLDS_H
#define ONCPU_HOLDS_H

#include "oncpu_uapi.h"

void oncpu_holds_publish(struct oncpu_mapping *mapping, u32 slot,
			 const struct oncpu_hold_list *list);
void oncpu_holds_withdraw(struct oncpu_mapping *mapping, u32 slot);

#endif
