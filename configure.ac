AC_PREREQ([2.69])
AC_INIT([opscope], [0.1.0])
AC_CONFIG_SRCDIR([libop/error.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_SUBST([ARFLAGS], [cr])
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

dnl The commands run each other, so they must know their names. Autoconf doubles each $ for make.
renamed() { echo "$[]1" | sed "$(printf '%s\n' "$program_transform_name" | sed 's/\$\$/$/g')"; }
probe=$(renamed %)
AC_SUBST([COMMAND_PREFIX], ["${probe%%%*}"])
AC_SUBST([COMMAND_SUFFIX], ["${probe##*%}"])
for command in opcontrol operf ophelp opreport oprofiled; do
	AS_IF([test "$(renamed $command)" != "$COMMAND_PREFIX$command$COMMAND_SUFFIX"],
		[AC_MSG_ERROR([commands can be renamed only with --program-prefix and --program-suffix])])
done
AS_CASE([$COMMAND_PREFIX$COMMAND_SUFFIX], [*[[!A-Za-z0-9._+-]]*],
	[AC_MSG_ERROR([--program-prefix and --program-suffix take only letters, digits and . _ + -])])
AC_DEFINE_UNQUOTED([OP_COMMAND_PREFIX], ["$COMMAND_PREFIX"], [What --program-prefix gave.])
AC_DEFINE_UNQUOTED([OP_COMMAND_SUFFIX], ["$COMMAND_SUFFIX"], [What --program-suffix gave.])
AM_CONDITIONAL([RENAMED], [test -n "$COMMAND_PREFIX$COMMAND_SUFFIX"])
AC_SUBST([OPAGENT_SUBDIR], ["${COMMAND_PREFIX:+/opscope}"])
test -z "$COMMAND_SUFFIX" || OPAGENT_SUBDIR=/opscope

dnl OP_REQUIRE(VARIABLE, pkg-config module, Debian package)
AC_DEFUN([OP_REQUIRE], [PKG_CHECK_MODULES([$1], [$2], [], [missing="$missing $3"])])
dnl OP_REQUIRE_LIB(VARIABLE, header, library, function, Debian package), for those without a .pc file
AC_DEFUN([OP_REQUIRE_LIB], [
	AC_CHECK_HEADER([$2],
		[AC_CHECK_LIB([$3], [$4], [AC_SUBST([$1_LIBS], [-l$3])], [missing="$missing $5"])],
		[missing="$missing $5"])])

missing=
OP_REQUIRE([POPT], [popt], [libpopt-dev])
OP_REQUIRE([ELF], [libelf], [libelf-dev])
dnl Earlier ones take the rules of arm64's signed return addresses for SPARC's.
OP_REQUIRE([DW], [libdw >= 0.181], [libdw-dev])
OP_REQUIRE([LZMA], [liblzma], [liblzma-dev])
OP_REQUIRE([ZLIB], [zlib], [zlib1g-dev])
OP_REQUIRE([ZSTD], [libzstd], [libzstd-dev])
OP_REQUIRE([XXHASH], [libxxhash >= 0.8], [libxxhash-dev])
OP_REQUIRE_LIB([PFM], [perfmon/pfmlib.h], [pfm], [pfm_initialize], [libpfm4-dev])
OP_REQUIRE_LIB([IBERTY], [libiberty/demangle.h], [iberty], [cplus_demangle], [libiberty-dev])
AS_IF([test -n "$missing"],
	[AC_MSG_ERROR([libraries are missing; on Debian and Ubuntu they are in:$missing])])
AC_CHECK_DECL([PERF_SAMPLE_WEIGHT_STRUCT], [],
	[AC_MSG_ERROR([the headers of Linux 5.12 or later are needed (package linux-libc-dev), though not to run])],
	[[#include <linux/perf_event.h>]])
AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([expm1], [m])

dnl Only its header is needed here: the library is loaded at run time.
AC_ARG_WITH([debuginfod], [AS_HELP_STRING([--without-debuginfod], [never fetch debug files])])
have_debuginfod=no
AS_IF([test "$with_debuginfod" != no], [AC_CHECK_HEADER([elfutils/debuginfod.h], [
	have_debuginfod=yes
	AC_DEFINE([HAVE_DEBUGINFOD], [1], [Define if libdebuginfod's header is there.])])])
AS_IF([test "$with_debuginfod$have_debuginfod" = yesno],
	[AC_MSG_ERROR([--with-debuginfod needs libdebuginfod (package libdebuginfod-dev)])])

dnl OP_OPTIONAL(VARIABLE, name, pkg-config module, Debian package, what --without leaves out)
AC_DEFUN([OP_OPTIONAL], [
	AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [$5])], [wanted=$withval], [wanted=])
	have_$1=no
	AS_IF([test "$wanted" != no], [PKG_CHECK_MODULES([$1], [$3], [have_$1=yes
		AC_DEFINE([HAVE_$1], [1], [Define if the headers of $2 are there.])], [:])])
	AS_IF([test "$wanted$have_$1" = yesno], [AC_MSG_ERROR([--with-$2 needs $3 (package $4)])])
	AM_CONDITIONAL([HAVE_$1], [test $have_$1 = yes])])
OP_OPTIONAL([CURSES], [ncurses], [ncursesw], [libncurses-dev], [build no optop])
dnl These too are loaded at run time.
OP_OPTIONAL([JSON_C], [json-c], [json-c >= 0.15], [libjson-c-dev], [import no JSON])
OP_OPTIONAL([SQLITE], [sqlite], [sqlite3 >= 3.36], [libsqlite3-dev], [import no databases])
OP_OPTIONAL([CURL], [curl], [libcurl >= 7.62], [libcurl4-openssl-dev], [talk to no fleet])

AC_ARG_WITH([java], [AS_HELP_STRING([--with-java=JDK], [build the JVMTI agent with these headers])],
	[], [with_java=yes])
AS_IF([test "$with_java" = yes],
	[with_java=${JAVA_HOME:-$(dirname "$(readlink -f "$(command -v javac)" 2>/dev/null)")/..}])
AS_IF([test -f "$with_java/include/jvmti.h"], [have_jvmti=yes], [have_jvmti=no])
AC_SUBST([JVMTI_CPPFLAGS], ["-isystem $with_java/include -isystem $with_java/include/linux"])
AM_CONDITIONAL([HAVE_JVMTI], [test $have_jvmti = yes])
dnl libopcodes has no stable interface: 2.34 added a destructor, and 2.39 a second printer.
AC_ARG_WITH([binutils], [AS_HELP_STRING([--without-binutils], [build opannotate without --assembly])])
have_opcodes=no
AS_IF([test "$with_binutils" != no], [
	AC_MSG_CHECKING([for libopcodes])
	saved_LIBS=$LIBS
	dnl Where only static libraries are shipped, they need the rest.
	for more in "" "-liberty -lz" "-lsframe -liberty -lz -lzstd"; do
		LIBS="-lopcodes -lbfd $more $saved_LIBS"
		AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <dis-asm.h>]],
			[[return !disassembler(bfd_scan_arch("i386")->arch, 0, 0, 0);]])],
			[have_opcodes=yes OPCODES_LIBS="-lopcodes -lbfd $more"; break])
	done
	AC_MSG_RESULT([$have_opcodes])
	AC_CHECK_FUNCS([disassemble_free_target])
	AC_CHECK_TYPE([fprintf_styled_ftype], [AC_DEFINE([HAVE_STYLED_DISASSEMBLY], [1],
		[Define if init_disassemble_info takes two printers.])], [], [[#include <dis-asm.h>]])
	LIBS=$saved_LIBS])
AS_IF([test "$with_binutils$have_opcodes" = yesno],
	[AC_MSG_ERROR([--with-binutils needs libopcodes and libbfd (package binutils-dev)])])
AC_SUBST([OPCODES_LIBS])
AM_CONDITIONAL([HAVE_OPCODES], [test $have_opcodes = yes])

dnl The layer is handed its functions by the loader, so it links no OpenCL library.
AC_ARG_WITH([opencl], [AS_HELP_STRING([--without-opencl], [build no OpenCL layer])])
have_opencl=no
AS_IF([test "$with_opencl" != no], [AC_CHECK_HEADER([CL/cl_layer.h], [have_opencl=yes], [],
	[#define CL_TARGET_OPENCL_VERSION 300])])
AS_IF([test "$with_opencl$have_opencl" = yesno],
	[AC_MSG_ERROR([--with-opencl needs CL/cl_layer.h (package opencl-c-headers)])])
AM_CONDITIONAL([HAVE_OPENCL], [test $have_opencl = yes])

dnl Only CUPTI's headers are needed here. Installers put them in one of three places.
AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=DIR], [build the CUDA agent with this toolkit])])
AS_CASE([$with_cuda],
	[yes|""], [cuda=${CUDA_HOME:-/usr/local/cuda}; test -d "$cuda" || cuda=/usr],
	[cuda=$with_cuda])
have_cuda=no have_nvtx=no
AS_IF([test "$with_cuda" != no], [
	for dir in "$cuda" "$cuda/extras/CUPTI" "$cuda/targets/$(uname -m)-linux" "$cuda/targets/sbsa-linux"; do
		test "$dir" != /usr && test -d "$dir/include" &&
			CUDA_CPPFLAGS="$CUDA_CPPFLAGS -isystem $dir/include"
		for lib in "$dir/lib64" "$dir/lib" "$dir/lib/$($CC -print-multiarch)"; do
			test -z "$CUPTI_DIR" && test -f "$lib/libcupti.so" && CUPTI_DIR=$lib
		done
	done
	saved_CPPFLAGS=$CPPFLAGS
	CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
	AC_MSG_CHECKING([for the CUPTI of CUDA 12 or later])
	AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <cupti.h>]],
		[[_Static_assert(CUDA_VERSION >= 12000, ""); return sizeof(CUpti_ActivityKernel9);]])],
		[have_cuda=yes])
	AC_MSG_RESULT([$have_cuda])
	AC_CHECK_HEADER([nvtx3/nvToolsExt.h], [have_nvtx=yes])
	CPPFLAGS=$saved_CPPFLAGS])
AS_IF([test -n "$with_cuda" && test "$with_cuda" != no && test $have_cuda = no],
	[AC_MSG_ERROR([--with-cuda needs the headers of CUDA 12 or later, with CUPTI's, under $cuda])])
AC_SUBST([CUDA_DIR], [$cuda])
AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([CUPTI_DIR])
AM_CONDITIONAL([HAVE_CUDA], [test $have_cuda = yes])
AM_CONDITIONAL([HAVE_NVTX], [test $have_nvtx = yes])

PKG_CHECK_MODULES([CHECK], [check >= 0.11], [have_check=yes], [have_check=no])
AC_PATH_PROG([PYTHON], [python3], [no])
AS_IF([test "$PYTHON" = no], [can_test=no], [can_test=$have_check])
AM_CONDITIONAL([CAN_TEST], [test $can_test = yes])
AC_PATH_PROG([PERF], [perf], [no])

dnl Besides hardening, this keeps our own stacks whole: the kernel's copy ends at an untouched page.
saved_CFLAGS=$CFLAGS
CFLAGS="$CFLAGS -Werror -fstack-clash-protection"
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[int probed;]])], [AC_SUBST([PROBE_CFLAGS], [-fstack-clash-protection])])
CFLAGS=$saved_CFLAGS

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR_CFLAGS], [-Werror])])
AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers@<:@=thread@:>@],
	[build with ASan and UBSan, or with TSan])])
AS_IF([test "$enable_sanitizers" = thread], [SANITIZER_CFLAGS=-fsanitize=thread])
AC_ARG_ENABLE([fuzzers], [AS_HELP_STRING([--enable-fuzzers], [build for make fuzz; needs CC=clang])])
AS_IF([test "$enable_sanitizers" = yes || test "$enable_fuzzers" = yes], [AC_SUBST([SANITIZER_CFLAGS],
	["-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])])
AS_IF([test "$enable_fuzzers" = yes], [
	CFLAGS="$CFLAGS $SANITIZER_CFLAGS -fsanitize=fuzzer"
	AC_LINK_IFELSE([AC_LANG_SOURCE([[int LLVMFuzzerTestOneInput(void) { return 0; }]])], [],
		[AC_MSG_ERROR([--enable-fuzzers needs CC=clang and libFuzzer (package libclang-rt-dev)])])
	CFLAGS=$saved_CFLAGS
	SANITIZER_CFLAGS="$SANITIZER_CFLAGS -fsanitize=fuzzer-no-link"])
AM_CONDITIONAL([FUZZERS], [test "$enable_fuzzers" = yes])

AC_CONFIG_FILES([Makefile opscope.pc opagent.pc:libopagent/opagent.pc.in
	opscope-trace.pc:libopagent/opscope-trace.pc.in opscope-agent.pc:libopagent/opscope-agent.pc.in])
AC_OUTPUT

dnl OP_SUMMARY(part, "no" if it is off, what it needs)
AC_DEFUN([OP_SUMMARY], [AS_IF([test "$2" = no],
	[printf '  %-22s off: needs %s\n' "$1" "$3"], [printf '  %-22s on\n' "$1"])])
printf '\nopscope %s, to be installed under %s\n' "$PACKAGE_VERSION" "$prefix"
OP_SUMMARY([debuginfod], [$have_debuginfod], [libdebuginfod (package libdebuginfod-dev)])
OP_SUMMARY([JVMTI agent], [$have_jvmti], [a JDK (package default-jdk-headless), or --with-java])
OP_SUMMARY([OpenCL tracing], [$have_opencl], [CL/cl_layer.h (package opencl-c-headers)])
OP_SUMMARY([CUDA tracing], [$have_cuda], [the CUDA toolkit, 12 or later, or --with-cuda])
OP_SUMMARY([ROCm tracing], [yes], [nothing])
OP_SUMMARY([disassembly], [$have_opcodes], [libopcodes and libbfd (package binutils-dev)])
OP_SUMMARY([JSON import], [$have_JSON_C], [json-c (package libjson-c-dev)])
OP_SUMMARY([database import], [$have_SQLITE], [SQLite (package libsqlite3-dev)])
OP_SUMMARY([fleet], [$have_CURL], [libcurl (package libcurl4-openssl-dev)])
OP_SUMMARY([optop], [$have_CURSES], [ncursesw (package libncurses-dev)])
OP_SUMMARY([tests], [$can_test], [Check and Python 3 (packages check and python3)])
OP_SUMMARY([benchmarks], [$PERF], [perf (package linux-perf)])
