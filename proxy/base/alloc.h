/* alloc.h: allocation that cannot fail. The proxy holds no state, so without memory it just stops. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
/* Under AddressSanitizer freed memory is not kept for reuse, which would hide a use after free. */
#if defined(__SANITIZE_ADDRESS__)
#define SANITIZING_ADDRESSES
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SANITIZING_ADDRESSES
#endif
#endif

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

void *alloc_zeroed(size_t size) __attribute__((returns_nonnull));
void *alloc_resize(void *memory, size_t size) __attribute__((returns_nonnull));
/* A copy of `size` bytes, followed by a NUL. */
char *alloc_copy(const char *bytes, size_t size) __attribute__((returns_nonnull));
char *alloc_printf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
