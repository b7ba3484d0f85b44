/* SPDX-License-Identifier: MIT */
/* Whether hints are worth their cost just now. */
#ifndef PG_ONCPU_DEMAND_H
#define PG_ONCPU_DEMAND_H

bool demand_note_statement(void); /* true if it has brought a new verdict */
void demand_note_win(void);
void demand_note_spinlock_sleep(void);

/* True while the server is busy with statements that hardly contend. */
bool demand_is_low(void);

#endif
