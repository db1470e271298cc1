#include "search/turn.h"

struct sc_area *sc_area;

// SplitMix64
uint64_t sc_random(uint64_t below) {
  uint64_t bits = area->order.random += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return below ? (bits ^ bits >> 31) % below : 0;
}
