// What a trace or taint build tells of each run. The runtime in native/trace writes it, into memory
// that the search and the directed worker share. sidecar/directed/area.py mirrors these
// structures. The runtime is linked into users' builds, so any change here renames SC_TRACER.
//
// Blocks count from 1, in the order of SanitizerCoverage's tables. A probe gathers the operands
// that were seen just before a block was entered, or just after: those of the branch that chose the
// block, or of the accesses in it. Many blocks may share a probe.
//
// The target can write here too, so readers bound every number that they take from it.
#pragma once

#include <sys/types.h>

#include "common/base.h"

#define SC_TRACER __sidecar_trace_v1

#define SC_MAX_BLOCKS (1u << 22)
#define SC_MAX_CALLS (1u << 16)
#define SC_MAX_MODULES 32
#define SC_PROBES 256  // 0 is none
#define SC_FOCUS 1     // the probe whose operands are logged
#define SC_LOGGED 512
#define SC_FRESH 64
#define SC_COMPARED 32

#define SC_SEEN 1    // in some run
#define SC_TARGET 2  // runs that reach it are worth a check

struct sc_block {
  uint32_t strikes;  // of a target, in all runs
  uint8_t hits;      // since the worker cleared them; stops at 255
  uint8_t flags;
  uint8_t before, after;  // probes
};

enum sc_use {
  SC_USE_COMPARISON,
  SC_USE_CONSTANT,  // a comparison whose `b` is one
  SC_USE_MEMORY,    // `a` and `b` are the sizes of `left` and `right`
  SC_USE_SWITCH,    // logged as one SC_USE_CONSTANT for each case
  SC_USE_AMOUNT,    // an index, size or divisor in `a`
  SC_USE_CALLEE,
};

struct sc_operands {
  uint64_t a, b;
  uint8_t use, width, labels;
  uint8_t left[SC_COMPARED], right[SC_COMPARED];
};

struct sc_probe {
  uint64_t digest;  // of its operands
  uint32_t passes;
  uint32_t labels;
};

struct sc_call {
  uint64_t site, callee;  // of an indirect call, from the executable's load address, which varies
};

struct sc_trace {
  // In a taint build, label n goes on the `label_unit` input bytes from label_start + n *
  // label_unit.
  uint32_t label_start, label_unit;

  // Of one run.
  uint32_t is_new;  // it showed a new block or call
  uint32_t struck;  // it made a target's strikes a power of two
  uint32_t logged;
  uint32_t fresh_count, fresh[SC_FRESH];  // the first blocks that it was the first to enter

  uint32_t call_count;
  struct sc_probe probes[SC_PROBES];
  struct sc_operands log[SC_LOGGED];
  uint32_t call_slots[2 * SC_MAX_CALLS];  // a hash table of indexes into `calls`, from 1
  struct sc_call calls[SC_MAX_CALLS];
  struct sc_block blocks[SC_MAX_BLOCKS];
};

struct sc_words {
  const uintptr_t *start, *end;
};

struct sc_tracer {
  struct sc_trace *trace;  // NULL until the search sets it; the program then runs as usual
  uintptr_t load_address;  // the search sets these three too
  dev_t input_device;
  ino_t input_inode;
  void (*label)(const void *data, size_t size, size_t offset);  // in a taint build
  uint32_t modules;
  struct sc_words blocks[SC_MAX_MODULES], flow[SC_MAX_MODULES];  // pc-table and control-flow
};
