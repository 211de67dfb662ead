// The problems of a command line, and the loop that processes them.
#pragma once

#include <functional>

#include "cli/commands.hpp"

namespace kiln::cli {

struct Job {
  int line = 0;  // in the problem file; 0 without one
  Request request;
};

// Invalid rows are reported and skipped.
std::vector<Job> read_jobs(const Settings& settings, Report& report);

std::vector<Job> list_calibration_jobs();

// Throws if the request has a range of m, or is an instance for another architecture.
void check_runnable(const Runtime& runtime, const Request& request);

// The fields that every subcommand prints for a job.
Record make_record(const Job& job, const Solution& solution);

// The part of a job that runs on the main thread, in job order.
using Continuation = std::function<void()>;

// Runs `prepare` on all cores, up to one job per core ahead of the continuations. An exception is reported, and the
// other jobs continue.
void for_each_job(const Settings& settings, const std::vector<Job>& jobs, Report& report,
                  const std::function<Continuation(const Job&)>& prepare);

}  // namespace kiln::cli
