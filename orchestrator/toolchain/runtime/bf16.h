/* A bf16 is the top half of a float. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline float bf16_widened(uint16_t top) {
  uint32_t bits = (uint32_t)top << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* To the nearest, and a tie to even. */
static inline uint16_t bf16_of(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (uint16_t)(value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
