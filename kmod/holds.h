/* SPDX-License-Identifier: GPL-2.0 */
/* Publishes the locks that a member holds. Both functions run under the member's lock. */
#ifndef ONCPU_HOLDS_H
#define ONCPU_HOLDS_H

#include "hold_list.h"

void oncpu_holds_publish(struct oncpu_mapping *mapping, u32 slot,
			 const struct hold_records *records);
void oncpu_holds_withdraw(struct oncpu_mapping *mapping, u32 slot);

#endif
