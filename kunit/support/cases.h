/* SPDX-License-Identifier: GPL-2.0 */
/* Cases that are written in C++, which cannot see KUnit's headers. KUnit and the native tests both run them. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

struct softhca_case {
    const char* name;
    void (*body)(void* test, unsigned int variant);
    unsigned int variant;
};

/* Each list ends with a null name. */
extern const struct softhca_case softhca_t4_host_cases[], softhca_irdma_host_cases[];

/* The runner supplies this. */
void softhca_case_failed(void* test, const char* file, int line, const char* claim);

#ifdef __cplusplus
}

/* In a function that has `test`. Yields whether the claim holds. */
#define EXPECT(...) ((__VA_ARGS__) || (softhca_case_failed(test, __FILE__, __LINE__, #__VA_ARGS__), false))
#endif
