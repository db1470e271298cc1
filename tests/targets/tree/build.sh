#!/bin/bash -eu
# As OSS-Fuzz's are written.
cd "$SRC/records"
$CC $CFLAGS -c lib/record.c -o "$WORK/record.o"
$CC $CFLAGS -c "$SRC/fuzz/whole.c" -o "$WORK/whole.o"
$CXX $CXXFLAGS "$WORK/whole.o" "$WORK/record.o" $LIB_FUZZING_ENGINE -o "$OUT/whole"
$CC $CFLAGS tool.c "$WORK/record.o" -o tool
echo "$SANITIZER" >"$OUT/sanitizer"
