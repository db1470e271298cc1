// Redzones after global variables. Each module's constructor lists its own.
#include <link.h>
#include <sys/mman.h>

#include "light/state.h"

struct global {
  uintptr_t start;
  size_t size, size_with_redzone;
  uintptr_t unused[5];
};

struct opening {
  uintptr_t within;  // the module
  bool writable;
};

// Makes one module's read-only segments writable, or read-only again.
static int open_constants(struct dl_phdr_info *module, size_t size, void *data) {
  (void)size;
  const struct opening *opening = data;
  bool found = false;
  for (size_t i = 0; i < module->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
    found |= opening->within - (module->dlpi_addr + segment->p_vaddr) < segment->p_memsz;
  }
  for (size_t i = 0; found && i < module->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
    bool relro = segment->p_type == PT_GNU_RELRO;
    if (!relro && (segment->p_type != PT_LOAD || segment->p_flags & PF_W)) continue;
    uintptr_t start = module->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
    start &= ~(SC_PAGE - 1ul);
    if (relro) end &= ~(SC_PAGE - 1ul);  // as the loader does
    int access = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    mprotect((void *)start, end - start, access | (opening->writable ? PROT_WRITE : 0));
  }
  return found;
}

SC_EXPORT void __asan_register_globals(const struct global *globals, size_t count) {
  // Tokens go into the redzones of constants too.
  if (sc_uses_tokens())
    dl_iterate_phdr(open_constants, &(struct opening){(uintptr_t)globals, true});
  for (const struct global *each = globals; each < globals + count; each++) {
    if (!each->start) continue;  // the linker has dropped it
    sc_light.backend.poison(each->start + each->size, each->start + each->size_with_redzone,
                            SC_GLOBAL);
  }
  if (sc_uses_tokens())
    dl_iterate_phdr(open_constants, &(struct opening){(uintptr_t)globals, false});
}

// Tokens go with their module.
SC_EXPORT void __asan_unregister_globals(const struct global *globals, size_t count) {
  for (const struct global *each = globals; !sc_uses_tokens() && each < globals + count; each++) {
    if (!each->start) continue;
    sc_light.backend.clear((each->start + each->size) & ~7ul,
                           each->start + each->size_with_redzone);
  }
}

// Each source file of a module calls these with the whole module's list.

SC_EXPORT void __asan_register_elf_globals(uintptr_t *done, const struct global *start,
                                           const struct global *end) {
  if (start && !*done) __asan_register_globals(start, (size_t)(end - start));
  *done = true;
}

SC_EXPORT void __asan_unregister_elf_globals(uintptr_t *done, const struct global *start,
                                             const struct global *end) {
  if (start && *done) __asan_unregister_globals(start, (size_t)(end - start));
  *done = false;
}
