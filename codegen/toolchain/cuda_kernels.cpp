#include <algorithm>
#include <charconv>
#include <set>
#include <unordered_map>
#include <utility>

#include "codegen/toolchain/architectures.h"
#include "codegen/toolchain/kernel_builds.h"
#include "codegen/toolchain/nvrtc.h"
#include "core/artifact/manifest_targets.h"
#include "core/support/error.h"
#include "core/support/files.h"

namespace graphc {
namespace {

// One source for one architecture, or for no cubin at all.
struct Job {
  const SourceFile* source = nullptr;
  const Target* target = nullptr;
  // Paths inside the artifact. One job for each source provides the PTX.
  std::string ptx;
  std::string cubin;
  std::string own_ptx;  // if the target's code differs from the others' before ptxas sees it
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
  for (const manifest::Variant& variant : variants_for(kernel, job.target->name)) {
    const size_t start = log.find(fmt::format("Function properties for {}\n", variant.entry));
    GRAPHC_CHECK(start != log.npos, "{} defines no kernel {}", kernel.source, variant.entry);
    const std::string_view own = log.substr(start);
    kernel.registers = std::max(kernel.registers, number_before(own, " registers"));
    kernel.spill_bytes = std::max(kernel.spill_bytes, number_before(own, " bytes spill stores"));
  }
}

// About how long NVRTC takes, in hundredths of a second. What counts is the template that each
// entry instantiates, and hardly the headers that are only read.
int64_t effort_of(std::string_view source) {
  constexpr std::pair<std::string_view, int> kForEachEntry[] = {{"graphc/attention", 40},
                                                                {"graphc/matmul", 18},
                                                                {"graphc/warpgroup", 18},
                                                                {"graphc/spread", 8},
                                                                {"", 4}};
  const auto* kind = std::ranges::find_if(
      kForEachEntry, [&](const auto& each) { return source.find(each.first) != source.npos; });
  int64_t effort = std::ssize(source) / 1000;
  for (size_t at = 0; (at = source.find("__global__", at)) != source.npos; ++at) {
    effort += kind->second;
  }
  return effort;
}

std::vector<Job> plan_jobs(const std::vector<const SourceFile*>& sources,
                           const std::vector<Target>& targets, const manifest::Manifest& manifest) {
  std::set<std::pair<std::string_view, std::string_view>> with_own_variants;  // source and target
  for (const manifest::Kernel& kernel : manifest.kernels) {
    for (const auto& [target, code] : kernel.targets) {
      if (!code.variants.empty()) with_own_variants.emplace(kernel.source, target);
    }
  }
  std::vector<Job> jobs;
  std::unordered_map<const SourceFile*, int64_t> efforts;
  for (const SourceFile* source : sources) {
    efforts[source] = effort_of(source->text);
    const std::string stem = kBuiltFolder / std::filesystem::path(source->path).stem();
    std::string ptx = stem + ".ptx";  // until a job provides it
    for (const Target& target : targets) {
      if (target.reach == Target::Reach::kAll) continue;
      const std::string own_stem = fmt::format("{}.{}", stem, target.name);
      Job& job = jobs.emplace_back(Job{source, &target, "", own_stem + ".cubin"});
      if (target.reach == Target::Reach::kExact || target.has(Feature::kEarlyStart) ||
          with_own_variants.contains({source->path, target.name})) {
        job.own_ptx = own_stem + ".ptx";
      } else {
        job.ptx = std::exchange(ptx, "");
      }
    }
    if (!ptx.empty()) jobs.push_back({source, &ptx_target(), ptx});
  }
  // Starting the longest first keeps every thread busy to the end.
  std::ranges::stable_sort(jobs, std::greater(),
                           [&](const Job& job) { return efforts.at(job.source); });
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
  const std::string& architecture = job.target->name;
  if (job.cubin.empty()) {
    const auto entry = compile(build, nvrtc, *job.source, nvrtc.options_for(architecture));
    return write_file_atomically(build.folder / job.ptx, entry.at(0));
  }
  BuildCache::Entry entry;
  if (!job.ptx.empty()) {
    // As with nvcc's `-gencode`, one compile gives both the oldest PTX and a newer cubin. The log
    // tells whether this NVRTC let ptxas's target be overridden.
    const std::string oldest = architecture_name(ptx_target().capability);
    std::vector<std::string> options = nvrtc.options_for(oldest);
    if (architecture != oldest) options.push_back("--ptxas-options=--gpu-name=" + architecture);
    entry = compile(build, nvrtc, *job.source, options);
    write_file_atomically(build.folder / job.ptx, entry.at(0));
  }
  if (entry.empty() || entry.at(2).find("for '" + architecture + "'") == std::string::npos) {
    entry = compile(build, nvrtc, *job.source, nvrtc.options_for(architecture));
  }
  write_file_atomically(build.folder / job.cubin, entry.at(1));
  if (!job.own_ptx.empty()) write_file_atomically(build.folder / job.own_ptx, entry.at(0));
  job.log = entry.at(2);
}

}  // namespace

void build_cuda_kernels(const KernelBuild& build, manifest::Manifest& manifest) {
  const Nvrtc& nvrtc = Nvrtc::instance();
  const std::vector<Target> targets =
      choose_architectures(build.options.architectures, nvrtc.capabilities());
  set_targets(manifest, Device::kCuda, targets);
  std::vector<Job> jobs = plan_jobs(build.sources, targets, manifest);
  build.run(jobs.size(), [&](size_t index) { run_job(build, nvrtc, jobs[index]); });

  std::unordered_map<std::string_view, std::vector<const Job*>> jobs_by_source;
  for (const Job& job : jobs) jobs_by_source[job.source->path].push_back(&job);
  for (manifest::Kernel& kernel : manifest.kernels) {
    for (const Job* job : jobs_by_source[kernel.source]) {
      if (!job->ptx.empty()) kernel.ptx = job->ptx;
      if (job->cubin.empty()) continue;
      manifest::TargetCode& code = kernel.targets[job->target->name];
      code.cubin = job->cubin;
      code.ptx = job->own_ptx;
      code.starts_early = job->target->has(Feature::kEarlyStart);
      record_resources(*job, kernel);
    }
  }
}

}  // namespace graphc
