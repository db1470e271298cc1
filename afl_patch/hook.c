/* fuzz-sidecar: hands each execution to the tap that SIDECAR_TAP names. Inert without it. */
#include <dlfcn.h>
static void (*sidecar_tap)(const u8 *, size_t, int, const void *, size_t, const char *);
static u8 *sidecar_input; static size_t sidecar_size;
__attribute__((constructor)) static void sidecar_load(void) {
  const char *path = getenv("SIDECAR_TAP");
  void *tap = path && *path ? dlopen(path, RTLD_NOW) : NULL;
  void (*announce)(void) = tap ? (void (*)(void))dlsym(tap, "sidecar_afl_patched_v1") : NULL;
  if (announce) { announce(); *(void **)&sidecar_tap = dlsym(tap, "sidecar_afl_execution_v1"); }
}
static inline void sidecar_ran(afl_forkserver_t *server, int fuzzed_binary, int result) {
  int status = result == FSRV_RUN_OK ? 0 : result == FSRV_RUN_CRASH ? 1 : result == FSRV_RUN_TMOUT ? 2 : -1;
  if (sidecar_tap && !sidecar_input && server->use_shmem_fuzz) { sidecar_input = server->shmem_fuzz; sidecar_size = *server->shmem_fuzz_len; }
  if (sidecar_tap && fuzzed_binary && status >= 0) sidecar_tap(server->trace_bits, server->map_size, status, sidecar_input, sidecar_size, server->out_file);
  sidecar_input = NULL;
}
#define afl_fsrv_write_to_testcase(server, data, size) afl_fsrv_write_to_testcase(server, sidecar_input = (u8 *)(data), sidecar_size = (size))
#define afl_custom_fuzz_send(state, data, size) afl_custom_fuzz_send(state, sidecar_input = (u8 *)(data), sidecar_size = (size))
