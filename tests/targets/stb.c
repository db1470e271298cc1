// stb_image from libstb-dev: real code with real faults.
#include "drive.h"

#define STB_IMAGE_IMPLEMENTATION
#define STBI_MAX_DIMENSIONS 512  // a larger image only costs time
#include <stb/stb_image.h>

static void parse(const uint8_t *data, size_t size) {
  int width, height, channels;
  uint8_t *pixels = stbi_load_from_memory(data, (int)size, &width, &height, &channels, 4);
  // As a program would, it acts on what was decoded.
  if (pixels && width && height && pixels[0] == pixels[width * height * 4 - 2]) sink++;
  stbi_image_free(pixels);
}
