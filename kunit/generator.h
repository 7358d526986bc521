/* SPDX-License-Identifier: GPL-2.0 */
/* Declares a function that gives a case its next parameter, in the form that this KUnit calls. */
#ifndef SOFTHCA_KUNIT_GENERATOR_H
#define SOFTHCA_KUNIT_GENERATOR_H

#include <kunit/test.h>

/* A KUnit that has this macro also passes the test to its generators. */
#ifdef KUNIT_CASE_PARAM_WITH_INIT
#define GENERATOR(function) function(struct kunit *test, const void *previous, char *name)
#else
#define GENERATOR(function) function(const void *previous, char *name)
#endif

#endif
