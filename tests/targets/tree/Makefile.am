AM_CFLAGS = -Wall -Werror
lib_LTLIBRARIES = librecord.la
librecord_la_SOURCES = lib/record.c
bin_PROGRAMS = whole
whole_SOURCES = fuzz/whole.c
whole_LDADD = librecord.la
whole_LDFLAGS = $(LIB_FUZZING_ENGINE)
