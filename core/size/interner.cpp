#include "core/size/interner.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "core/size/pool.h"
#include "core/support/hash.h"
#include "core/support/limits.h"

namespace graphc {
namespace {

struct AtomIdentity {
  size_t operator()(const SizeAtom* atom) const {
    return hash_combine(static_cast<size_t>(atom->kind), atom->name, atom->a, atom->b,
                        atom->extent.value_or(0), atom->range.min, atom->range.max);
  }
  bool operator()(const SizeAtom* x, const SizeAtom* y) const {
    return std::tie(x->kind, x->name, x->extent, x->a, x->b, x->range) ==
           std::tie(y->kind, y->name, y->extent, y->a, y->b, y->range);
  }
};

struct PolynomialIdentity {
  size_t operator()(const SizePolynomial* polynomial) const {
    size_t seed = 0;
    for (const SizeTerm& term : polynomial->terms) {
      seed = hash_combine(seed, term.coefficient);
      for (const SizeAtom* factor : term.factors) seed = hash_combine(seed, factor);
    }
    return seed;
  }
  bool operator()(const SizePolynomial* x, const SizePolynomial* y) const {
    return x->terms == y->terms;
  }
};

// A polynomial's operands are shared, so as a tree it can be far larger than its memory. Printing
// and evaluating walk that tree.
struct Bulk {
  int64_t operations = 0;
  int depth = 0;
};

constexpr uint64_t kNoPool = 0;
constexpr uint64_t kForEver = UINT64_MAX;

// Every polynomial is one of these.
struct Entry : SizePolynomial {
  Bulk bulk;
  std::unique_ptr<SizeAtom> atom;  // if it is just that
  // Under the interner's lock.
  mutable int64_t holders = 0;  // pools, and entries that are made of this one
  mutable uint64_t last_pool = kNoPool;
};

const Entry* entry_of(Size size) {
  return static_cast<const Entry*>(SizeAccess::polynomial(size));
}

void for_each_part(const Entry& entry, const auto& visit) {
  if (const SizeAtom* atom = entry.atom.get()) {
    for (const Size operand : {atom->a, atom->b, atom->extent.value_or(0)}) {
      if (!operand.is_constant()) visit(*entry_of(operand));
    }
    return;
  }
  for (const SizeTerm& term : entry.terms) {
    for (const SizeAtom* factor : term.factors) visit(*entry_of(factor->self));
  }
}

Bulk bulk_of(Size size) {
  return size.is_constant() ? Bulk{} : entry_of(size)->bulk;
}

Bulk checked_bulk(std::span<const SizeTerm> terms) {
  limits::kSizeTerms.check(terms.size());
  Bulk bulk;
  for (const SizeTerm& term : terms) {
    limits::kSizeFactors.check(term.factors.size());
    for (const SizeAtom* factor : term.factors) {
      const Bulk a = bulk_of(factor->a);
      const Bulk b = bulk_of(factor->b);
      bulk.operations += 1 + a.operations + b.operations;
      bulk.depth = std::max({bulk.depth, a.depth + 1, b.depth + 1});
    }
  }
  limits::kSizeNesting.check(bulk.depth);
  limits::kSizeLength.check(bulk.operations);
  return bulk;
}

std::vector<Size> symbols_in(std::span<const SizeTerm> terms) {
  std::vector<Size> mentions;
  for (const SizeTerm& term : terms) {
    for (const SizeAtom* factor : term.factors) {
      for (const Size part : {factor->self, factor->a, factor->b}) {
        mentions.insert(mentions.end(), part.symbols().begin(), part.symbols().end());
      }
    }
  }
  // Most are repeats, and addresses compare much faster than structure.
  std::ranges::sort(mentions, {}, SizeAccess::polynomial);
  std::vector<Size> symbols(mentions.begin(), std::unique(mentions.begin(), mentions.end()));
  std::ranges::sort(symbols, [](Size a, Size b) { return compare(a, b) < 0; });
  return symbols;
}

std::atomic<uint64_t> pools_opened = kNoPool;
thread_local SizePool* open_pool = nullptr;

}  // namespace

class SizeInterner {
 public:
  static SizeInterner& instance() {
    static auto* interner = new SizeInterner;  // sizes outlive static destructors
    return *interner;
  }

  const SizePolynomial* polynomial(std::vector<SizeTerm> terms) {
    const std::lock_guard lock(mutex_);
    const SizePolynomial wanted{std::move(terms), {0, 0}, {}};
    const auto found = polynomials_.find(&wanted);
    return held(found == polynomials_.end() ? add(wanted.terms, nullptr) : *found);
  }

  Size atom(SizeAtom wanted) {
    const std::lock_guard lock(mutex_);
    if (const auto found = atoms_.find(&wanted); found != atoms_.end()) {
      return SizeAccess::make(held(entry_of((*found)->self)), 0);
    }
    auto atom = std::make_unique<SizeAtom>(std::move(wanted));
    const std::vector<SizeTerm> alone = {{1, {atom.get()}}};
    return SizeAccess::make(held(add(alone, std::move(atom))), 0);
  }

  void release(std::vector<const SizePolynomial*> pending) {
    const std::lock_guard lock(mutex_);
    while (!pending.empty()) {
      const auto* entry = static_cast<const Entry*>(pending.back());
      pending.pop_back();
      if (--entry->holders > 0) continue;
      for_each_part(*entry, [&](const Entry& part) { pending.push_back(&part); });
      polynomials_.erase(entry);
      if (entry->atom) atoms_.erase(entry->atom.get());
      delete entry;
    }
  }

  size_t count() {
    const std::lock_guard lock(mutex_);
    return polynomials_.size();
  }

 private:
  // The terms are copied, which leaves their spare capacity behind.
  const SizePolynomial* add(const std::vector<SizeTerm>& terms, std::unique_ptr<SizeAtom> atom) {
    const Bulk bulk = checked_bulk(terms);
    auto* entry = new Entry{{terms, range_of(terms), symbols_in(terms)}, bulk, std::move(atom)};
    polynomials_.insert(entry);
    for_each_part(*entry, [](const Entry& part) { ++part.holders; });
    if (SizeAtom* own = entry->atom.get()) {
      atoms_.insert(own);
      own->self = SizeAccess::make(entry, 0);
      if (own->kind == AtomKind::kSymbol) entry->symbols = {own->self};
    }
    return entry;
  }

  static const SizePolynomial* held(const SizePolynomial* polynomial) {
    const auto* entry = static_cast<const Entry*>(polynomial);
    SizePool* const pool = open_pool;
    const uint64_t holder = pool ? pool->id_ : kForEver;
    if (entry->last_pool == holder || entry->last_pool == kForEver) return entry;
    if (pool) pool->held_.push_back(entry);
    entry->last_pool = holder;
    ++entry->holders;
    return entry;
  }

  std::mutex mutex_;
  std::unordered_set<const SizeAtom*, AtomIdentity, AtomIdentity> atoms_;
  std::unordered_set<const SizePolynomial*, PolynomialIdentity, PolynomialIdentity> polynomials_;
};

const SizePolynomial* intern_polynomial(std::vector<SizeTerm> terms) {
  return SizeInterner::instance().polynomial(std::move(terms));
}

Size intern_atom(SizeAtom atom) {
  return SizeInterner::instance().atom(std::move(atom));
}

int64_t operation_count(Size size) {
  return bulk_of(size).operations;
}

size_t interned_size_count() {
  return SizeInterner::instance().count();
}

SizePool::SizePool() : id_(++pools_opened), outer_(std::exchange(open_pool, this)) {}

SizePool::~SizePool() {
  close();
  if (!held_.empty()) SizeInterner::instance().release(std::move(held_));
}

void SizePool::close() {
  if (std::exchange(is_open_, false)) open_pool = outer_;
}

}  // namespace graphc
