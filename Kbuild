# SPDX-License-Identifier: GPL-2.0
# Tells kbuild what softhca.ko is made of, and teaches it to compile C++. SOFTHCA_KUNIT=1 adds the KUnit suites.

SOFTHCA_VERSION := 0.2.0

softhca-patterns := shim/*.c shim/*/*.c core/*.cpp core/*/*.cpp core/*/*/*.cpp hw/*.cpp hw/*/*.cpp
ifeq ($(SOFTHCA_KUNIT),1)
softhca-patterns += kunit/*.c kunit/*.cpp kunit/support/*.cpp
endif

# Of NAME_x86.cpp and NAME_generic.cpp, each architecture builds one.
softhca-foreign := $(if $(CONFIG_X86_64),%_generic.cpp,%_x86.cpp)
softhca-sources := $(filter-out $(softhca-foreign),$(sort $(wildcard $(addprefix $(src)/,$(softhca-patterns)))))

obj-m := softhca.o
softhca-y := $(patsubst $(src)/%,%.o,$(basename $(softhca-sources)))
ccflags-y := -I$(src) -DSOFTHCA_VERSION='"$(SOFTHCA_VERSION)"' \
	$(join -DSOFTHCA_MAJOR= -DSOFTHCA_MINOR= -DSOFTHCA_PATCH=,$(subst ., ,$(SOFTHCA_VERSION)))
ifeq ($(CONFIG_DEBUG_SPINLOCK)$(CONFIG_DEBUG_LOCK_ALLOC),)
ccflags-y += -DENV_LOCK_WORDS=2
endif

# Without vector registers, GCC clears and copies small structures with string instructions, which are slow to start.
ifdef CONFIG_X86_64
ccflags-y += $(foreach function,memset memcpy,-m$(function)-strategy=unrolled_loop:256:noalign,libcall:-1:noalign)
endif

# `make clean` reads this file without the kernel's configuration, and has nothing to refuse.
ifdef CONFIG_MODULES
softhca-refusal := $(shell $(CONFIG_SHELL) $(src)/scripts/check-toolchain '$(VERSION).$(PATCHLEVEL)' \
	'$(objtree)/include/config/auto.conf' $(CC))
$(if $(softhca-refusal),$(error softhca: $(softhca-refusal)))
endif

# shim/compat.h goes by what the kernel's headers offer.
quiet_cmd_softhca_probe = PROBE   $(KERNELRELEASE)
      cmd_softhca_probe = { echo '/* Linux $(KERNELRELEASE) */'; \
	$(CONFIG_SHELL) $(src)/scripts/probe-kernel $< $(CC) $(c_flags); } >$@

$(obj)/probed.h: $(src)/scripts/probes.c $(src)/scripts/probe-kernel FORCE
	$(call if_changed_dep,softhca_probe)

targets += probed.h
$(patsubst $(src)/%.c,$(obj)/%.o,$(filter %.c,$(softhca-sources))): $(obj)/probed.h

# C++ gets the kernel's code-generation flags, but none of its headers and none of its C dialect or warnings.
# pahole cannot turn C++ types into BTF, hence line tables only.
softhca-cxxflags = $(filter-out -std=% -W% -g% -O% -fms-extensions -fplugin% -fconserve-stack,$(_c_flags) $(modkern_cflags)) \
	$(filter -Wa$(comma)% -Wframe-larger-than=%,$(_c_flags)) -U__KERNEL__ \
	-std=c++20 -O2 -g1 -ffreestanding -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-gnu-unique \
	-Wall -Wextra -Wno-missing-field-initializers -Wvla $(if $(CONFIG_ARM64),-mno-outline-atomics)

# objtool and ftrace point into every function from tables of their own. The linker would drop the second copy of
# an inline function from under those tables, so COMDAT groups are dissolved into ordinary weak symbols.
quiet_cmd_softhca_cxx = CXX [M] $@
      cmd_softhca_cxx = $(CC) -Wp,-MMD,$(depfile) $(softhca-cxxflags) -c -o $@ $< ; \
	$(OBJCOPY) --remove-section=.group $@ $(cmd_objtool)

$(obj)/%.o: $(src)/%.cpp FORCE
	$(call if_changed_dep,softhca_cxx)
