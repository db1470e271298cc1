#include "tap/counters.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

static const char SECTION[] = "__sancov_cntrs";

static bool read_at(int fd, void *to, size_t size, uint64_t offset) {
  return pread(fd, to, size, (off_t)offset) == (ssize_t)size;
}

// Section headers are not loaded, so they come from the file. `strip` leaves them.
static bool find_section(int fd, Elf64_Shdr *section) {
  Elf64_Ehdr file;
  Elf64_Shdr names;
  if (!read_at(fd, &file, sizeof file, 0) ||
      !read_at(fd, &names, sizeof names, file.e_shoff + file.e_shstrndx * sizeof names)) {
    return false;
  }
  for (size_t i = 0; i < file.e_shnum; i++) {
    char name[sizeof SECTION];
    if (read_at(fd, section, sizeof *section, file.e_shoff + i * sizeof *section) &&
        section->sh_flags & SHF_WRITE &&
        read_at(fd, name, sizeof name, names.sh_offset + section->sh_name) &&
        !memcmp(name, SECTION, sizeof name)) {
      return true;
    }
  }
  return false;
}

// The file may have been rebuilt since it was loaded.
static bool is_loaded(const struct dl_phdr_info *module, const Elf64_Shdr *section) {
  for (const Elf64_Phdr *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
       part++) {
    if (part->p_type == PT_LOAD && section->sh_addr >= part->p_vaddr &&
        section->sh_size <= part->p_memsz &&
        section->sh_addr - part->p_vaddr <= part->p_memsz - section->sh_size) {
      return true;
    }
  }
  return false;
}

static int add_module(struct dl_phdr_info *module, size_t size, void *data) {
  (void)size;
  struct sc_counters *counters = data;
  int fd = open(*module->dlpi_name ? module->dlpi_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  Elf64_Shdr section;
  if (find_section(fd, &section) && is_loaded(module, &section)) {
    counters->regions[counters->count++] =
        (struct sc_region){(const uint8_t *)(module->dlpi_addr + section.sh_addr), section.sh_size};
  }
  close(fd);
  return counters->count == SC_MAX_MODULES;
}

static int count_changes(struct dl_phdr_info *module, size_t size, void *changes) {
  (void)size;
  *(unsigned long long *)changes = module->dlpi_adds + module->dlpi_subs;
  return 1;
}

void sc_counters_refresh(struct sc_counters *counters) {
  unsigned long long changes = 0;
  dl_iterate_phdr(count_changes, &changes);
  if (changes == counters->changes) return;
  counters->changes = changes;
  counters->count = 0;
  dl_iterate_phdr(add_module, counters);
}
