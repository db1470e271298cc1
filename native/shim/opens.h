// For `setup.notes_opens`: keeps in `missing` the file that the target last failed to find, until
// it opens another.
#pragma once

void sc_hold_opens(void);     // in the server, whose own files are not the target's
void sc_release_opens(void);  // in a child, which takes over what the start-up left
