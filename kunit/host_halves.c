// SPDX-License-Identifier: GPL-2.0
/* Runs the C++ cases for the formats' host halves, each as a parameter of its suite. */
#include "kunit/generator.h"
#include "kunit/support/cases.h"

void softhca_case_failed(void *running, const char *file, int line, const char *claim)
{
	struct kunit *test = running;

	KUNIT_FAIL(test, "%s:%d: not true: %s", file, line, claim);
}

static void run_case(struct kunit *test)
{
	const struct softhca_case *one = test->param_value;

	one->body(test, one->variant);
}

static const void *next_case(const struct softhca_case *first, const struct softhca_case *previous,
			     char *name)
{
	const struct softhca_case *next = previous ? previous + 1 : first;

	if (!next->name)
		return NULL;
	strscpy(name, next->name, KUNIT_PARAM_DESC_SIZE);
	return next;
}

static const void *GENERATOR(next_t4_case)
{
	return next_case(softhca_t4_host_cases, previous, name);
}

static const void *GENERATOR(next_irdma_case)
{
	return next_case(softhca_irdma_host_cases, previous, name);
}

static struct kunit_case t4_cases[] = { KUNIT_CASE_PARAM(run_case, next_t4_case), {} };
static struct kunit_case irdma_cases[] = { KUNIT_CASE_PARAM(run_case, next_irdma_case), {} };
static struct kunit_suite t4_suite = { .name = "softhca_t4_host", .test_cases = t4_cases };
static struct kunit_suite irdma_suite = { .name = "softhca_irdma_host", .test_cases = irdma_cases };

kunit_test_suites(&t4_suite, &irdma_suite);
