// The demo's target: a parser of a made-up sprite format, with three bugs that never crash it.
//
//   "SPR1", then chunks of a tag, a length byte and a body:
//   N name    S width and height, 16 bits each    P palette    D pixels, as palette indices
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_ROOM 12
#define COLOURS 16

struct sprite {
  char *name;
  uint8_t *palette;
  int bytes, lit;
};

static void read_name(struct sprite *sprite, const uint8_t *body, size_t size) {
  if (size > NAME_ROOM) size = NAME_ROOM;
  memcpy(sprite->name, body, size);
  sprite->name[size] = '\0';  // Bug: a long name's end lands in the allocator's padding.
}

static void read_size(struct sprite *sprite, const uint8_t *body, size_t size) {
  if (size != 4) return;
  int width = body[0] | body[1] << 8, height = body[2] | body[3] << 8;
  sprite->bytes = width * 4 * height;  // Bug: overflows, on the same path as any other size.
}

static void read_palette(struct sprite *sprite, const uint8_t *body, size_t size) {
  if (sprite->palette) return;
  sprite->palette = malloc(COLOURS);
  memcpy(sprite->palette, body, size < COLOURS ? size : COLOURS);
}

static void read_pixels(struct sprite *sprite, const uint8_t *body, size_t size) {
  for (size_t i = 0; sprite->palette && i < size; i++) {
    // Bug: the palette may have had fewer colours than this.
    if (sprite->palette[body[i] % COLOURS] > 127) printf("pixel %d is lit\n", sprite->lit++);
  }
}

static void parse(const uint8_t *data, size_t size) {
  if (size < 4 || memcmp(data, "SPR1", 4)) return;
  struct sprite sprite = {.name = calloc(NAME_ROOM, 1)};
  for (size_t at = 4; at + 2 <= size && at + 2 + data[at + 1] <= size; at += 2 + data[at + 1]) {
    const uint8_t *body = data + at + 2;
    size_t length = data[at + 1];
    if (data[at] == 'N') read_name(&sprite, body, length);
    if (data[at] == 'S') read_size(&sprite, body, length);
    if (data[at] == 'P') read_palette(&sprite, body, length);
    if (data[at] == 'D') read_pixels(&sprite, body, length);
  }
  printf("%.12s: %d bytes\n", sprite.name, sprite.bytes);
  free(sprite.palette);
  free(sprite.name);
}

int main(int argc, char **argv) {
  static uint8_t data[4096];
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  if (!file) return 2;
  parse(data, fread(data, 1, sizeof data, file));
  fclose(file);
  return 0;
}
