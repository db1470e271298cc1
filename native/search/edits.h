// Operand substitution: where the seed holds one side of a comparison, write the other.
#pragma once

void sc_list_edits(void);  // fills `work.edits` from the comparisons that the last run logged
