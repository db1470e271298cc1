// Hands an input's first byte to plugin.c: as ./libplugin.so, opened and closed each time, or LINKED.
#include <dlfcn.h>

#include "drive.h"

void plugin_run(int kind);

static void parse(const uint8_t *data, size_t size) {
#ifdef LINKED
  plugin_run(size ? data[0] : 0);
#else
  void *plugin = dlopen("./libplugin.so", RTLD_NOW);
  if (!plugin) abort();
  ((void (*)(int))dlsym(plugin, "plugin_run"))(size ? data[0] : 0);
  dlclose(plugin);
#endif
}
