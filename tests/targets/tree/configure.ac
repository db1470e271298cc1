AC_INIT([records], [1])
AM_INIT_AUTOMAKE([foreign subdir-objects no-dependencies])
LT_INIT([disable-static])
AC_PROG_CC
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
