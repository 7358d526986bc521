# SPDX-License-Identifier: GPL-2.0
# Compiles one test program, NAME.c or NAME.cpp, as $(O)/NAME. The C++ programs are linked with support/*.cpp.

CPPFLAGS := -I$(abspath ../..) -I$(CURDIR) -MMD -MP
CFLAGS := -std=gnu17 -O1 -g1 -pthread -Wall -Wextra -Wno-missing-field-initializers
CXXFLAGS := -std=c++20 $(filter-out -std=%,$(CFLAGS))
LDLIBS := -Wl,--as-needed -lrdmacm -lmlx5 -libverbs -lgtest
SUPPORT := $(patsubst %.cpp,$(O)/%.o,$(wildcard support/*.cpp))

.SECONDARY: $(SUPPORT)

$(O)/support/%.o: support/%.cpp
	mkdir -p $(@D)
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) -c -o $@ $<

$(O)/%: %.cpp $(SUPPORT)
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) -o $@ $< $(SUPPORT) $(LDLIBS)

$(O)/%: %.c
	$(CC) $(CPPFLAGS) $(CFLAGS) -o $@ $< $(LDLIBS)

-include $(wildcard $(O)/*.d $(O)/support/*.d)
