CC = gcc
CFLAGS = -O1 -Wall -Werror

all: whole keyed tool

whole keyed: %: fuzz/%.c lib/record.o
	$(CC) $(CFLAGS) -fsanitize=fuzzer,address $^ -o $@

tool: tool.c lib/record.o
	$(CC) $(CFLAGS) -static $^ -o $@
