// Gives each child the offsets that the start-up left in its open files. Children share them.
#pragma once

void sc_note_offsets(void);
void sc_rewind_files(void);
