// Answers afl-fuzz's requests in place of AFL++'s own loop.
#pragma once

// Takes a request that has just been read. Returns with one that is to get AFL++'s own fork.
void sc_serve_requests(void);
