// Does once, before a snapshot, the set-up that a sanitizer's runtime would repeat in every run.
#pragma once

void sc_warm_runtime(void);
