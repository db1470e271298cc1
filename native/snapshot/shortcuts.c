#include "snapshot/shortcuts.h"

#include <sys/mman.h>
#include <unistd.h>

#include "snapshot/regions.h"

#define MAX_SITES 256
#define JUMP 0xe9
#define IDLE_PREFIX 0x40
#define RED_ZONE 128

struct __attribute__((packed)) pad {
  uint8_t load_rcx[3];  // with the address after the site, as `syscall` does
  int32_t to_site;
  uint8_t jump;
  int32_t to_entry;
};

// The code below knows the first five members' places.
struct {
  bool is_allowed, is_inside;
  void *program_stack;
  long (*answer)(const struct sc_call *);
  char *top_of_stack;
  size_t count, made;
  uintptr_t sites[MAX_SITES];
  _Alignas(16) char stack[64 << 10];
} *sc_shortcuts;

extern const char sc_shortcut_entry[], sc_after_shortcut_trap[];

#define EACH_VECTOR(line) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" line "\n.endr\n"

// Like `syscall`, this changes only rax, rcx and r11. What it pushes is a struct sc_call.
__asm__(".text\n"                                                                           //
        SC_LABEL(sc_shortcut_entry)                                                         //
        "  mov sc_shortcuts(%rip), %r11\n"                                                  //
        "  cmpw $1, (%r11); jne 1f\n"                                                       //
        "  movb $1, 1(%r11); mov %rsp, 8(%r11); mov 24(%r11), %rsp\n"                       //
        "  sub $264, %rsp\n" EACH_VECTOR("movups %xmm\\n, 16 * \\n(%rsp)")                  //
        "  push $0; push %rcx; push %r9; push %r8; push %r10\n"                             //
        "  push %rdx; push %rsi; push %rdi; push %rax\n"                                    //
        "  mov %rsp, %rdi; call *16(%r11)\n"                                                //
        "  pop %r11; pop %rdi; pop %rsi; pop %rdx; pop %r10; pop %r8; pop %r9; pop %rcx\n"  //
        EACH_VECTOR("movups 8 + 16 * \\n(%rsp), %xmm\\n")                                   //
        "  cmp $-5000, %rax; cmove %r11, %rax\n"                                            //
        "  mov sc_shortcuts(%rip), %r11; mov 8(%r11), %rsp; movb $0, 1(%r11)\n"             //
        "  je 1f; jmp *%rcx\n"                                                              //
        "1: lea -128(%rsp), %rsp; push %rcx; syscall\n"                                     //
        SC_LABEL(sc_after_shortcut_trap)                                                    //
        "  pop %rcx; lea 128(%rsp), %rsp; jmp *%rcx\n");
_Static_assert(SC_NOT_MINE == -5000 && sizeof(struct sc_call) == 9 * 8, "as in the code above");

void sc_shortcuts_prepare(long (*answer)(const struct sc_call *call)) {
  sc_shortcuts = sc_own_memory(sizeof *sc_shortcuts);
  sc_shortcuts->answer = answer;
  sc_shortcuts->top_of_stack = sc_shortcuts->stack + sizeof sc_shortcuts->stack;
}

void sc_shortcuts_allow(bool allowed) {
  sc_shortcuts->is_allowed = allowed;
  sc_shortcuts->is_inside = false;
}

bool sc_is_in_shortcut(void) { return sc_shortcuts->is_inside; }

bool sc_is_in_libc(uintptr_t address) {
  return sc_region_of(address) == sc_region_of((uintptr_t)getppid);
}

void sc_shortcuts_unwind(ucontext_t *context) {
  greg_t *registers = context->uc_mcontext.gregs;
  if (registers[REG_RIP] != (greg_t)sc_after_shortcut_trap) return;
  registers[REG_RIP] = *(greg_t *)registers[REG_RSP];
  registers[REG_RSP] += RED_ZONE + (greg_t)sizeof(greg_t);
}

void sc_shortcuts_note(uintptr_t after_site) {
  for (size_t i = 0; i < sc_shortcuts->count; i++) {
    if (sc_shortcuts->sites[i] == after_site - 2) return;
  }
  if (sc_shortcuts->count < MAX_SITES && sc_is_in_libc(after_site)) {
    sc_shortcuts->sites[sc_shortcuts->count++] = after_site - 2;
  }
}

static bool write_code(uintptr_t address, const void *code, size_t size) {
  uintptr_t page = sc_page_of(address), length = address + size - page;
  if (SC_SYS(mprotect, page, length, PROT_READ | PROT_WRITE | PROT_EXEC)) return false;
  sc_copy((void *)address, code, size);
  return !SC_SYS(mprotect, page, length, PROT_READ | PROT_EXEC);
}

static bool has_room_for_pad(uintptr_t address) {
  for (uintptr_t at = address; at < address + sizeof(struct pad); at++) {
    if (sc_region_of(at)->kind != SC_PADS && !sc_regions_add_pads(sc_page_of(at))) return false;
    if (*(uint8_t *)at) return false;
  }
  return true;
}

// Tries a jump that starts with these two bytes, and has its distance at `distance_at`.
static bool try_jump(uintptr_t site, uint8_t first, uint8_t second, size_t distance_at) {
  uint8_t jump[6] = {first, second};
  int32_t distance;
  sc_copy(jump + 2, (void *)(site + 2), 4);
  sc_copy(&distance, jump + distance_at, sizeof distance);
  long start = (long)(site + distance_at + sizeof distance) + distance;
  long to_site = (long)site + 2 - (start + (long)offsetof(struct pad, jump));
  long to_entry = (long)sc_shortcut_entry - (start + (long)sizeof(struct pad));
  struct pad pad = {{0x48, 0x8d, 0x0d}, (int32_t)to_site, JUMP, (int32_t)to_entry};
  return pad.to_site == to_site && pad.to_entry == to_entry && has_room_for_pad((uintptr_t)start) &&
         write_code((uintptr_t)start, &pad, sizeof pad) && write_code(site, jump, 2);
}

// A jump's distance must never change, so it may not hold another site.
static bool is_close_to_a_site(uintptr_t site) {
  for (const uint8_t *at = (uint8_t *)site + 2; at < (uint8_t *)site + 6; at++) {
    if (at[0] == 0x0f && at[1] == 0x05) return true;
  }
  return false;
}

void sc_shortcuts_make(void) {
  while (sc_shortcuts->made < sc_shortcuts->count) {
    uintptr_t site = sc_shortcuts->sites[sc_shortcuts->made++];
    if (*(uint8_t *)site != 0x0f || is_close_to_a_site(site)) continue;
    if (!try_jump(site, IDLE_PREFIX, JUMP, 2)) try_jump(site, JUMP, 0, 1);
  }
}
