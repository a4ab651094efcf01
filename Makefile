# `make` builds build/lcnproxy. The other targets are in scripts/make/, one file a subject.

VERSION := 0.3.0
ifdef SANITIZE
BUILD ?= build/sanitize
CFLAGS ?= -O1 -g -Werror -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif
BUILD ?= build
CFLAGS ?= -O2 -g -flto=auto
# For a second make: use every core, unless the first was told how many to use.
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

LIBRARIES := libevent_core libevent_extra libevent_openssl hiredis openssl jansson glib-2.0
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
PROJECT_CFLAGS = -std=c11 -D_GNU_SOURCE -DLCNPROXY_VERSION='"$(VERSION)"' -pthread -Iproxy -I$(BUILD)/lua \
	$(WARNINGS) $(shell pkg-config --cflags $(LIBRARIES))
PROJECT_LIBS = $(shell pkg-config --libs $(LIBRARIES)) -pthread -lm

SOURCES := $(sort $(shell find proxy -name '*.c'))
OBJECTS := $(SOURCES:proxy/%.c=$(BUILD)/obj/%.o)
LUA_SOURCES := $(sort $(shell find proxy -name '*.lua'))
LUA_HEADERS := $(LUA_SOURCES:proxy/%=$(BUILD)/lua/%.h)

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY: $(LUA_HEADERS)

all: $(BUILD)/lcnproxy

$(BUILD)/lcnproxy: $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(PROJECT_LIBS)

$(BUILD)/obj/%.o: proxy/%.c Makefile | $(LUA_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# Any script may include any other, so each depends on all.
$(BUILD)/lua/%.lua.h: proxy/%.lua $(LUA_SOURCES) scripts/embed-lua.sh
	@mkdir -p $(@D)
	@scripts/embed-lua.sh $< > $@

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
include $(wildcard scripts/make/*.mk)
