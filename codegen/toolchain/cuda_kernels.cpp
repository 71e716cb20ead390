#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "codegen/toolchain/architectures.h"
#include "codegen/toolchain/kernel_builds.h"
#include "codegen/toolchain/nvrtc.h"
#include "core/support/error.h"
#include "core/support/files.h"

namespace graphc {
namespace {

// One source for one architecture, or for no cubin at all.
struct Job {
  const SourceFile* source = nullptr;
  std::string architecture;
  // Paths inside the artifact. One job for each source provides the PTX.
  std::string ptx;
  std::string cubin;
  std::string hopper_ptx;
  std::string log;
};

// Reads the 12 of "Used 12 registers".
int number_before(std::string_view log, std::string_view unit) {
  const size_t end = log.find(unit);
  GRAPHC_CHECK(end != log.npos, "ptxas does not report{}", unit);
  int number = 0;
  std::from_chars(log.data() + log.rfind(' ', end - 1) + 1, log.data() + end, number);
  return number;
}

void record_resources(const Job& job, manifest::Kernel& kernel) {
  const std::string_view log = job.log;
  const bool has_own = !job.hopper_ptx.empty() && !kernel.hopper_variants.empty();
  for (const manifest::Variant& variant : has_own ? kernel.hopper_variants : kernel.variants) {
    const size_t start = log.find(fmt::format("Function properties for {}\n", variant.entry));
    GRAPHC_CHECK(start != log.npos, "{} defines no kernel {}", kernel.source, variant.entry);
    const std::string_view own = log.substr(start);
    kernel.registers = std::max(kernel.registers, number_before(own, " registers"));
    kernel.spill_bytes = std::max(kernel.spill_bytes, number_before(own, " bytes spill stores"));
  }
}

std::string oldest_architecture() {
  return fmt::format("sm_{}", kOldestCapability);
}

std::vector<Job> plan_jobs(const std::vector<const SourceFile*>& sources,
                           const std::vector<std::string>& architectures) {
  // Hopper's code differs from the others' before ptxas sees it.
  const auto is_portable = [](const std::string& name) {
    return name != manifest::kHopperArchitecture;
  };
  auto gives_ptx = std::ranges::find(architectures, oldest_architecture());
  if (gives_ptx == architectures.end())
    gives_ptx = std::ranges::find_if(architectures, is_portable);
  std::vector<Job> jobs;
  for (const SourceFile* source : sources) {
    const std::string stem = kBuiltFolder / std::filesystem::path(source->path).stem();
    for (auto each = architectures.begin(); each != architectures.end(); ++each) {
      const std::string own_stem = fmt::format("{}.{}", stem, *each);
      jobs.push_back({source, *each, each == gives_ptx ? stem + ".ptx" : "", own_stem + ".cubin",
                      is_portable(*each) ? "" : own_stem + ".ptx"});
    }
    if (gives_ptx == architectures.end()) {
      jobs.push_back({source, kOnlyPtx, stem + ".ptx"});
    }
  }
  // Matmuls take longest. Starting them first keeps every thread busy to the end.
  std::stable_partition(jobs.begin(), jobs.end(), [](const Job& job) {
    return job.source->text.find("graphc/matmul") != std::string::npos;
  });
  return jobs;
}

// The PTX, the cubin and the log.
BuildCache::Entry compile(const KernelBuild& build, const Nvrtc& nvrtc, const SourceFile& source,
                          const std::vector<std::string>& options) {
  CacheKey key;
  key.add(nvrtc.fingerprint()).add_all(options).add_source(source.path, source.text);
  return build.cache.find_or_build(key, [&] {
    Nvrtc::Output output = nvrtc.compile(source.path, source.text, options);
    return BuildCache::Entry{std::move(output.ptx), std::move(output.cubin), std::move(output.log)};
  });
}

void run_job(const KernelBuild& build, const Nvrtc& nvrtc, Job& job) {
  if (job.cubin.empty()) {
    const auto entry = compile(build, nvrtc, *job.source, nvrtc.options_for(job.architecture));
    return write_file_atomically(build.folder / job.ptx, entry.at(0));
  }
  BuildCache::Entry entry;
  if (!job.ptx.empty()) {
    // As with nvcc's `-gencode arch=compute_80,code=sm_90`, one compile gives both the oldest PTX
    // and a newer cubin. The log tells whether this NVRTC let ptxas's target be overridden.
    std::vector<std::string> options = nvrtc.options_for(oldest_architecture());
    if (job.architecture != oldest_architecture()) {
      options.push_back("--ptxas-options=--gpu-name=" + job.architecture);
    }
    entry = compile(build, nvrtc, *job.source, options);
    write_file_atomically(build.folder / job.ptx, entry.at(0));
  }
  if (entry.empty() || entry.at(2).find("for '" + job.architecture + "'") == std::string::npos) {
    entry = compile(build, nvrtc, *job.source, nvrtc.options_for(job.architecture));
  }
  write_file_atomically(build.folder / job.cubin, entry.at(1));
  if (!job.hopper_ptx.empty()) write_file_atomically(build.folder / job.hopper_ptx, entry.at(0));
  job.log = entry.at(2);
}

}  // namespace

void build_cuda_kernels(const KernelBuild& build, manifest::Manifest& manifest) {
  const Nvrtc& nvrtc = Nvrtc::instance();
  std::vector<Job> jobs = plan_jobs(
      build.sources, choose_architectures(build.options.architectures, nvrtc.capabilities()));
  build.run(jobs.size(), [&](size_t index) { run_job(build, nvrtc, jobs[index]); });

  std::unordered_map<std::string_view, std::vector<const Job*>> jobs_by_source;
  for (const Job& job : jobs) jobs_by_source[job.source->path].push_back(&job);
  for (manifest::Kernel& kernel : manifest.kernels) {
    for (const Job* job : jobs_by_source[kernel.source]) {
      if (!job->ptx.empty()) kernel.ptx = job->ptx;
      if (!job->hopper_ptx.empty()) kernel.hopper_ptx = job->hopper_ptx;
      if (job->cubin.empty()) continue;
      kernel.cubins[job->architecture] = job->cubin;
      record_resources(*job, kernel);
    }
  }
}

}  // namespace graphc
