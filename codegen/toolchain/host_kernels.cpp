#include <algorithm>
#include <cstdlib>
#include <set>
#include <sstream>

#include "codegen/toolchain/kernel_builds.h"
#include "codegen/toolchain/process.h"
#include "codegen/toolchain/templates.h"
#include "core/artifact/manifest_targets.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/target/instruction_set.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

// None of these changes how a value is rounded, or what NaN, infinity or signed zero mean.
Words compile_flags(const Target& level) {
  Words flags = {"-std=c++20",        "-O2",     "-ftree-vectorize",     "-fPIC",
                 "-fopenmp-simd",     "-fwrapv", "-fno-math-errno",      "-fno-trapping-math",
                 "-ffp-contract=off", "-pipe",   "-fno-strict-aliasing", "-Ikernels"};
  return flags + level.flags;
}

bool is_cross_compiled(const Target& level) {
  return &instruction_set_of(level) != &native_instruction_set();
}

struct CompilerChoice {
  std::string variable;  // of the environment
  std::string usual_command;
  std::string_view package;
};

CompilerChoice compiler_for(const Target& level) {
  if (!is_cross_compiled(level)) return {"CXX", "c++", "g++"};
  const InstructionSet& set = instruction_set_of(level);
  std::string variable = fmt::format("CXX_{}", set.triple);
  std::replace(variable.begin(), variable.end(), '-', '_');
  return {variable, fmt::format("{}-g++", set.triple), set.package};
}

// The variable may hold several words, such as "ccache g++".
Words compiler_command(const CompilerChoice& choice) {
  const char* chosen = std::getenv(choice.variable.c_str());
  std::istringstream text(chosen != nullptr ? chosen : "");
  Words command;
  for (std::string word; text >> word;) command.push_back(word);
  if (command.empty()) return {choice.usual_command};
  // The compiler runs in another folder.
  if (command[0].find('/') != std::string::npos) command[0] = fs::absolute(command[0]);
  return command;
}

// Runs in the artifact's folder on relative paths, so that no path gets into the output.
class HostCompiler {
 public:
  HostCompiler(fs::path folder, const Target& level)
      : folder_(std::move(folder)), choice_(compiler_for(level)), flags_(compile_flags(level)) {
    const ProcessResult version = run({"--version"});
    if (!version.succeeded) {
      throw EnvironmentError(
          "cannot run '{}', which builds host kernels: {}; install {}, or set {} to a C++20 "
          "compiler",
          command_[0], version.output, choice_.package, choice_.variable);
    }
    version_ = version.output.substr(0, version.output.find('\n'));
    key_.add(version.output).add_all(command_).add_all(flags_).add_all(link_flags_);
  }

  const std::string& version() const { return version_; }
  const CacheKey& key() const { return key_; }

  std::string compile(const std::string& source, const std::string& object) const {
    const ProcessResult result = run(flags_ + Words{"-c", source, "-o", object});
    if (!result.succeeded) {
      require_working_compiler(object + ".probe");
      throw InternalError("{} rejects {}, which --emit-only writes out:\n{}", command_[0], source,
                          result.output);
    }
    return take(object);
  }

  std::string link(const Words& objects, const std::string& library) const {
    const ProcessResult result = run(link_flags_ + objects + Words{"-lm", "-o", library});
    if (!result.succeeded) {
      throw EnvironmentError("{} cannot link the host kernels:\n{}", command_[0], result.output);
    }
    return take(library);
  }

 private:
  ProcessResult run(const Words& arguments) const {
    return run_process(command_ + arguments, folder_);
  }

  std::string take(const std::string& path) const {
    std::string bytes(map_file(folder_ / path).text());
    fs::remove(folder_ / path);
    return bytes;
  }

  // Tells a compiler that lacks something from a bug in the generated code.
  void require_working_compiler(const std::string& stem) const {
    write_file_atomically(folder_ / (stem + ".cpp"),
                          "#include <bit>\n"
                          "int probe = std::bit_cast<int>(1.0f);\n");
    const ProcessResult result = run(flags_ + Words{"-c", stem + ".cpp", "-o", stem + ".o"});
    if (!result.succeeded) {
      throw EnvironmentError(
          "{} cannot build C++20 with these options; set {} to one that can, or choose a lesser "
          "--cpu:\n{}",
          command_[0], choice_.variable, result.output);
    }
  }

  fs::path folder_;
  CompilerChoice choice_;
  Words command_ = compiler_command(choice_);
  Words flags_;
  Words link_flags_ = {"-shared", "-Wl,-Bsymbolic", "-Wl,--as-needed"};
  std::string version_;
  CacheKey key_;
};

// The templates' own source files come first, since they take longest.
std::vector<SourceFile> all_sources(const KernelBuild& build) {
  std::vector<SourceFile> generated;
  generated.reserve(build.sources.size());
  for (const SourceFile* source : build.sources) generated.push_back(*source);
  std::vector<SourceFile> sources;
  for (const auto& [name, text] : included_templates(generated)) {
    if (name.ends_with(".cpp"))
      sources.push_back({fmt::format("kernels/{}", name), std::string(text)});
  }
  sources.insert(sources.end(), generated.begin(), generated.end());
  return sources;
}

std::string build_library(const KernelBuild& build, const HostCompiler& compiler) {
  const std::vector<SourceFile> sources = all_sources(build);
  Words objects(sources.size());
  build.run(objects.size(), [&](size_t index) {
    const SourceFile& source = sources[index];
    const std::string object = fmt::format("{}/{}.o", kBuiltFolder, index);
    const BuildCache::Entry entry = build.cache.find_or_build(
        CacheKey(compiler.key()).add("object").add_source(source.path, source.text),
        [&] { return BuildCache::Entry{compiler.compile(source.path, object)}; });
    write_file_atomically(build.folder / object, entry.at(0));
    objects[index] = object;
  });
  std::string library = compiler.link(objects, fmt::format("{}/host.so", kBuiltFolder));
  for (const std::string& object : objects) fs::remove(build.folder / object);
  return library;
}

KernelBuild part_for(KernelBuild build, const manifest::Manifest& manifest,
                     const std::string& level) {
  std::set<std::string_view> paths;
  for (const manifest::Kernel& kernel : manifest.kernels) paths.insert(source_for(kernel, level));
  std::erase_if(build.sources, [&](const SourceFile* file) { return !paths.contains(file->path); });
  return build;
}

std::string cached_library(const KernelBuild& build, const Target& level) {
  const HostCompiler compiler(build.folder, level);
  CacheKey key = compiler.key();
  key.add("library");
  for (const SourceFile* source : build.sources) key.add_source(source->path, source->text);
  return build.cache
      .find_or_build(key, [&] { return BuildCache::Entry{build_library(build, compiler)}; })
      .at(0);
}

}  // namespace

std::string host_compiler_version() {
  return HostCompiler(".", cpu_target(kPortableLevel)).version();
}

void build_host_kernels(const KernelBuild& build, manifest::Manifest& manifest) {
  for (manifest::BuiltTarget& level : manifest.targets) {
    if (level.device != Device::kHost) continue;
    const Target& target = cpu_target(level.name);
    if (is_cross_compiled(target) && !manifest.plugins.empty()) {
      throw InputError(
          "--cpu {} is for {} processors, and the plugins are built for this one; compile the "
          "model on such a machine",
          level.name, target.family);
    }
    level.library = fmt::format("{}/host.{}.so", kBuiltFolder, level.name);
    write_file_atomically(build.folder / level.library,
                          cached_library(part_for(build, manifest, level.name), target));
  }
}

}  // namespace graphc
