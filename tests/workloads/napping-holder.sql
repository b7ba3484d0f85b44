SELECT hold_and_nap(500, 0);
