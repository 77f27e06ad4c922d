#include "host_check.h"

#include <gtest/gtest.h>

TEST(Host, AgreesWithPlainEvaluation) {
  int served = 0, refused = 0, launches = 0;
  for (uint64_t seed = 1; seed <= 108; seed++) {
    host_findings findings = check_random_host_program(seed, seed > 100);
    ASSERT_STREQ(findings.problem, "") << "seed " << seed;
    served += findings.served;
    refused += findings.refused;
    launches += findings.launches;
  }
  EXPECT_GT(served, 2000);
  EXPECT_GT(refused, 2000);
  EXPECT_GT(launches, 20000);
}
